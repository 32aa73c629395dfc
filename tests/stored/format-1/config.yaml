algorithm: ppo_gail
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
  normalize: null
  frame_stack: 1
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
  bc_weight: 0.5
  bc_decay: 0.96
  bc_batch_size: 8
  gail_loss: logistic
  gail_penalty: 3.0
  gail_learning_rate: 0.0005
  gail_batch_size: 8
  gail_epochs: 0.5
  gail_network:
    convolutions: [[2, 8, 8]]
    vector_widths: [4]
    fusion_widths: [4]
    head_widths: []
  task_reward_weight: 0.0
  constant_reward: false
env:
  town: train-0
  birdview_size: 16
  blank_birdview: false
  acc_as_action: true
  route_length: 300.0
  route_junctions: 2
  endless: false
  time_limit: 2.0
  vary_dynamics: true
  steer_noise: 0.0
  pedal_noise: 0.0
  expert_speed: 6.0
eval_env:
  endless: false
  steer_noise: 0.0
  pedal_noise: 0.0
  town: validation-0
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
  threads: 0
  demos: null
  demo_episodes: 2
  init_from: null
  eval_every: 50000
  eval_episodes: 1
  checkpoint_every: 50000
  keep_checkpoints: 3
  log_every: null
  video_every: 0
  wandb: auto
  wandb_project: null
  wandb_entity: null
  wandb_timeout: 60.0
