purpose: Score in Google Research Football, with football-paris's features, masks and heads; or play against oneself.
takes: 42 min

run:
  steps: 400_000
  n_envs: 8
  workers: 2
  eval_episodes: 48

env:
  mask_rules: [possession, sticky, shooting]

algo:
  policy: manege.agents.tasks.football.policy:FootballPolicy
  mask_key: action_mask
  n_steps: 128
  chunk_length: 16
  batch_size: 256
  n_epochs: 6                      # the engine is slow, so each step is used well
  learning_rate: lin_8e-4
  gamma: 0.98
  gae_lambda: 0.92
  ent_coef: 0.003
  normalize: {norm_obs: false}     # statistics for each row would tell the players apart by their order

presets:
  1_vs_1_easy:
    env: {scenario: 1_vs_1_easy}
    run:
      steps: 524_288
      checkpoint_every: 65_536
      keep_checkpoints: 30         # all of them, as opponents for evaluate.py
      eval_every: 131_072
      eval_episodes: 16
    algo:
      league: {snapshot_every: 32_768}

  11_vs_11_kaggle:
    env: {scenario: 11_vs_11_kaggle}
    eval_env: {scenario: 11_vs_11_easy_stochastic}
    run: {steps: 50_000_000, checkpoint_every: 100_000, eval_every: 1_000_000, eval_episodes: 32}
    algo:
      n_epochs: 3
      learning_rate: 3e-4
      gamma: 0.993
      league: {snapshot_every: 200_000}

  paper:                           # football-paris's sizes; it took 370 hours on 30 cores
    env:
      scenario: 11_vs_11_kaggle
      mask_rules: [possession, sticky, shooting, set_pieces]
    eval_env: {scenario: 11_vs_11_hard_stochastic}
    run: {steps: 1_350_000_000, n_envs: 32, workers: 32, checkpoint_every: 3_000_000, eval_every: 3_000_000, eval_episodes: 32}
    algo:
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
