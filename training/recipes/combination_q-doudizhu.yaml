purpose: Learn all three seats of Dou Dizhu by self-play, picking a partition of the hand and then a group of it.
takes: 1.5 min

run:
  steps: 500_000
  n_envs: 512
  eval_episodes: 2000
  eval_every: 125_000

env: {opponent: self}

algo:
  policy: manege.agents.tasks.doudizhu.combination_q:CardsCombinationQPolicy
  policy_kwargs:
    features_extractor_kwargs: {widths: [128]}
    net_arch: [128, 64]
    optimizer_class: SOAP
  side_key: side
  n_steps: 16
  batch_size: 512
  buffer_size: 20_000
  return_steps: 3
  huber_delta: 2.0                 # returns are 1 or -1, so the loss is squared and its minimum is their mean
  exploration_initial_eps: 0.3
  exploration_final_eps: 0.03
  learning_rate: lin_2e-3

presets:
  paper:                           # doudizhu-C's sizes, replay buffer and loss
    run: {steps: 10_000_000, n_envs: 8, checkpoint_every: 100_000, eval_every: 100_000}
    algo:
      policy_kwargs:
        n_samples: 100
        features_extractor_kwargs: {widths: [256]}
        net_arch: [256, 512, 1024]
        group_widths: [256, 512, 1024]
        head_widths: [512, 256, 128]
        optimizer_class: Adam
      batch_size: 8
      buffer_size: 2000
      gamma: 0.99
      return_steps: 1
      target_update_interval: 10_000
      huber_delta: 1.0
      exploration_initial_eps: 1.0
      exploration_final_eps: 0.1
      learning_rate: 1e-4
