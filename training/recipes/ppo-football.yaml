purpose: "A baseline: plain PPO on the engine's 115 floats, with football-paris's reward."
takes: 15 min

run:
  steps: 460_000
  n_envs: 8
  workers: 2
  eval_episodes: 48

env: {observation: simple115}

algo:
  n_steps: 128
  batch_size: 256
  n_epochs: 6
  learning_rate: lin_8e-4
  gamma: 0.98
  gae_lambda: 0.92
  ent_coef: 0.003
  normalize: true

presets:                           # recurrent_ppo's drills, with its observation and reward, for as long as it takes
  long_run:
    env:
      <<: &drill_env
        observation: egocentric
        action_repeat: 3
        mask_rules: [possession, sticky, shooting, long_shots]
        stall_limit: 2.4
        zone_reward: 0.0
        progress_reward: 3.0
      scenario: academy_empty_goal
    run: {steps: 10_240, workers: 0, eval_every: 10_240, eval_episodes: 16}
    algo: &drill
      policy: MultiInputPolicy
      policy_kwargs: {net_arch: [128, 128], activation_fn: ReLU, optimizer_class: SOAP}
      n_steps: 32
      batch_size: 128
      learning_rate: lin_1.5e-2
      gae_lambda: 0.9
      ent_coef: 0.005
      normalize: {norm_obs: false}

  glimpses:
    env: {<<: *drill_env, glimpse_every: 4}
    run: {steps: 53_248, workers: 0, eval_every: 53_248, eval_episodes: 16}
    algo: {<<: *drill, n_epochs: 4, learning_rate: lin_6e-3}

  past_the_keeper:
    env: {<<: *drill_env, scenario: academy_run_to_score_with_keeper, glimpse_every: 4}
    run: {steps: 30_720, workers: 0, eval_every: 30_720, eval_episodes: 16}
    algo: {<<: *drill, n_epochs: 4, learning_rate: lin_6e-3}
