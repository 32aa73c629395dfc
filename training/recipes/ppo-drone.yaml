purpose: "A baseline for mpc: learn to catch with no model, from the reward alone."
takes: 32 min

run:
  steps: 1_000_000
  n_envs: 64
  eval_every: 200_000
  eval_episodes: 200
  checkpoint_every: 200_000

algo:
  n_steps: 32
  batch_size: 64
  n_epochs: 1
  learning_rate: lin_5e-4
  gamma: 0.98
  distribution: gaussian
  policy_kwargs:
    features_extractor_class: FusionExtractor
    features_extractor_kwargs: {convolutions: [[16, 4, 4], [32, 4, 2]], layer_norm: true}
    net_arch: [64]
    log_std_init: -1.5       # with more, the camera would look anywhere
