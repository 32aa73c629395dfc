purpose: Learn to balance, then to walk, with the published sizes.
takes: 1.7 h

run: {steps: 700_000, eval_every: 50_000, checkpoint_every: 50_000}

algo:
  buffer_size: 700_000
  policy_kwargs: {optimizer_kwargs: {fused: true}}
  curriculum:
    stages:
      - {env: {task: balancing_tf}, steps: 20_000, until: {measure: duration, at_least: 5}}
      - {env: {task: balancing}, steps: 200_000, until: {measure: success, at_least: 1, tests: 2}}
      - {env: {task: walking}, reassess: true}
    target: {measure: success, at_least: 0.8, tests: 10}
