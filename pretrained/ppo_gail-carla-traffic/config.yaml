algorithm: ppo_gail
environment: carla
preset: traffic
algo:
  policy: auto
  policy_kwargs:
    features_extractor_class: FusionExtractor
    features_extractor_kwargs:
      convolutions: [[32, 4, 4]]
      vector_widths: [64]
      fusion_widths: [128]
      layer_norm: true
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
  lr_decay: 0.996
  lr_floor: 0.1
  n_steps: 32
  batch_size: 256
  n_epochs: 2
  gamma: 0.97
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
  distribution: auto
  explore_coef: 0.05
  explore_steps: 20
  bc_weight: 0.2
  bc_decay: 1.0
  bc_batch_size: 256
  bc_spread: 0.25
  gail: true
  task_reward_weight: 0.7
  gail_loss: logistic
  gail_penalty: 3.0
  gail_learning_rate: 0.0005
  gail_batch_size: 128
  gail_epochs: 0.25
  gail_every: 16
  gail_expert_share: 0.25
  gail_network:
    convolutions: [[16, 4, 4]]
    vector_widths: [64]
    fusion_widths: [64]
    head_widths: []
    observations: null
  constant_reward: false
  gan: null
  curriculum: null
  league: null
env:
  town: train
  observations: [birdview, state]
  camera_width: 96
  camera_height: 54
  birdview_size: 32
  birdview_channels: 15
  lane_marks: borders
  blank_birdview: false
  blank_pedals: true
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
  vehicles: [20, 150]
  walkers: [300, 900]
  signals: true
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
  rules: '1.0'
  vehicles: [60, 200]
  walkers: [100, 400]
demo_env:
  endless: false
  steer_noise: 0.25
  pedal_noise: 0.5
  time_limit: 40.0
  pedal_lapses: 0.4
run:
  steps: 1000000
  seed: 0
  n_envs: 64
  workers: 0
  worker_timeout: 120.0
  worker_restarts: 10
  device: auto
  threads: 1
  demos: null
  demo_episodes: 1600
  init_from: null
  eval_every: 500000
  eval_episodes: 48
  best_by: auto
  checkpoint_every: 100000
  keep_checkpoints: 3
  log_every: null
  video_every: 1000000
  wandb: auto
  wandb_project: null
  wandb_entity: null
  wandb_timeout: 60.0
