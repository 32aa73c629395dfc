purpose: A batched actor-critic, for discrete or continuous actions. The settings suit Pendulum.

run: {steps: 1_000_000, n_envs: 64}

algo:
  n_steps: 8
  gamma: 0.95
  learning_rate: lin_2e-3
  adam_eps: 1e-5
  ent_coef: 0.0
  normalize: true
