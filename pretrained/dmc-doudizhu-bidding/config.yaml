algorithm: dmc
environment: doudizhu
preset: bidding
algo:
  policy: manege.agents.tasks.doudizhu.dmc:CardsDMCPolicy
  policy_kwargs:
    features_extractor_kwargs:
      widths: [128]
    net_arch: [128, 64]
    optimizer_class: SOAP
    optimizer_kwargs: null
  env_wrapper: []
  vec_env_wrapper: []
  monitor_kwargs:
    info_keywords: []
    reset_keywords: []
    allow_early_resets: true
    override_existing: true
  normalize: null
  callback: []
  methods: []
  frame_stack: 1
  learning_rate: lin_2e-3
  n_steps: 16
  batch_size: 512
  epsilon: 0.04
  max_grad_norm: 40.0
  side_key: side
  curriculum: null
  focus: null
  league: null
env:
  opponent: self
  side: alternate
  score: win
  bidding: true
  open_hands: false
eval_env:
  opponent: expert
  open_hands: false
demo_env:
  opponent: expert
  open_hands: false
run:
  steps: 5000000
  seed: 0
  n_envs: 512
  workers: 0
  worker_timeout: 120.0
  worker_restarts: 10
  device: auto
  threads: 1
  demos: null
  demo_episodes: 64
  init_from: null
  eval_every: 0
  eval_episodes: 4000
  best_by: task
  enough_likeness: 1.0
  checkpoint_every: null
  keep_checkpoints: 3
  log_every: null
  video_every: 0
  tensorboard: false
  wandb: auto
  wandb_project: null
  wandb_entity: null
  wandb_timeout: 60.0
