"""Whether the scenarios bite: the test suite, for a driver that keeps to its route and signals but sees no actor.

python benchmarks/scenarios_bite.py

That driver is the expert, with every other actor hidden from it. There is no background traffic, so only a scenario's
own actors can make it fail.
"""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
from scenario_rides import blind_action

import manege
from manege.envs.driving.scenario_types import SCENARIO_TYPES
from manege.training.config.resolve import resolve

KEYS = {"town": "test", "traffic": "town", "vehicles": 0, "rules": "training", "time_limit": 300}


def failures(types: list[str]) -> dict[str, list[bool]]:
    """Return for each of these types whether the driver failed each of its routes."""
    keys: dict[str, Any] = resolve("ppo_gail", "carla", "leaderboard").env | KEYS | {"scenarios": types}
    venv: Any = manege.make_vec_env("carla", len(types), **keys)
    failed = defaultdict(list)
    for first_seed in range(0, venv.simulator.n_fixed_episodes, len(types)):
        venv.seed(first_seed)
        venv.reset()
        is_playing = np.ones(len(types), bool)
        while is_playing.any():
            _, _, dones, infos = venv.step(blind_action(venv.simulator))
            for index in np.flatnonzero(dones & is_playing):
                failed[infos[index]["measures"]["scenarios"][0]["type"]].append(not infos[index]["is_success"])
            is_playing &= ~dones
    return failed


def main() -> None:
    failed = failures(list(SCENARIO_TYPES))
    for family in dict.fromkeys(kind.family for kind in SCENARIO_TYPES.values()):
        names = [name for name, kind in SCENARIO_TYPES.items() if kind.family is family]
        routes = [each for name in names for each in failed[name]]
        print(
            f"| {family.value} | {sum(routes)} of {len(routes)} |",
            ", ".join(f"{n} {sum(failed[n])}" for n in names),
            "|",
        )


if __name__ == "__main__":
    main()
