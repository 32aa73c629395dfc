"""SB3's VecNormalize, for an off-policy algorithm on `Discrete` observations."""

import numpy as np
from stable_baselines3.common.vec_env import VecNormalize


class VecNormalizeScalars(VecNormalize):
    """Gives the raw observations as (n_envs, 1), since SB3 takes a row of them when it stores an episode's end."""

    def get_original_obs(self) -> np.ndarray:
        return np.reshape(super().get_original_obs(), (self.num_envs, 1))  # type: ignore[arg-type]
