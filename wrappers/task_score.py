"""The task's own return and length, whatever the wrappers around it pay the learner or call an episode."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecMonitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

TASK_EPISODE = "task_episode"  # in every step's info: "r" and "l" so far, as in the "episode" of SB3's Monitor
TASK_REWARD = "task_reward"  # in every step's info: the last reward that the task itself paid
# In a last info: a wrapper ended its own episode, as at a lost life, but not the task's.
GOES_ON = "task_episode_goes_on"


class Scorekeeper(gym.Wrapper):
    """Lies directly on the task. In a game for two, it counts for the first side."""

    def __init__(self, task: gym.Env) -> None:
        super().__init__(task)
        self.totals: dict[str, Any] | None = None
        self.n_resets, self.last_reward = 0, 0.0
        self._mover = 0  # in a game in turns, the side that the next reward is for
        try:
            self._side_key = task.get_wrapper_attr("side_key")
        except AttributeError:
            self._side_key = None

    def __getattr__(self, name: str) -> Any:
        """The user's wrappers expect to lie on the task itself."""
        if name.startswith("__") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.totals, self.n_resets = {"r": 0.0, "l": 0}, self.n_resets + 1
        self._note_mover(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.last_reward = float(np.ravel(reward)[0]) * (-1 if self._mover else 1)  # type: ignore[call-overload]
        if self.totals is not None:
            self.totals = {"r": self.totals["r"] + self.last_reward, "l": self.totals["l"] + 1}
        self._note_mover(observation)
        return observation, reward, terminated, truncated, info

    def _note_mover(self, observation: Any) -> None:
        if self._side_key is not None:
            self._mover = int(np.ravel(observation[self._side_key])[0])

    def state_dict(self) -> dict[str, Any]:
        return {"totals": self.totals, "mover": self._mover}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.totals, self._mover = state.get("totals"), state.get("mover", 0)


class TaskScore(gym.Wrapper):
    """`wrap(task)`, with `TASK_EPISODE` in its infos. A reset that leaves the task running reports `GOES_ON`."""

    expert_fault = ""  # why the task's expert cannot play through the wrappers, if it cannot

    def __init__(self, task: gym.Env, wrap: Callable[[gym.Env], gym.Env]) -> None:
        self._keeper, self._wrap = Scorekeeper(task), wrap
        super().__init__(wrap(self._keeper))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        n_resets = self._keeper.n_resets
        observation, info = self.env.reset(seed=seed, options=options)
        if self._keeper.n_resets > n_resets:
            return observation, info
        if seed is None:
            return observation, info | {GOES_ON: True}
        self.env = self._wrap(self._keeper)  # a seed names a whole episode, and new wrappers have none in progress
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        totals = {} if self._keeper.totals is None else {TASK_EPISODE: self._keeper.totals}
        return observation, reward, terminated, truncated, info | totals | {TASK_REWARD: self._keeper.last_reward}

    def state_dict(self) -> dict[str, Any]:
        """Its `Scorekeeper` has the state."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class TaskMonitor(VecMonitor):
    """SB3's `VecMonitor`, whose "episode" is the task's own where a `TaskScore` reports it."""

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = super().step_wait()
        for info in (infos[env] for env in np.flatnonzero(dones).tolist()):
            if info.get(GOES_ON):
                del info["episode"]
            else:
                info["episode"] |= info.get(TASK_EPISODE, {})
        return observations, rewards, dones, infos


def success_of(last_info: dict[str, Any]) -> bool | None:
    """What the task says of its episode, or None. Once a task has said it of any, silence counts as failure."""
    success = last_info.get("measures", {}).get("success", last_info.get("is_success"))
    return None if success is None else bool(success)
