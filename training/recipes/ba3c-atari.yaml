purpose: Play an Atari game from its pixels, with many environments and one batched actor-critic.
takes: 31 min

run:
  steps: 1_200_000
  n_envs: 32
  eval_every: 400_000
  eval_episodes: 16

env: {clip_rewards: true, lives_end_episodes: true}

algo:
  policy_kwargs:                   # A3C's small network
    features_extractor_class: FusionExtractor
    features_extractor_kwargs: {convolutions: [[16, 8, 4], [32, 4, 2]], fusion_widths: [256]}
    optimizer_kwargs: {fused: true}
  n_steps: 8
  batch_size: 64
  learning_rate: lin_1e-3
  adam_eps: 1e-4

presets:
  paper:                           # tensorpack's sizes; it trained for two days on four GPUs
    env: {colour: true, lives_end_episodes: false, max_frames: 240_000}
    run: {steps: 150_000_000, n_envs: 128, checkpoint_every: 768_000, eval_every: 2_304_000, eval_episodes: 32}
    algo:
      policy_kwargs: {features_extractor_class: TensorpackCNN, features_extractor_kwargs: null}
      n_steps: 5
      batch_size: 128
      learning_rate: 1e-3
      learning_rate_from: [[15_360_000, 3e-4], [92_160_000, 1e-4]]
      ent_coef_from: [[61_440_000, 0.005]]
      adam_eps: 1e-3
