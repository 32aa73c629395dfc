purpose: Leo's stages, under SB3's SAC with its own defaults.
takes: 2 h

run: {steps: 300_000, eval_every: 20_000, checkpoint_every: 20_000}

algo:
  buffer_size: 300_000
  curriculum:
    stages:
      - {env: {task: balancing_tf}, steps: 20_000, until: {measure: duration, at_least: 5}}
      - {env: {task: balancing}, steps: 30_000, until: {measure: duration, at_least: 20}}
      - {env: {task: walking}, reassess: true}
    target: {measure: success, at_least: 0.8, tests: 10}
