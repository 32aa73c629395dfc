purpose: Swing a pendulum up, with a batched actor-critic and continuous actions.
takes: 1 min

run: {steps: 250_000, n_envs: 16, eval_episodes: 32}

algo:
  n_steps: 16
  batch_size: 64
  gamma: 0.95
  learning_rate: lin_3e-3
  adam_eps: 1e-5
  ent_coef: 0.0
  normalize: true
  policy_kwargs: {activation_fn: ReLU, ortho_init: false}   # SB3's defaults learn Pendulum far more slowly
