purpose: "A baseline for recurrent_ppo: plain PPO on the engine's 115 floats, with the same reward."
takes: 44 min

run:
  steps: 460_000                   # as long as recurrent_ppo takes
  n_envs: 8
  workers: 2
  eval_episodes: 48

env: {observation: simple115}

algo:
  n_steps: 128
  batch_size: 256
  n_epochs: 6
  learning_rate: lin_8e-4
  gamma: 0.98
  gae_lambda: 0.92
  ent_coef: 0.003
  normalize: true
