algorithm: dmc
environment: doudizhu
preset: default
algo:
  policy: manege.agents.tasks.doudizhu.dmc:CardsDMCPolicy
  policy_kwargs:
    features_extractor_kwargs:
      widths: [256]
    net_arch: [256, 128]
    optimizer_kwargs:
      fused: true
  env_wrapper: []
  normalize: null
  frame_stack: 1
  curriculum: null
  league: null
  learning_rate: lin_1e-3
  n_steps: 16
  batch_size: 256
  epsilon: 0.04
  max_grad_norm: 40.0
  side_key: side
env:
  opponent: self
  side: alternate
  score: win
  open_hands: false
eval_env:
  opponent: expert
  open_hands: false
demo_env:
  opponent: expert
  open_hands: false
run:
  steps: 16000000
  seed: 0
  n_envs: 1024
  workers: 0
  worker_timeout: 120.0
  worker_restarts: 10
  device: auto
  threads: 0
  demos: null
  demo_episodes: 64
  init_from: null
  eval_every: null
  eval_episodes: 4000
  checkpoint_every: null
  keep_checkpoints: 3
  log_every: null
  video_every: 0
  wandb: 'off'
  wandb_project: null
  wandb_entity: null
  wandb_timeout: 60.0
