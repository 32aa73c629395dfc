"""VecNormalize's reward scaling over all ranks, with one all-reduce for each rollout."""

import numpy as np
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecNormalize

from ....agents.common import ranks


class DeferredRewardScaling:
    """Scales a rollout's rewards by the statistics from its start, and corrects the advantages at its end.

    An all-reduce at every step would make each rank wait for the slowest one at every step.
    """

    def __init__(self, normaliser: VecNormalize) -> None:
        self._normaliser = normaliser
        self._rewards: list[tuple[np.ndarray, np.ndarray]] = []  # raw, and scaled as in the buffer
        returns = self._returns = list[np.ndarray]()

        class Deferred(RunningMeanStd):  # a subclass, since a checkpoint saves all of the instance's attributes
            def update(self, arr: np.ndarray) -> None:
                returns.append(arr.copy())

        normaliser.ret_rms.__class__ = Deferred

    def record_step(self) -> None:
        if self._normaliser.training:
            raw = self._normaliser.get_original_reward()
            self._rewards.append((raw, self._normaliser.normalize_reward(raw)))

    def correct_rollout(self, buffer: RolloutBuffer) -> None:
        if not self._rewards:
            return
        means, variances, count = ranks.moments(np.stack(self._returns, axis=1))
        corrections = []
        for mean, variance, (raw, scaled) in zip(means, variances, self._rewards):
            self._normaliser.ret_rms.update_from_moments(mean, variance, count)
            corrections.append(self._normaliser.normalize_reward(raw) - scaled)
        self._rewards.clear()
        self._returns.clear()

        carried = np.zeros(buffer.n_envs)
        for step, correction in reversed(list(enumerate(corrections))):  # advantages are linear in the rewards
            carried += correction
            buffer.advantages[step] += carried
            buffer.returns[step] += carried
            carried *= buffer.gamma * buffer.gae_lambda * (1 - buffer.episode_starts[step])
