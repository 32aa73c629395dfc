"""On one core: steps a second of the drone's world, frames and resets included, and the time of one decision.

The peers are Gymnasium's Pendulum under SB3's DummyVecEnv, and SB3's own CNN policy on the same observations.
"""

import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import stable_baselines3 as sb3
import torch as th
from world import N_ENVS, print_rates, steps_per_second

import manege

SHIPPED = Path(__file__).parents[1] / "pretrained" / "mpc-drone"
N_DECISIONS = 300


def decision_ms(player: Any) -> list[float]:
    env, times = manege.make_env("drone"), []
    observation, _ = env.reset(seed=0)
    for _ in range(N_DECISIONS):
        began = time.perf_counter()
        action, _ = player.predict(observation, deterministic=True)
        times.append(1000 * (time.perf_counter() - began))
        observation, _, terminated, truncated, _ = env.step(action)
        observation = env.reset()[0] if terminated or truncated else observation
    return times


def main() -> None:
    th.set_num_threads(1)
    pendulum = manege.make_vec_env("Pendulum-v1", N_ENVS, seed=0)
    rates = {"Pendulum (peer)": steps_per_second(pendulum, lambda: np.zeros((N_ENVS, 1)), 200)}
    for size, n_steps in ((64, 100), (300, 10)):
        venv = manege.make_vec_env("drone", N_ENVS, seed=0, image_size=size)
        rates[f"drone, {size} px"] = steps_per_second(venv, venv.get_attr("expert_action")[0], n_steps)
    print_rates(rates)

    policy = manege.load_policy(SHIPPED)
    players = {"SB3's CNN (peer)": sb3.A2C("MultiInputPolicy", policy.make_env(), device="cpu"), "learned, 100": policy}
    for count in (10_000, 100_000):
        players[f"uniform, {count:,}"] = policy.changed({"algo.sampler": "uniform", "algo.n_candidates": count})
    times = {name: decision_ms(player) for name, player in players.items()}
    peer = statistics.median(times["SB3's CNN (peer)"])
    for name, each in times.items():
        median = statistics.median(each)
        print(f"{name:18} {median:6.2f} ms (99% under {np.percentile(each, 99):.2f}), {median / peer:.1f} x the peer")


if __name__ == "__main__":
    main()
