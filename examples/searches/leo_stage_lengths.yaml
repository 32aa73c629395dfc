# How long should Leo balance before it walks, in the published stages? A trial takes under a minute on one core.
algorithm: ddpg_curriculum
environment: leo
preset: three_stages
set:
  algo.curriculum.stop: true
  algo.curriculum.stages.0.until: null
  algo.curriculum.stages.1.until: null
  run.eval_every: 0
parameters:
  algo.curriculum.stages.0.steps: {low: 0, high: 25_000, step: 1000}
  algo.curriculum.stages.1.steps: {low: 0, high: 60_000, step: 4000}
minimise: curriculum/damage
target: {measure: curriculum/reached, at_least: 1}
sampler: tpe
pruner: bound
trials: 100
parallel: 2
