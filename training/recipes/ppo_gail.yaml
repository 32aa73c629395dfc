purpose: Imitate on any task, from --demos.

run: {steps: 200_000, n_envs: 32, demo_episodes: 10}

algo:
  n_steps: 32
  batch_size: 256
  n_epochs: 5
  learning_rate: 2e-3
  lr_decay: 0.993
  gamma: 0.95
  bc_weight: 0.3
  bc_decay: 0.98
  gail_loss: logistic
  gail_penalty: 0.1
  gail_learning_rate: 1e-3
  gail_epochs: 2
