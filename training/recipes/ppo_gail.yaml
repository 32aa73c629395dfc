purpose: Imitate on any task, from --demos.
takes: 1.5 min on Pendulum

run: {steps: 160_000, n_envs: 8, demo_episodes: 10, eval_episodes: 16, best_by: auto}

algo:                        # the network is SB3's own, as in bc and ppo, so that each can start from another
  # Episodes of a fixed length run in step. A shorter rollout would show the discriminator one phase of them at a time.
  n_steps: 256
  batch_size: 256
  n_epochs: 8
  learning_rate: 3e-3
  lr_decay: 0.965
  gamma: 0.96                # with a longer horizon, the value of an ending drowns out the reward of single actions
  ent_coef: 0.005
  bc_weight: 0               # cloning a few episodes holds the policy to their mistakes elsewhere
  gail_loss: logistic
  gail_penalty: 0.1          # with less, some seeds learn a policy that works only while it samples
  gail_learning_rate: 3e-3
  gail_epochs: 4
  normalize: {norm_obs: true, norm_reward: false}  # GAIL scales its rewards itself
  policy_kwargs:
    optimizer_kwargs: {eps: 1e-5, fused: true}
