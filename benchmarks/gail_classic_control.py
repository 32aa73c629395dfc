"""The share of the gap from random to expert that GAIL closes on four of Gymnasium's tasks.

Every run has its algorithm's default recipe, no task reward and its own demonstrations. Its last checkpoint plays 100
test episodes, as do the expert and random actions. The experts are the hand-written rules below.
"""

import argparse
import math
import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import yaml

import manege
from manege.agents.demos.store import DemonstrationWriter
from manege.training.common.seeds import first_seed
from manege.training.evaluation.episodes import play_episodes
from manege.training.evaluation.recording import Recorder
from manege.training.evaluation.summary import bootstrap_interval

TEST_EPISODES = 100


def swing_up(observation: np.ndarray) -> np.ndarray:
    """Pump energy in until the pendulum is nearly upright, and then balance it."""
    cos, sin, rate = observation
    if cos > 0.85:
        torque = -10 * math.atan2(sin, cos) - 2 * rate
    else:
        missing_energy = 15 * (1 - cos) - rate**2 / 2
        torque = math.copysign(1, rate) * missing_energy
    return np.clip([torque], -2, 2).astype(np.float32)


RULES = {
    "Acrobot-v1": lambda observation: 2 * int(observation[5] > 0),  # push the way that the joint moves
    "MountainCar-v0": lambda observation: 2 * int(observation[1] > 0),  # push the way that the car moves
    "CartPole-v1": lambda observation: int(observation @ [0.1, 0.5, 10, 2] > 0),
    "Pendulum-v1": swing_up,
}


class RuleExpert:
    def __init__(self, task: str) -> None:
        self.rule = RULES[task]

    def predict(self, observation: np.ndarray, *_: Any, **__: Any) -> tuple[np.ndarray, None]:
        return np.array([self.rule(row) for row in observation]), None


def record(task: str, folder: Path, n_episodes: int, seed: int) -> None:
    env, venv = gym.make(task), manege.make_vec_env(task, n_episodes)
    with DemonstrationWriter(folder, env.observation_space, env.action_space, {"env": task}) as writer:
        callbacks = [Recorder(writer)]
        play_episodes(RuleExpert(task), venv, n_episodes, first_seed(seed, "demonstration"), callbacks=callbacks)


def returns_of(player: Any, task: str) -> np.ndarray:
    if player == "random":
        episodes = manege.run_evaluation("random", task, episodes=TEST_EPISODES)["episodes"]
    else:
        episodes = play_episodes(player, manege.make_vec_env(task, TEST_EPISODES), TEST_EPISODES, first_seed(0, "test"))
    return np.array([episode["return"] for episode in episodes])


def with_interval(values: np.ndarray, form: str) -> str:
    return "{} [{}, {}]".format(*(format(number, form) for number in (values.mean(), *bootstrap_interval(values))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=list(RULES), choices=list(RULES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[101, 102, 103, 104, 105])
    parser.add_argument("--episodes", type=int, default=10, help="demonstrated episodes")
    parser.add_argument("--algo", default="ppo_gail")
    parser.add_argument("--every", type=int, help="also test a checkpoint every this many steps")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="as in train.py")
    arguments = parser.parse_args()
    own = {key: yaml.safe_load(value) for key, value in (each.split("=", 1) for each in arguments.set)}
    for task in arguments.tasks:
        random, expert = returns_of("random", task), returns_of(RuleExpert(task), task)
        print(f"{task}: random {with_interval(random, '.0f')}, expert {with_interval(expert, '.0f')}", flush=True)
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as scratch:
                demos, began = Path(scratch, "demos"), time.process_time()
                record(task, demos, arguments.episodes, seed)
                changes = {"run.seed": seed, "run.demos": str(demos), "run.wandb": "off"} | own
                if arguments.every:
                    changes |= {"run.checkpoint_every": arguments.every, "run.keep_checkpoints": 1000}
                run = manege.run_training(arguments.algo, task, changes=changes, run_dir=Path(scratch, "run"))
                print(f"{task}, seed {seed}: {time.process_time() - began:.0f} s of CPU")
                checkpoints = sorted(run.glob("checkpoints/step-*"))
                for checkpoint in checkpoints[1:] if arguments.every else checkpoints[-1:]:
                    returns = returns_of(manege.load_policy(checkpoint), task)
                    gap = (returns - random.mean()) / (expert.mean() - random.mean())
                    print(
                        f"  step {int(checkpoint.name.removeprefix('step-')):7,}: return "
                        f"{with_interval(returns, '.0f')}, gap closed {with_interval(gap, '.1%')}",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
