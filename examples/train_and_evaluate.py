"""Train and evaluate from Python, as the two commands do.

Prints: Balanced for ...
"""

import manege

run = manege.run_training("ppo", "CartPole-v1", changes={"run.steps": 20_000, "run.eval_every": 10_000})
length = manege.run_evaluation(run, episodes=16)["summary"]["length"]

print(f"Balanced for {length['mean']:.0f} steps, 95% interval {length['ci95'][0]:.0f} to {length['ci95'][1]:.0f}")
