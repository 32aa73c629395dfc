"""A vector environment in Gymnasium's SameStep mode, as an SB3 `VecEnv`."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from .whole_batch import WholeBatchVecEnv


class VectorVecEnv(WholeBatchVecEnv):
    """On a step that ends an episode, its info has "final_obs" and "final_info", with a row for each environment."""

    def __init__(self, vector: Any) -> None:
        spaces = vector.single_observation_space, vector.single_action_space
        super().__init__(vector, vector.num_envs, *spaces, vector.metadata["render_fps"])

    def reset(self) -> VecEnvObs:
        observations, _ = self.simulator.reset(seed=self._seeds[0])  # the others count up from it, in both libraries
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
        return observations, rewards.astype(np.float32), dones, infos
