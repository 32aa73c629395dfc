purpose: PPO on any task, from its own reward.
takes: 1 min on Pendulum

run: {steps: 200_000, n_envs: 16}

algo:
  n_steps: 128
  batch_size: 256
  n_epochs: 10
  learning_rate: lin_1e-3
  gamma: 0.98
  normalize: true
