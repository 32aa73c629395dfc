"""Applying SB3's VecEnv wrappers to a single Gymnasium environment, so that they can be used like its wrappers."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from ..two_player.seated import take


class _NoAutoReset(DummyVecEnv):
    """A DummyVecEnv of one environment that leaves resetting to its caller."""

    def step_wait(self) -> VecEnvStepReturn:
        observation, reward, terminated, truncated, info = self.envs[0].step(self.actions[0])
        self._save_obs(0, observation)
        info = info | {"TimeLimit.truncated": truncated and not terminated}
        if terminated or truncated:
            info["terminal_observation"] = take(self._obs_from_buf(), 0)
        return self._obs_from_buf(), np.array([reward], np.float32), np.array([terminated or truncated]), [info]


class VecWrapped(gym.Wrapper):
    """A Gymnasium wrapper that steps `env` through `wrap(venv)`, where `venv` is `env` as a VecEnv of one."""

    def __init__(self, env: gym.Env, wrap: Callable[[VecEnv], VecEnv]) -> None:
        super().__init__(env)
        self._inner = _NoAutoReset([lambda: env])
        self._venv = wrap(self._inner)
        self.observation_space, self.action_space = self._venv.observation_space, self._venv.action_space

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        if seed is not None:
            self._inner.seed(seed)
        self._inner.set_options(options)
        return take(self._venv.reset(), 0), self._inner.reset_infos[0]

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        observations, (reward,), (done,), (info,) = self._venv.step(np.asarray(action)[None])
        truncated = bool(info.pop("TimeLimit.truncated", False))
        observation = info.pop("terminal_observation", take(observations, 0))
        return observation, float(reward), bool(done) and not truncated, truncated, info
