purpose: "A baseline for recurrent_ppo: plain PPO on the engine's 115 floats, with the same reward."

run:
  steps: 1_500_000
  n_envs: 16
  workers: 2
  eval_episodes: 96

env: {observation: simple115}

algo:
  n_steps: 128
  batch_size: 256
  n_epochs: 3
  learning_rate: lin_5e-4
  gamma: 0.993
  ent_coef: 0.003
  normalize: true
