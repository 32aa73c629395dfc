algorithm: ddpg_curriculum
environment: leo
preset: default
algo:
  noise_type: null
  noise_std: 0.1
  policy: auto
  policy_kwargs:
    net_arch: [64, 64]
    optimizer_kwargs:
      fused: true
    features_extractor_class: ScaledExtractor
    features_extractor_kwargs:
      scales: [4, 3, 3, 3, 3, 3, 3, 0.6, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3]
  env_wrapper: []
  normalize: null
  frame_stack: 1
  curriculum:
    stages: [{name: null, env: {task: balancing_tf}, steps: 10000, until: {measure: duration, at_least: 5.0, tests: 1}, networks: true,
        buffer: true, reassess: false}, {name: null, env: {task: balancing}, steps: 25000, until: {measure: duration, at_least: 20.0,
          tests: 3}, networks: true, buffer: true, reassess: false}, {name: null, env: {task: walking}, steps: null, until: null,
        networks: true, buffer: true, reassess: true}]
    network: null
    test_every: 10
    test_episodes: 1
    target:
      measure: success
      at_least: 0.8
      tests: 5
    stop: false
  learning_rate: 0.0003
  critic_rate_ratio: 10.0
  critic_penalty: 0.001
  actor_penalty: 0.7
  learning_starts: 1000
  batch_size: 128
  tau: 0.02
  actor_every: 2
  noise_decay: 0.8
  noise_scale: 0.15
  buffer_size: 300000
  gamma: 0.98
  train_freq: 2
  gradient_steps: 8
  replay_buffer_class: null
  replay_buffer_kwargs: null
  optimize_memory_usage: false
  n_steps: 3
env:
  task: walking
  varied_starts: true
  time_limit: 20.0
  goal_distance: 5.0
  torso_mass: 0.94226
  joint_friction: 0.0
eval_env: {}
demo_env: {}
run:
  steps: 250000
  seed: 0
  n_envs: 8
  workers: 0
  worker_timeout: 120.0
  worker_restarts: 10
  device: auto
  threads: 0
  demos: null
  demo_episodes: 64
  init_from: null
  eval_every: 25000
  eval_episodes: 16
  checkpoint_every: 25000
  keep_checkpoints: 3
  log_every: null
  video_every: 125000
  wandb: 'off'
  wandb_project: null
  wandb_entity: null
  wandb_timeout: 60.0
