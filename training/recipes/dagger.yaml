purpose: Copy the task's expert, or the policy in algo.expert, on the states that the learner itself visits.
takes: 0.5 min on Pendulum

run: {steps: 500_000, n_envs: 8, demo_episodes: 10, best_by: auto}

algo:
  learning_rate: lin_3e-3
  bc_spread: 0.25            # by likelihood, a Beta's mode says little where the expert switches between the bounds
  normalize: {norm_obs: true, norm_reward: false}
