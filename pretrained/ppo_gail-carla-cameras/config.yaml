algorithm: ppo_gail
environment: carla
preset: cameras
algo:
  policy: auto
  policy_kwargs:
    features_extractor_class: FusionExtractor
    features_extractor_kwargs:
      convolutions: [[16, 6, 6]]
      vector_widths: [64]
      fusion_widths: [128]
    net_arch: [64]
    activation_fn: ReLU
    ortho_init: false
    optimizer_kwargs:
      eps: 1.0e-05
      fused: true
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
  learning_rate: 0.0006
  lr_decay: 0.992
  lr_floor: 0.1
  n_steps: 32
  batch_size: 256
  n_epochs: 2
  gamma: 0.95
  gae_lambda: 0.9
  clip_range: 0.2
  clip_range_vf: 0.2
  normalize_advantage: true
  normalize_each_minibatch: false
  ent_coef: 0.005
  vf_coef: 0.5
  max_grad_norm: 0.5
  target_kl: null
  use_sde: false
  sde_sample_freq: -1
  stats_window_size: 100
  distribution: beta
  explore_coef: 0.05
  explore_steps: 100
  bc_weight: 0.5
  bc_decay: 0.99
  bc_batch_size: 128
  bc_spread: null
  gail: true
  task_reward_weight: 0.0
  gail_loss: logistic
  gail_penalty: 3.0
  gail_learning_rate: 0.0005
  gail_batch_size: 128
  gail_epochs: 0.5
  gail_every: 16
  gail_expert_share: 0.25
  gail_network:
    convolutions: [[16, 6, 6]]
    vector_widths: [64]
    fusion_widths: [64]
    head_widths: []
    observations: [birdview, state]
  constant_reward: false
  gan:
    widths: [16, 32, 48, 64]
    projection: ground
    dropout: 0.0
    critic_widths: [8, 16, 32]
    learning_rate: 0.002
    anneal: true
    l1_weight: 100.0
    batch_size: 32
    pretraining_epochs: 0.8
    epochs: 0.6
    until: 160000
  curriculum: null
  league: null
env:
  town: train
  observations: [birdview, cameras, cmd, state, traj, traj_plot]
  camera_width: 96
  camera_height: 54
  birdview_size: 48
  birdview_channels: 3
  lane_marks: painted
  blank_birdview: false
  blank_pedals: false
  acc_as_action: true
  route_length: 300.0
  route_junctions: 2
  routes: null
  endless: false
  time_limit: null
  car: mkz_2017
  vary_dynamics: true
  steer_noise: 0.0
  pedal_noise: 0.0
  pedal_lapses: 0.0
  expert_speed: 6.0
  vehicles: 0
  walkers: 0
  signals: null
  speed_limits: false
  reward: valeo
  rules: auto
  server: []
  server_timeout: 20.0
  server_patience: 300.0
  server_restart: []
  weather: simple
  camera: false
eval_env:
  endless: false
  steer_noise: 0.0
  pedal_noise: 0.0
  pedal_lapses: 0.0
  town: validation
  routes: null
  server: []
  time_limit: 240.0
demo_env:
  endless: false
  steer_noise: 0.4
  pedal_noise: 0.6
  time_limit: 30.0
run:
  steps: 200000
  seed: 0
  n_envs: 64
  workers: 0
  worker_timeout: 120.0
  worker_restarts: 10
  device: auto
  threads: 1
  demos: null
  demo_episodes: 300
  init_from: null
  eval_every: 100000
  eval_episodes: 24
  best_by: auto
  checkpoint_every: 50000
  keep_checkpoints: 3
  log_every: null
  video_every: 100000
  wandb: auto
  wandb_project: null
  wandb_entity: null
  wandb_timeout: 60.0
