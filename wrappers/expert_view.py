"""One world that is observed twice: by a learner, and by a trained policy that teaches it from other observations."""

from collections.abc import Callable, Collection
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class ViewError(ValueError):
    """The expert's observations cannot be made. The message gives the cause and the cure."""


class ExpertView(gym.Wrapper):
    """Offers `expert_observation()`, which is never part of what `reset` and `step` return.

    It has no `state_dict`, since the expert's wrappers may have state. `EpisodeReplay` restores it and them.

    :param wrap: puts the expert's own wrappers around an environment. They must leave actions and steps alone.
    :param expert_only: the parts of the task's Dict observation that the learner does not get.
    :param learner_only: the parts that the expert does not get.
    :param make_twin: makes the task with the expert's settings, if one instance cannot give both observations. The
        twin gets the same seeds and actions, and must give the same rewards and endings.
    """

    def __init__(
        self,
        env: gym.Env,
        wrap: Callable[[gym.Env], gym.Env],
        expert_only: Collection[str] = (),
        learner_only: Collection[str] = (),
        make_twin: Callable[[], gym.Env] | None = None,
    ) -> None:
        super().__init__(env)
        self._expert_only, self._twin = expert_only, make_twin() if make_twin else None
        self.observation_space = _without(env.observation_space, expert_only)
        self._echo = _Echo(self._twin or env, learner_only)
        self._view = wrap(self._echo)
        self.expert_observation_space = self._view.observation_space
        self._observation: Any = None

    def expert_observation(self) -> Any:
        return self._observation

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        if self._twin is not None and seed is None:  # a replay restores only this environment's RNG, not the twin's
            seed = int(self.np_random.integers(2**31))
        observation, info = result = self.env.reset(seed=seed, options=options)
        self._echo.result = result if self._twin is None else self._twin.reset(seed=seed, options=options)
        self._observation, _ = self._view.reset(seed=seed, options=options)
        return _without(observation, self._expert_only), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        result: Any = self.env.step(action)
        observation, reward, terminated, truncated, info = result
        self._echo.result = result if self._twin is None else self._twin.step(action)
        if self._twin is not None and not all(map(np.array_equal, result[1:4], self._echo.result[1:4])):
            raise ViewError(
                "With the expert's env.* keys, the same seed and actions give another episode. Give this run the "
                "expert's keys, and change what the learner sees with algo.env_wrapper."
            )
        self._observation = self._view.step(action)[0]
        return _without(observation, self._expert_only), reward, terminated, truncated, info

    def close(self) -> None:
        if self._twin is not None:
            self._twin.close()
        super().close()


class _Echo(gym.Wrapper):
    """Stands in for the task beneath the expert's wrappers, and repeats the `result` that the task has just given."""

    def __init__(self, env: gym.Env, hidden: Collection[str]) -> None:
        super().__init__(env)
        self.hidden, self.observation_space = hidden, _without(env.observation_space, hidden)
        self.result: Any = None

    def __getattr__(self, name: str) -> Any:
        """The expert's wrappers expect to lie on the task itself."""
        if name.startswith("__") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> Any:
        return self._take()

    def step(self, action: Any) -> Any:
        return self._take()

    def _take(self) -> Any:
        if self.result is None:
            raise ViewError(
                "One of the expert's wrappers steps or resets the task by itself, as a frame skip does. Begin this "
                "run's algo.env_wrapper with the expert's wrappers, up to that one."
            )
        (observation, *rest, info), self.result = self.result, None
        return deepcopy(_without(observation, self.hidden)), *rest, dict(info)  # a wrapper may change them in place


def _without(value: Any, parts: Collection[str]) -> Any:
    """A Dict observation or space, without these parts."""
    if not parts:
        return value
    kept = {key: part for key, part in value.items() if key not in parts}
    return spaces.Dict(kept) if isinstance(value, spaces.Dict) else kept
