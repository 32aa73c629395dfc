"""Finding where a NaN came from, before it can reach a checkpoint."""

import math
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from ..agents.spaces import as_parts


class FiniteSteps(BaseCallback):
    def _on_step(self) -> bool:
        observations = as_parts(self.locals.get("new_obs"))
        given = {"reward": self.locals.get("rewards")} | {
            f"observation {key}".strip(): v for key, v in observations.items()
        }
        for name, values in given.items():
            if isinstance(values, np.ndarray) and values.dtype.kind == "f" and not np.isfinite(values).all():
                raise FloatingPointError(f"The environment's {name} is NaN or infinite, which would make the loss NaN.")
        return True


def require_finite_losses(model: Any) -> None:
    for name, value in model.logger.name_to_value.items():
        if "loss" in name and not math.isfinite(value):
            raise FloatingPointError(f"The loss is not finite: {name} is {value}.")


def require_finite_weights(model: Any) -> None:
    for name, weights in model.policy.named_parameters():
        if not weights.isfinite().all():
            raise FloatingPointError(f"The weights {name} are NaN or infinite.")
