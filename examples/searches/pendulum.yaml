# Which settings let PPO swing Pendulum up in only 20,000 steps? The whole search takes a few minutes.
algorithm: ppo
environment: Pendulum-v1
set: {run.steps: 20_000, run.eval_every: 20_000, run.eval_episodes: 16}
parameters:
  algo.learning_rate: {low: 1e-4, high: 2e-2, log: true}
  algo.gamma: {low: 0.8, high: 0.999}
  algo.gae_lambda: {low: 0.5, high: 1.0}
  algo.n_steps: [16, 32, 64, 128]
maximise: eval/return
trials: 30
parallel: 2
