purpose: Imitate in few steps, on any task with continuous actions, from --demos.
takes: 1 min on Pendulum

run: {steps: 20_000, n_envs: 4, demo_episodes: 10, eval_episodes: 16, best_by: auto}

algo:
  train_freq: 4              # an update for every 4 steps
  gradient_steps: 4
  learning_rate: lin_3e-3
  gamma: 0.97
  tau: 0.05
  noise_type: normal
  noise_std: 0.3
  gail_loss: logistic
  gail_penalty: 0.1
  gail_learning_rate: 3e-3
  normalize: {norm_obs: true, norm_reward: false}
  policy_kwargs: {net_arch: [64, 64], optimizer_kwargs: {fused: true}}
