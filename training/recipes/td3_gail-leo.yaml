purpose: Imitate a walk, given with --demos. sac_gail learns it far sooner.
takes: 20 min

run: {steps: 300_000, n_envs: 4, eval_episodes: 16, best_by: auto}

algo:
  buffer_size: 300_000
  train_freq: 4              # an update for every 4 steps
  gradient_steps: 4
  learning_rate: lin_5e-4    # with no entropy term, a faster actor sticks at full voltage
  learning_starts: 5000
  gamma: 0.97
  tau: 0.05
  noise_type: normal
  noise_std: 0.3
  gail_loss: logistic
  gail_penalty: 3
  gail_learning_rate: 1e-3
  gail_every: 32
  gail_expert_share: 0.1
  normalize: {norm_obs: true, norm_reward: false}
  policy_kwargs: {net_arch: [64, 64], optimizer_kwargs: {fused: true}}
