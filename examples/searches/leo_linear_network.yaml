# The linear network that switches Leo's stages. Each of its two outputs has weights for the duration, the TD error and
# the complexity, and then a bias. A trial takes under a minute on one core.
algorithm: ddpg_curriculum
environment: leo
preset: three_stages
set:
  algo.curriculum.stop: true
  algo.curriculum.stages: [{env: {task: balancing_tf}}, {env: {task: balancing}}, {env: {task: walking}, reassess: true}]
  algo.curriculum.network: {kind: linear, weights: [0, 0, 0, 0, 0, 0, 0, 0]}
  run.eval_every: 0
parameters:
  algo.curriculum.network.weights.0: {low: -1.0, high: 1.0}
  algo.curriculum.network.weights.1: {low: -1.0, high: 1.0}
  algo.curriculum.network.weights.2: {low: -1.0, high: 1.0}
  algo.curriculum.network.weights.3: {low: -1.0, high: 1.0}
  algo.curriculum.network.weights.4: {low: -1.0, high: 1.0}
  algo.curriculum.network.weights.5: {low: -1.0, high: 1.0}
  algo.curriculum.network.weights.6: {low: -1.0, high: 1.0}
  algo.curriculum.network.weights.7: {low: -1.0, high: 1.0}
minimise: curriculum/damage
target: {measure: curriculum/reached, at_least: 1}
sampler: cmaes
population: 15
pruner: bound
trials: 300
parallel: 2
