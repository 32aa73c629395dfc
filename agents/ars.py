"""sb3-contrib's ARS, made to pause between updates like the other algorithms."""

from typing import Any

import sb3_contrib
import torch as th
from stable_baselines3.common.callbacks import BaseCallback


class ARS(sb3_contrib.ARS):
    weights: Any

    def _do_one_update(self, callback: BaseCallback, async_eval: Any) -> None:
        callback.on_rollout_start()  # its own call comes after it has drawn the update's noise: too late to save
        # Its copy of the weights would undo any that were loaded into the policy.
        self.weights = th.nn.utils.parameters_to_vector(self.policy.parameters()).detach()
        super()._do_one_update(callback, async_eval)
