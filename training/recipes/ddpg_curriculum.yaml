purpose: Koryakovskiy's DDPG. It counts the damage; give it stages in algo.curriculum.
takes: 16 min on Pendulum

algo:
  curriculum: true
  policy_kwargs: {optimizer_kwargs: {fused: true}}
