purpose: Learn to balance, then to hop, with the published sizes.
takes: 1.5 h

run: {steps: 600_000, eval_every: 50_000, checkpoint_every: 50_000}

algo:
  buffer_size: 600_000
  policy_kwargs: {optimizer_kwargs: {fused: true}}
  curriculum:
    stages:
      - {env: {task: balancing_tf}, steps: 20_000, until: {measure: duration, at_least: 5}}
      - {env: {task: balancing}, steps: 100_000, until: {measure: success, at_least: 1, tests: 2}}
      - {env: {task: walking}, reassess: true}
    target: {measure: success, at_least: 0.8, tests: 10}
