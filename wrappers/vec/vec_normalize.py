"""SB3's VecNormalize, for an off-policy algorithm on `Discrete` observations."""

import numpy as np
from stable_baselines3.common.vec_env import VecNormalize


class VecNormalizeScalars(VecNormalize):
    """Returns raw observations as (n_envs, 1), because SB3 assigns to a row of them when an episode ends."""

    def get_original_obs(self) -> np.ndarray:
        return np.reshape(super().get_original_obs(), (self.num_envs, 1))  # type: ignore[arg-type]
