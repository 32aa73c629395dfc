purpose: Imitate on any task, from --demos.
takes: 1 min on Pendulum

run: {steps: 100_000, n_envs: 8, demo_episodes: 10, eval_episodes: 16, best_by: auto}

algo:
  # Episodes of a fixed length run in step. A shorter rollout would show the discriminator one phase of them at a time.
  n_steps: 256
  batch_size: 256
  n_epochs: 10
  learning_rate: 2e-3
  lr_decay: 0.96
  gamma: 0.98
  ent_coef: 0.01
  bc_weight: 0               # cloning a few episodes holds the policy to their mistakes elsewhere
  gail_loss: logistic
  gail_penalty: 0.1          # with less, some seeds learn a policy that works only while it samples
  gail_learning_rate: 3e-3
  gail_epochs: 4
  normalize: {norm_obs: true, norm_reward: false}
  policy_kwargs:
    optimizer_kwargs: {eps: 1e-5, fused: true}
