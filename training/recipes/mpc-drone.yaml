purpose: Learn to foresee a thrown object's path from pixels, and plan to the catch.
takes: 3 min

env:
  label_steps: 33            # as far as PathForecaster predicts

run:
  steps: 400_000
  n_envs: 64
  eval_every: 400_000        # an earlier checkpoint may plan as well, and be picked with its sampler untrained
  eval_episodes: 300
  checkpoint_every: 100_000
  video_every: 400_000

algo:
  problem_class: Intercepting
  horizon: 1                 # the cost to go covers the 32 steps after it
  sampler: learned
  n_candidates: 100
  search_deviation: 0.3
  forecaster_steps: 250_000
  forecaster_learning_rate: 4e-3
  forecaster_batch_size: 64
  forecaster_action_scale: 0.3
  imitation_steps: 30_000
  n_steps: 32
  batch_size: 512
  n_epochs: 4
  learning_rate: lin_1e-3
  gamma: 0.98
  gae_lambda: 0.95

presets:
  unseen:                    # five kinds of object are kept for the test: evaluate.py RUN --set env.objects=unseen
    env: {objects: seen}

  thor:                      # in AI2-THOR, whose processes a worker each can restart
    env: {world: thor}
    run: {n_envs: 4, workers: 4, worker_timeout: 900, eval_episodes: 50, video_every: 0}
    algo: {n_steps: 512}

  paper:                     # Visual Reaction's cost, sizes and rates, for a GPU: about 20,000 throws for each network
    env: {image_size: 300, label_steps: 0, expert_horizon: 3}
    run: {steps: 1_600_000, n_envs: 4, eval_every: 1_200_000}
    algo:
      problem_class: Catching
      horizon: 3
      n_candidates: 100_000
      search_deviation: 0
      forecaster_steps: 800_000
      forecaster_optimizer: sgd
      forecaster_learning_rate: 0.1
      forecaster_batch_size: 128
      forecaster_action_scale: 1
      imitation_steps: 0
      batch_size: 128        # with one epoch over a rollout of 128 steps, PPO is an advantage actor-critic
      n_epochs: 1
      normalize_advantage: false
      learning_rate: 1e-4
      gamma: 0.99
      gae_lambda: 1
      vf_coef: 0.25
      ent_coef: 0.5
      policy_kwargs:
        forecaster_class: MobileNetForecaster
        sampler_kwargs: {state_widths: [64, 128, 256], joined_width: 256, head_widths: [128, 64], least_deviation: 1e-3}
