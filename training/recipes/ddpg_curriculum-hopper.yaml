purpose: Learn to hop in a safety harness, and then without it.
takes: 5 min

run: {steps: 300_000, n_envs: 8, eval_every: 25_000, eval_episodes: 16, checkpoint_every: 25_000}

algo:
  buffer_size: 300_000
  learning_starts: 400
  batch_size: 128
  learning_rate: 1e-3
  critic_rate_ratio: 3
  critic_penalty: 0
  actor_every: 2
  tau: 0.005
  n_steps: 3                 # of reward in a target
  train_freq: 4              # an update for every step
  gradient_steps: 32
  actor_penalty: 0.3         # with none it may stick at full torque
  noise_scale: 0.1
  policy_kwargs:
    net_arch: [64, 64]
    layer_norm: true
    value_scale: 30
    optimizer_kwargs: {fused: true}
    features_extractor_class: ScaledExtractor
    features_extractor_kwargs: {scales: [2, 2, 2, 2, 2, 0.5, 0.5, 0.5, 0.2, 0.2, 0.2]}
  curriculum:
    stages:
      - name: in the harness
        env: {harness: 0.6, harness_cost: 4, time_limit: 2}
        steps: 24_000
        until: {measure: held, at_most: 0, tests: 5}
      - {name: free}
    test_every: 20
    target: {measure: success, at_least: 0.8, tests: 5}

presets:
  no_curriculum:
    algo.curriculum.stages: [{env: {task: walking}}]

  paper:                     # Koryakovskiy's sizes, rates and stages
    run: {steps: 600_000, n_envs: 1, eval_every: 50_000, checkpoint_every: 50_000}
    algo:
      buffer_size: 600_000
      learning_starts: 1000
      batch_size: 64
      learning_rate: 1e-4
      critic_rate_ratio: 10
      critic_penalty: 0.001
      actor_every: 1
      actor_penalty: 0
      tau: 0.001
      n_steps: 1
      train_freq: 1
      gradient_steps: 1
      noise_scale: 0.15
      policy_kwargs:
        net_arch: [400, 300]
        layer_norm: false
        value_scale: 1
        features_extractor_kwargs: {scales: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]}
      curriculum:
        stages:
          - {env: {task: balancing_tf}, steps: 20_000, until: {measure: duration, at_least: 5}}
          - {env: {task: balancing}, steps: 100_000, until: {measure: success, at_least: 1, tests: 2}}
          - {env: {task: walking}, reassess: true}
        test_every: 30
        target: {tests: 10}
