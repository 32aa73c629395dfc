"""A vector environment in Gymnasium's SameStep mode, as an SB3 `VecEnv`."""

from typing import Any

import numpy as np
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from .whole_batch import WholeBatchVecEnv


class VectorVecEnv(WholeBatchVecEnv):
    """When an episode ends, the vector's info must have "final_obs" and "final_info", one row per environment.

    For videos, the vector needs a method `draw(observation)` that returns an image.
    """

    def __init__(self, vector: Any) -> None:
        spaces = vector.single_observation_space, vector.single_action_space
        super().__init__(vector, vector.num_envs, *spaces, vector.metadata["render_fps"])

    def reset(self) -> VecEnvObs:
        options = self._options[0]
        if not all(data_equivalence(own, options) for own in self._options):
            raise ValueError("The environments of a vector share their options. Give set_options one dict for all.")
        keywords = {"options": options} if options else {}
        # The other seeds count up from the first, in both libraries.
        observations, info = self.simulator.reset(seed=self._seeds[0], **keywords)
        self.reset_infos = [_info_of(env, info) for env in range(self.num_envs)]
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.simulator.step(self._actions)
        dones, infos = terminated | truncated, [dict[str, Any]() for _ in range(self.num_envs)]
        for env in np.flatnonzero(dones).tolist():
            infos[env] = info["final_info"][env] | {
                "terminal_observation": info["final_obs"][env].copy(),
                "TimeLimit.truncated": not terminated[env],
            }
            if self.draws_terminal_frame:
                infos[env]["terminal_frame"] = self.simulator.draw(info["final_obs"][env])
            self.reset_infos[env] = _info_of(env, info)
        return observations, rewards.astype(np.float32), dones, infos


def _info_of(env: int, info: dict[str, Any]) -> dict[str, Any]:
    """One environment's info. A vector's info has a row per environment, and "_key" flags those that have "key"."""
    return {
        key: _info_of(env, rows) if isinstance(rows, dict) else rows[env]
        for key, rows in info.items()
        if not key.startswith(("_", "final_")) and (f"_{key}" not in info or info[f"_{key}"][env])
    }
