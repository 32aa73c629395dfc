purpose: A batched actor-critic, for discrete or continuous actions.
takes: 1 min on CartPole

run: {steps: 150_000, n_envs: 16, eval_episodes: 32}

algo:
  n_steps: 32
  batch_size: 128
  learning_rate: lin_2e-3
  adam_eps: 1e-5
  ent_coef: 0.0            # normalised rewards give advantages so small that a bonus would outweigh them
  normalize: true
