purpose: Learn to drive from an expert's demonstrations.
run:
  steps: 400_000
  n_envs: 64
  demo_episodes: 64
  eval_episodes: 32
algo:
  n_steps: 64
  batch_size: 256
  n_epochs: 2
  learning_rate: 1e-3
  lr_decay: 0.985
  gamma: 0.97
  gae_lambda: 0.9
  clip_range_vf: 0.2
  ent_coef: 0.005
  explore_coef: 0.05
  bc_weight: 0.5
  bc_decay: 0.96
  bc_batch_size: 128
  gail_epochs: 0.25
  gail_batch_size: 128
  gail_learning_rate: 1e-3
  policy_kwargs:
    features_extractor_class: FusionExtractor
    net_arch: [64]
    activation_fn: ReLU
    ortho_init: false
    optimizer_kwargs: {eps: 1e-5, fused: true}
