"""The scripted expert in the embedded world: each car, with and without speed limits, in empty streets and in traffic.

python benchmarks/expert_in_towns.py Town01.xodr Town02.xodr Town04.xodr Town10HD.xodr
"""

import itertools
import sys
from pathlib import Path

import manege
from manege.envs.driving.car.parameters import CAR_NAMES

EMPTY_EPISODES, TRAFFIC_EPISODES = 100, 30
TRAFFIC = {"env.vehicles": 70, "env.walkers": 70, "env.rules": "1.0"}


def main(towns: list[str]) -> None:
    print("| town | car | speed limits | empty routes completed | mean speed, m/s | driving score in traffic |")
    print("|---|---|---|---|---|---|")
    for town, car, has_limits in itertools.product(towns, CAR_NAMES, (False, True)):
        # The expert reads the world's state, so drawing a birdview would only cost time.
        keys = {"env.town": town, "env.car": car, "env.speed_limits": has_limits, "env.observations": ["state"]}
        empty = manege.run_evaluation("expert", env="carla", changes=keys, episodes=EMPTY_EPISODES)["summary"]
        busy = manege.run_evaluation("expert", env="carla", changes=keys | TRAFFIC, episodes=TRAFFIC_EPISODES)
        score = busy["summary"]["driving_score"]
        cells = [Path(town).stem, car, "on" if has_limits else "off", f"{empty['success']['mean']:.0%}"]
        cells += [f"{empty['mean_speed']['mean']:.1f}", "{mean:.1f} [{ci95[0]:.1f}, {ci95[1]:.1f}]".format(**score)]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["test"])
