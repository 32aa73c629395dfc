# How tight should Leo's harness be, what should leaning on it cost, and how long should its episodes and its stage
# last? A trial takes about half a minute on one core.
algorithm: ddpg_curriculum
environment: leo
set:
  algo.curriculum.stop: true
  algo.curriculum.stages.0.until: null
  run.steps: 70_000
  run.eval_every: 0
  run.log_every: 2000
parameters:
  algo.curriculum.stages.0.env.harness: {low: 0.4, high: 0.8, step: 0.05}
  algo.curriculum.stages.0.env.harness_cost: {low: 5, high: 15}
  algo.curriculum.stages.0.env.time_limit: {low: 1, high: 4, step: 0.5}
  algo.curriculum.stages.0.steps: {low: 8000, high: 24_000, step: 4000}
minimise: curriculum/damage
target: {measure: curriculum/reached, at_least: 1}
sampler: tpe
pruner: bound
trials: 20
seed: 200
