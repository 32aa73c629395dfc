"""Detecting failed training: a NaN before it can reach a checkpoint, or a run that made no update."""

import logging
import zlib
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from ....agents.common.internals import n_updates, start_step
from ....agents.common.spaces import as_parts
from .timetable import BetweenUpdates

log = logging.getLogger(__name__)


class FiniteSteps(BaseCallback):
    def _on_step(self) -> bool:
        parts = {f"observation {key}".strip(): part for key, part in as_parts(self.locals.get("new_obs")).items()}
        for name, values in {"reward": self.locals.get("rewards"), **parts}.items():
            if isinstance(values, np.ndarray) and values.dtype.kind == "f" and not np.isfinite(values).all():
                raise FloatingPointError(f"The environment's {name} is NaN or infinite, which would make the loss NaN.")
        return True


class UpdateChecks(BetweenUpdates):
    """Refuses to validate or save a model that has diverged, and warns if a run ends with no update."""

    _first_weights: list[int] | None = None

    def _between_updates(self) -> None:
        model = self.model
        for name, value in model.logger.name_to_value.items():
            if name.startswith("train/") and "loss" in name and not np.isfinite(value).all():
                raise FloatingPointError(f"The loss is not finite: {name} is {value}.")
        for name, weights in model.policy.named_parameters() if self.due.save else ():
            if not weights.isfinite().all():
                raise FloatingPointError(f"The weights {name} are NaN or infinite.")

    def _on_rollout_start(self) -> None:
        super()._on_rollout_start()
        if self._first_weights is None:
            self._first_weights = _weights_checksum(self.model)

    def _on_training_end(self) -> None:
        super()._on_training_end()
        model = self.model
        counted_no_update = model.num_timesteps > start_step(model) and not n_updates(model)
        if counted_no_update and _weights_checksum(model) == self._first_weights:  # not every algorithm counts them
            _warn_of_no_update(model)


def _weights_checksum(model: Any) -> list[int]:
    return [zlib.crc32(weights.detach().cpu().numpy().tobytes()) for weights in model.policy.parameters()]


def _warn_of_no_update(model: Any) -> None:
    if (warm_up := getattr(model, "learning_starts", 0)) >= model.num_timesteps:
        cure = f"Updates begin after algo.learning_starts ({warm_up:,}). Resume with more --steps, or start with less."
    else:
        cure = "Resume with more --steps."
    log.warning(f"Nothing was learned: the run made no update in its {model.num_timesteps:,} steps. {cure}")
