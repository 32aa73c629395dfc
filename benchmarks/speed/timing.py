"""Timing ours and a peer in turn, so that a busy moment hits both alike."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

REPEATS = 5


class Row(NamedTuple):
    name: str
    peer: str
    unit: str
    ours: list[float]  # one for each repeat
    theirs: list[float]
    more_is_better: bool = True


def seconds(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def rates(*works: Callable[[], float], repeats: int = REPEATS) -> list[list[float]]:
    """For each, how much it does a second. It returns how much it did. The first call of each is not timed."""

    def rate(work: Callable[[], float]) -> float:
        began = time.perf_counter()
        return work() / (time.perf_counter() - began)

    rounds = [[rate(work) for work in works] for _ in range(1 + repeats)]
    return [list(column) for column in zip(*rounds[1:])]


def pair(ours: Callable[[], float], theirs: Callable[[], float]) -> tuple[list[float], list[float]]:
    first, second = rates(ours, theirs)
    return first, second


def stepping(venv: VecEnv, n_steps: int, action: Any = None) -> Callable[[], int]:
    """Work for `rates`: steps by the expert, or with one action throughout."""
    venv.reset()
    act = venv.get_attr("expert_action")[0] if action is None else lambda: np.array([action] * venv.num_envs)

    def work() -> int:
        for _ in range(n_steps):
            venv.step(act())
        return n_steps * venv.num_envs

    return work


def learning(model: Any, n_steps: int, callback: Any = None) -> Callable[[], int]:
    """Work for `rates`: whole rollouts and their updates."""

    def work() -> int:
        before = model.num_timesteps
        return model.learn(n_steps, callback, reset_num_timesteps=False).num_timesteps - before

    return work
