algorithm: ddpg_curriculum
environment: leo
preset: default
algo:
  noise_type: null
  noise_std: 0.1
  policy: auto
  policy_kwargs:
    net_arch: [64, 64]
    layer_norm: true
    value_scale: 30
    optimizer_kwargs:
      fused: true
    features_extractor_class: ScaledExtractor
    features_extractor_kwargs:
      scales: [4, 3, 3, 3, 3, 3, 3, 0.6, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3]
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
  learning_rate: 0.001
  critic_rate_ratio: 3.0
  critic_penalty: 0.0
  actor_penalty: 1.0
  learning_starts: 400
  batch_size: 128
  tau: 0.005
  actor_every: 2
  noise_decay: 0.8
  noise_scale: 0.1
  mirror_observations: [0, 2, 1, 4, 3, 6, 5, 7, 9, 8, 11, 10, 13, 12]
  mirror_actions: [1, 0, 3, 2, 5, 4]
  buffer_size: 300000
  gamma: 0.99
  train_freq: 4
  gradient_steps: 32
  replay_buffer_class: null
  replay_buffer_kwargs: null
  optimize_memory_usage: false
  n_steps: 3
  curriculum:
    stages: [{name: in the harness, env: {harness: 0.5, harness_cost: 8.0, time_limit: 1.0}, steps: 24000, until: {at_least: null,
          at_most: 0.0, measure: held, tests: 20}, networks: true, buffer: true, reassess: false}, {name: free, env: {}, steps: null,
        until: null, networks: true, buffer: true, reassess: false}]
    network: null
    test_every: 10
    test_episodes: 1
    target:
      at_least: 0.8
      at_most: null
      measure: success
      tests: 5
    stop: false
  focus: null
  league: null
env:
  task: walking
  varied_starts: true
  time_limit: 20.0
  goal_distance: 5.0
  harness: 0.0
  harness_cost: 8.0
  torso_mass: 0.94226
  joint_friction: 0.0
eval_env: {}
demo_env: {}
run:
  steps: 80000
  seed: 0
  n_envs: 8
  workers: 0
  worker_timeout: 120.0
  worker_restarts: 10
  device: auto
  threads: 1
  demos: null
  demo_episodes: 64
  init_from: null
  eval_every: 10000
  eval_episodes: 16
  best_by: task
  enough_likeness: 1.0
  checkpoint_every: 10000
  keep_checkpoints: 3
  log_every: null
  video_every: 0
  tensorboard: false
  wandb: 'off'
  wandb_project: null
  wandb_entity: null
  wandb_timeout: 60.0
