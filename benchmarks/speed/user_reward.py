"""What a user's reward costs: the recipe `ppo --preset objects`, the fastest that drives, with and without one.

The first reward has a memory and adds a term to the built-in one. The second also reads the route and the actors. Both
run beside the same recipe under the built-in reward.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch as th

import manege
from manege.training.build.models import build_model
from manege.training.build.preprocessing import preprocess
from manege.training.config.resolve import resolve

from .timing import Row, learning, rates

PRESET = "objects"
N_STEPS, REPEATS = 8192, 15  # many short turns, since the difference is smaller than a machine's drift


class Comfortable:
    def __init__(self, n_envs: int) -> None:
        self.last_speed_mps = np.zeros(n_envs)

    def reset(self, state: manege.DrivingState, indices: np.ndarray) -> None:
        self.last_speed_mps[indices] = state.speed_mps[indices]

    def __call__(self, state: manege.DrivingState) -> np.ndarray:
        acceleration = (state.speed_mps - self.last_speed_mps) / state.step_s
        self.last_speed_mps[:] = state.speed_mps
        return self.paid(state, -0.02 * acceleration**2)

    def paid(self, state: manege.DrivingState, term: np.ndarray) -> np.ndarray:
        """The term is computed but not paid: a reward that changed the driving would change the world's work too."""
        return state.reward + 0 * term


class Wary(Comfortable):
    def paid(self, state: manege.DrivingState, term: np.ndarray) -> np.ndarray:
        closeness = np.exp(-state.nearest_actors(4).distance_m / 3).sum(axis=1)
        bend = np.abs(state.route_ahead([5, 10, 20])[:, :, 2]).max(axis=1)
        return super().paid(state, term - state.speed_mps * (closeness + bend))


def training(reward: str) -> Any:
    plan = resolve("ppo", "carla", PRESET, changes={"env.reward": reward})
    venv = manege.make_vec_env("carla", plan.run.n_envs, seed=0, **plan.env)
    return learning(build_model(plan, preprocess(venv, plan), th.device("cpu"), seed=0), N_STEPS)


def compare() -> Iterator[Row]:
    rewards = f"{__name__}:Comfortable", f"{__name__}:Wary", "valeo"
    *ours, theirs = rates(*map(training, rewards), repeats=REPEATS)
    for each, name in zip(ours, ("with a memory", "that also reads the route and the actors")):
        yield Row(f"training on a user's reward {name}", "the built-in reward", "steps/s", each, theirs)
