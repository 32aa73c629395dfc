purpose: The imitation library's AIRL, on flat observations, from --demos. Needs the imitation extra.
takes: 1 min on Pendulum

run: {steps: 200_000, n_envs: 8, demo_episodes: 10, best_by: auto}

algo:
  n_steps: 256
  batch_size: 256
  n_epochs: 10
  learning_rate: 2e-3
  lr_decay: 0.98
  gamma: 0.98
  ent_coef: 0.01
  airl_learning_rate: 3e-3
  airl_updates: 16
