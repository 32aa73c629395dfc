"""What can play an episode: anything with SB3's `predict`."""

import copy
from typing import Any, Protocol

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from ..errors import InputError


class Player(Protocol):
    def predict(
        self, observation: Any, state: Any = None, episode_start: np.ndarray | None = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]: ...


class Expert:
    """Asks the environments themselves, through their `expert_action()`."""

    def __init__(self, venv: VecEnv, name: str) -> None:
        if not venv.has_attr("expert_action"):
            raise InputError(
                f"{name} has no built-in expert. Train a policy with --algo ppo, record it with "
                "'evaluate.py RUN --record DIR', and learn from that with --demos DIR."
            )
        self.venv = venv

    def predict(self, *_: Any, **__: Any) -> tuple[np.ndarray, None]:
        return np.stack(self.venv.env_method("expert_action")), None


class RandomPlayer:
    def __init__(self, venv: VecEnv, seed: int) -> None:
        self.n_envs, self.space = venv.num_envs, copy.deepcopy(venv.action_space)
        self.space.seed(seed)

    def predict(self, *_: Any, **__: Any) -> tuple[np.ndarray, None]:
        return np.stack([self.space.sample() for _ in range(self.n_envs)]), None


class OtherSeat:
    """A player as the opponent in a `SeatedVecEnv`, with a memory of its own. With None, it acts at random."""

    def __init__(self, player: Player | None, venv: VecEnv, deterministic: bool) -> None:
        self.player, self.deterministic, self.state = player or RandomPlayer(venv, 0), deterministic, None

    def __call__(self, observations: Any, are_new: np.ndarray) -> np.ndarray:
        if isinstance(self.player, RandomPlayer) and are_new.all():  # from the generator that the episodes have seeded
            self.player.space.seed(np.random.randint(2**31 - 1))
        actions, self.state = self.player.predict(observations, self.state, are_new, self.deterministic)
        return actions
