purpose: Learn all three seats of Dou Dizhu by self-play, with DouZero's Deep Monte Carlo.
takes: 20 min

run:
  steps: 16_000_000
  n_envs: 1024
  eval_episodes: 4000

env: {opponent: self}

algo:
  policy: manege.agents.tasks.doudizhu.dmc:CardsDMCPolicy
  policy_kwargs:
    features_extractor_kwargs: {widths: [256]}
    net_arch: [256, 128]
    optimizer_kwargs: {fused: true}
  side_key: side
  n_steps: 16
  batch_size: 256
  epsilon: 0.04
  learning_rate: lin_1e-3

presets:
  bidding:                         # with the auction, and a smaller network that learns in minutes
    env: {bidding: true}
    # The last checkpoint is kept. Points against the weak rule player would pick one that bids too high.
    run: {steps: 5_000_000, n_envs: 512, eval_every: 0}
    algo:
      policy_kwargs:
        features_extractor_kwargs: {widths: [128]}
        net_arch: [128, 64]
        optimizer_class: SOAP
        optimizer_kwargs: null
      batch_size: 512
      learning_rate: lin_2e-3

  paper:                           # DouZero's sizes; it trained for 30 days on four GPUs
    env: {score: doubling}
    run: {steps: 10_000_000_000, n_envs: 4096, checkpoint_every: 20_000_000, eval_every: 20_000_000}
    algo:
      policy_kwargs:
        per_seat: true
        features_extractor_kwargs: {widths: [], history_width: 128}
        net_arch: [512, 512, 512, 512, 512]
        optimizer_class: RMSprop
        optimizer_kwargs: null
      n_steps: 25
      batch_size: 9600             # 3,200 for each seat
      learning_rate: 1e-4
      epsilon: 0.01
