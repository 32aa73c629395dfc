algorithm: ppo
environment: carla
preset: default
algo:
  policy: auto
  policy_kwargs:
    features_extractor_class: FusionExtractor
    features_extractor_kwargs:
      convolutions: [[2, 8, 8]]
      vector_widths: [4]
      fusion_widths: [4]
    net_arch: [4]
    activation_fn: ReLU
    ortho_init: false
    optimizer_kwargs:
      eps: 1.0e-05
      fused: true
  env_wrapper: []
  normalize:
    norm_obs: false
    norm_reward: true
    clip_obs: 10.0
    clip_reward: 10.0
    gamma: null
    norm_obs_keys: null
  frame_stack: 1
  curriculum: null
  league: null
  learning_rate: 0.0006
  lr_decay: 0.992
  lr_floor: 0.1
  n_steps: 16
  batch_size: 32
  n_epochs: 2
  gamma: 0.95
  gae_lambda: 0.9
  clip_range: 0.2
  clip_range_vf: 0.2
  normalize_advantage: true
  ent_coef: 0.005
  vf_coef: 0.5
  max_grad_norm: 0.5
  target_kl: null
  use_sde: false
  sde_sample_freq: -1
  distribution: beta
  explore_coef: 0.05
  explore_steps: 100
  bc_weight: 0.0
  bc_decay: 1.0
  bc_batch_size: null
  bc_spread: null
  gan: null
env:
  town: /towns/street.xodr
  observations: [birdview, state]
  camera_width: 96
  camera_height: 54
  birdview_size: 16
  birdview_channels: 15
  blank_birdview: false
  blank_pedals: false
  acc_as_action: true
  route_length: 50.0
  route_junctions: 0
  routes: null
  endless: false
  time_limit: 1200.0
  vary_dynamics: true
  steer_noise: 0.0
  pedal_noise: 0.0
  pedal_lapses: 0.0
  expert_speed: 6.0
  vehicles: 3
  walkers: 0
  signals: true
  reward: carl
  rules: auto
  server: []
  server_timeout: 20.0
  server_patience: 120.0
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
demo_env:
  endless: false
  steer_noise: 0.4
  pedal_noise: 0.4
run:
  steps: 64
  seed: 0
  n_envs: 2
  workers: 0
  worker_timeout: 120.0
  worker_restarts: 10
  device: auto
  threads: 1
  demos: null
  demo_episodes: 64
  init_from: null
  eval_every: 0
  eval_episodes: 32
  checkpoint_every: 50000
  keep_checkpoints: 3
  log_every: null
  video_every: 0
  wandb: auto
  wandb_project: null
  wandb_entity: null
  wandb_timeout: 60.0
