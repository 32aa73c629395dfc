"""Load the shipped policy and let it drive a town that it never saw.

Prints: completed after ...
"""

from pathlib import Path

import manege

policy = manege.load_policy(Path(__file__).parents[1] / "pretrained" / "ppo_gail-carla")
env = policy.make_env(town="test-0")

observation, info = env.reset(seed=0)
steps, done = 0, False
while not done:
    action, _ = policy.predict(observation, deterministic=True)
    observation, reward, terminated, truncated, info = env.step(action)
    steps, done = steps + 1, terminated or truncated

print(f"{info['measures']['ending']} after {steps / 10:.0f} s, at {info['measures']['mean_speed']:.1f} m/s")
