purpose: The imitation library's AIRL, on flat observations, from --demos. Needs the imitation extra.

run: {steps: 300_000, n_envs: 32, demo_episodes: 10}

algo:
  n_steps: 32
  batch_size: 256
  n_epochs: 5
  learning_rate: 2e-3
  lr_decay: 0.995
  gamma: 0.95
  ent_coef: 0.01
  airl_learning_rate: 3e-3
