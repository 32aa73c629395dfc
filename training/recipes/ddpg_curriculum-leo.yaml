purpose: Learn to balance, then to walk, with few falls on the way.
takes: 8 min

run:
  steps: 250_000
  n_envs: 8
  eval_every: 25_000
  eval_episodes: 16
  checkpoint_every: 25_000
  video_every: 125_000

algo:
  buffer_size: 300_000
  batch_size: 128
  learning_rate: 3e-4
  critic_rate_ratio: 10
  actor_every: 2
  tau: 0.02
  gamma: 0.98
  n_steps: 3                 # of reward in a target
  train_freq: 2              # an update for every two steps
  gradient_steps: 8
  actor_penalty: 0.7         # with none it may stick at full voltage; with much more it never swings a leg through
  policy_kwargs:
    net_arch: [64, 64]
    optimizer_kwargs: {fused: true}
    features_extractor_class: ScaledExtractor
    features_extractor_kwargs: {scales: [4, 3, 3, 3, 3, 3, 3, 0.6, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3]}
  curriculum:
    stages:
      - {env: {task: balancing_tf}, steps: 10_000, until: {measure: duration, at_least: 5, tests: 1}}
      - {env: {task: balancing}, steps: 25_000, until: {measure: duration, at_least: 20, tests: 3}}
      - {env: {task: walking}, reassess: true}
    test_every: 10
    target: {measure: success, at_least: 0.8, tests: 5}

presets:
  two_stages:
    algo.curriculum.stages:
      - {env: {task: balancing}, steps: 30_000, until: {measure: duration, at_least: 20, tests: 3}}
      - {env: {task: walking}, reassess: true}

  no_curriculum:
    algo.curriculum.stages: [{env: {task: walking}}]

  perturbed:                 # a heavier torso, and friction in the joints
    env: {torso_mass: 1.41339, joint_friction: 0.03}

  paper:                     # Koryakovskiy's sizes, rates and stage lengths
    run: {steps: 300_000, n_envs: 1}
    eval_env: {varied_starts: false}
    algo:
      batch_size: 64
      learning_rate: 1e-4
      actor_every: 1
      actor_penalty: 0
      tau: 0.001
      gamma: 0.99
      n_steps: 1
      train_freq: 1
      gradient_steps: 1
      policy_kwargs: {net_arch: [400, 300], features_extractor_kwargs: {scales: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]}}
      curriculum:
        stages:
          - {env: {task: balancing_tf}, steps: 20_000}
          - {env: {task: balancing}, steps: 30_000}
          - {env: {task: walking}}
        test_every: 30
        target: {tests: 10}
