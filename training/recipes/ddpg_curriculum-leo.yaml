purpose: Learn to walk in a safety harness and then without it, with few falls on the way.
takes: 1 min

run:
  steps: 80_000              # the gait is still frail when it first meets the target, so the run goes on
  n_envs: 8
  eval_every: 10_000
  eval_episodes: 16
  checkpoint_every: 10_000
  video_every: 80_000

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
  actor_penalty: 1           # with none it may stick at full voltage
  noise_scale: 0.1
  mirror_observations: [0, 2, 1, 4, 3, 6, 5, 7, 9, 8, 11, 10, 13, 12]
  mirror_actions: [1, 0, 3, 2, 5, 4]
  policy_kwargs:
    net_arch: [64, 64]
    layer_norm: true
    value_scale: 30
    optimizer_kwargs: {fused: true}
    features_extractor_class: ScaledExtractor
    features_extractor_kwargs: {scales: [4, 3, 3, 3, 3, 3, 3, 0.6, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3]}
  curriculum:
    stages:
      - name: in the harness
        env: {harness: 0.5, harness_cost: 8, time_limit: 1}  # these and the steps are from examples/searches/leo_harness.yaml
        steps: 24_000
        until: {measure: held, at_most: 0, tests: 20}
      - {name: free}
    test_every: 10
    target: {measure: success, at_least: 0.8, tests: 5}

presets:
  three_stages:              # the published stages, ended by tests
    run.steps: 120_000
    algo.curriculum.stages:
      - {env: {task: balancing_tf}, steps: 10_000, until: {measure: duration, at_least: 5, tests: 1}}
      - {env: {task: balancing}, steps: 25_000, until: {measure: duration, at_least: 20, tests: 3}}
      - {env: {task: walking}, reassess: true}

  two_stages:
    run.steps: 120_000
    algo.curriculum.stages:
      - {env: {task: balancing}, steps: 30_000, until: {measure: duration, at_least: 20, tests: 3}}
      - {env: {task: walking}, reassess: true}

  no_curriculum:
    algo.curriculum.stages: [{env: {task: walking}}]

  perturbed:                 # a heavier torso, and friction in the joints
    env: {torso_mass: 1.41339, joint_friction: 0.03}

  paper:                     # Koryakovskiy's sizes, rates and stage lengths
    run: {steps: 300_000, n_envs: 1, eval_every: 25_000, checkpoint_every: 25_000, video_every: 125_000}
    eval_env: {varied_starts: false}
    algo:
      learning_starts: 1000
      batch_size: 64
      critic_rate_ratio: 10
      critic_penalty: 0.001
      noise_scale: 0.15
      mirror_observations: null
      mirror_actions: null
      learning_rate: 1e-4
      actor_every: 1
      actor_penalty: 0
      tau: 0.001
      n_steps: 1
      train_freq: 1
      gradient_steps: 1
      policy_kwargs:
        net_arch: [400, 300]
        layer_norm: false
        value_scale: 1
        features_extractor_kwargs: {scales: [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]}
      curriculum:
        stages:
          - {env: {task: balancing_tf}, steps: 20_000}
          - {env: {task: balancing}, steps: 30_000}
          - {env: {task: walking}}
        test_every: 30
        target: {tests: 10}
