"""On one core: what features, masks, the reward and the wrappers add to a step of the football engine.

All play the same random episodes, in turns. The bare engine takes an action, steps, and is read.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import gfootball.env
import numpy as np

import manege

SCENARIOS = ("academy_3_vs_1_with_keeper", "1_vs_1_easy", "11_vs_11_easy_stochastic")
REPEATS, MOST_STEPS = 7, 150


def seconds(step: Callable[[Any], Any], actions: Any) -> float:
    began = time.perf_counter()
    for action in actions:
        step(action)
    return time.perf_counter() - began


def one_episode(scenario: str, seed: int) -> dict[str, float]:
    """Seconds a step. The last one is left out, since a VecEnv resets there."""
    env, venv = manege.make_env("football", scenario=scenario), manege.make_vec_env("football", 1, scenario=scenario)
    engine, actions = env.engine, []  # type: ignore[attr-defined]
    env.reset(seed=seed)
    for action in np.random.default_rng(seed).integers(19, size=MOST_STEPS).tolist():
        if any(env.step(action)[2:4]):
            break
        actions.append(action)

    env.reset(seed=seed)
    times = {"engine": seconds(engine.step, [[action] for action in actions])}
    venv.seed(seed)
    venv.reset()
    times["ours"] = seconds(venv.step, np.array(actions)[:, None])

    official, engine_seed = (
        gfootball.env.create_environment(scenario, representation="raw"),
        engine.state_dict()["seed"],
    )
    config = official.unwrapped._config
    config["game_engine_random_seed"], config["reverse_team_processing"] = engine_seed, bool(engine_seed % 2)
    config["episode_number"] = engine_seed // 2
    official.reset()
    times["official"] = seconds(official.step, actions)
    for each in (env, venv, official):
        each.close()
    return {name: total / len(actions) for name, total in times.items()}


def main() -> None:
    for scenario in SCENARIOS:
        episodes = [one_episode(scenario, seed) for seed in range(REPEATS)]
        print(f"{scenario}: {1000 * statistics.median(each['ours'] for each in episodes):.2f} ms a step")
        for peer, name in (("engine", "the bare engine"), ("official", "gfootball's raw environment")):
            ratios = [each["ours"] / each[peer] for each in episodes]
            print(f"  {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) of {name}")


if __name__ == "__main__":
    main()
