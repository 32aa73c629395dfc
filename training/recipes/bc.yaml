purpose: Copy the actions in --demos, on any task.
takes: 0.3 min on Pendulum

run: {steps: 500_000, demo_episodes: 10, best_by: auto}

algo:
  learning_rate: lin_3e-3
  bc_spread: 0.25            # by likelihood, a Beta's mode says little where the expert switches between the bounds
  normalize: {norm_obs: true, norm_reward: false}  # by the demonstrations; ppo and ppo_gail normalise too
