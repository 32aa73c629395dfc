purpose: Learn to walk from demonstrations alone, given with --demos.
takes: 8 min

run: {steps: 80_000, n_envs: 8, eval_episodes: 16, best_by: auto}

algo:
  buffer_size: 300_000
  n_steps: 3                 # of reward in a target
  train_freq: 4              # an update for every 4 steps
  gradient_steps: 8
  learning_rate: lin_2e-3
  gamma: 0.98
  tau: 0.02
  ent_coef: auto_0.05        # starting from 1, the entropy would outweigh the reward
  gail_loss: logistic
  gail_penalty: 1
  gail_every: 32
  gail_learning_rate: 1e-3
  normalize: {norm_obs: true, norm_reward: false}
  policy_kwargs: {net_arch: [64, 64], optimizer_kwargs: {fused: true}}
