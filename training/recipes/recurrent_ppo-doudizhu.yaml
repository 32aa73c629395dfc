purpose: Learn Dou Dizhu in a league, with a masked recurrent actor and a critic that sees all hands.
takes: 20 min

run:
  steps: 3_000_000
  n_envs: 512
  eval_episodes: 2000

env: {open_hands: true}            # only the critic reads them, and no evaluation shows them

algo:
  policy: manege.agents.tasks.doudizhu.actor_critic:CardsLstmPolicy
  policy_kwargs:
    optimizer_kwargs: {fused: true}
  league: {snapshot_every: 100_000, size: 16, at_once: 1}
  n_steps: 32
  chunk_length: 16
  batch_size: 1024
  n_epochs: 2
  learning_rate: lin_1e-3
  gamma: 1.0
  gae_lambda: 0.9
  ent_coef: 0.01

presets:
  sub_actions:
    algo:
      policy_kwargs: {sub_actions: true}

  paper:                           # doudizhu-C's LSTM and loss
    run: {steps: 1_000_000_000, n_envs: 2048, checkpoint_every: 5_000_000, eval_every: 5_000_000}
    algo:
      policy_kwargs:
        features_extractor_kwargs: {widths: [1024]}
        lstm_hidden_size: 1024
        head_widths: [512, 256]
        critic_widths: [1024, 512]
      league: {snapshot_every: 2_000_000}
      batch_size: 4096
      learning_rate: 1e-4
      gamma: 0.99
      vf_coef: 0.2
      ent_coef: 0.005
