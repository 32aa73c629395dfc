purpose: Score in Google Research Football, with memory, masks and conditional heads; or play against oneself.
takes: 26 min

run:
  steps: 614_400
  n_envs: 8
  eval_every: 122_880
  eval_episodes: 256

env:
  observation: egocentric
  action_repeat: 3
  mask_rules: [possession, sticky, shooting, long_shots]
  stall_limit: 2.4                 # in training only
  random_openings: 0.7             # likewise, and only after the search
  zone_reward: 0.0                 # it pays for keeping the ball in the box, and so for never shooting
  progress_reward: 3.0

algo:
  policy: manege.agents.tasks.football.policy:EgocentricPolicy
  mask_key: action_mask
  n_steps: 64
  chunk_length: 8
  batch_size: 128
  n_epochs: 4
  learning_rate: lin_1.5e-3
  gamma: 0.99
  gae_lambda: 0.9
  ent_coef: 0.005
  search_share: 0.6
  normalize: {norm_obs: false}

presets:
  long_run:                        # the drills have no search, so that ppo can be compared
    env: {scenario: academy_empty_goal, random_openings: 0.0}
    run: {steps: 8192, eval_every: 8192, eval_episodes: 16}
    algo: &drill
      policy_kwargs: {action_prior: null}
      search_share: 0.0
      n_steps: 32
      learning_rate: lin_3e-3
      gamma: 0.98

  glimpses:
    env: {glimpse_every: 4, random_openings: 0.0}
    run: {steps: 49_152, eval_every: 49_152, eval_episodes: 16}
    algo: {<<: *drill, n_epochs: 8, learning_rate: lin_1.5e-3}

  past_the_keeper:                 # the only drill that keeps the prior
    env: {scenario: academy_run_to_score_with_keeper, glimpse_every: 4, random_openings: 0.0}
    run: {steps: 24_576, eval_every: 24_576, eval_episodes: 16}
    algo: {search_share: 0.0, n_steps: 32, learning_rate: lin_3e-3, gamma: 0.98}

  1_vs_1_easy:                     # self-play has football-paris's features, reward and network
    env:
      <<: &paris_env
        observation: features
        action_repeat: 1
        mask_rules: [possession, sticky, shooting]
        stall_limit: 0.0
        random_openings: 0.0
        zone_reward: 0.003
        progress_reward: 0.0
      scenario: 1_vs_1_easy
    run:
      steps: 524_288
      checkpoint_every: 65_536
      keep_checkpoints: 30         # all of them, as opponents for evaluate.py
      eval_every: 131_072
      eval_episodes: 16
    algo:
      <<: &paris
        policy: manege.agents.tasks.football.policy:FootballPolicy
        n_steps: 128
        chunk_length: 16
        batch_size: 256
        n_epochs: 6
        learning_rate: lin_8e-4
        gamma: 0.98
        gae_lambda: 0.92
        ent_coef: 0.003
        search_share: 0.0
      league: {snapshot_every: 32_768}

  11_vs_11_kaggle:
    env: {<<: *paris_env, scenario: 11_vs_11_kaggle}
    eval_env: {scenario: 11_vs_11_easy_stochastic}
    run: {steps: 50_000_000, checkpoint_every: 100_000, eval_every: 1_000_000, eval_episodes: 32}
    algo:
      <<: *paris
      n_epochs: 3
      learning_rate: 3e-4
      gamma: 0.993
      league: {snapshot_every: 200_000}

  paper:                           # football-paris's sizes; it took 370 hours on 30 cores
    env:
      <<: *paris_env
      scenario: 11_vs_11_kaggle
      mask_rules: [possession, sticky, shooting, set_pieces]
    eval_env: {scenario: 11_vs_11_hard_stochastic}
    run: {steps: 1_350_000_000, n_envs: 32, workers: 32, checkpoint_every: 3_000_000, eval_every: 3_000_000, eval_episodes: 32}
    algo:
      <<: *paris
      policy_kwargs: {features_extractor_class: ParisExtractor, lstm_hidden_size: 256, head_width: 164}
      n_steps: 180                 # 192 chunks an update
      chunk_length: 30
      batch_size: 960
      n_epochs: 3
      learning_rate: 1e-4
      gamma: 0.993
      gae_lambda: 0.96
      clip_range: 0.1
      ent_coef: 0.0001
      vf_coef: 1.0
      max_grad_norm: 3.0
      normalize: false
      normalize_advantage: false
      league: {snapshot_every: 3_000_000, size: 64}
