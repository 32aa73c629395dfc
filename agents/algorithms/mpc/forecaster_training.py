"""Supervised training of a forecaster on the planner's own rollouts."""

from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.callbacks import BaseCallback

from ...common.batches import shuffled_rows
from ...common.spaces import as_parts, from_parts
from ...common.updates import LossMeter, optimizer_step, require_finite


class ForecasterDataset(BaseCallback):
    """Collects a rollout's observations, each with the environment's `labels()` for the same step."""

    model: Any

    def __init__(self) -> None:
        super().__init__()
        self.is_collecting = False
        self.observations: list[dict[str, np.ndarray]] = []
        self.labels: list[np.ndarray] = []

    def _on_step(self) -> bool:
        if self.is_collecting:
            self.observations.append(as_parts(self.locals["new_obs"]))
            labels = self.training_env.env_method("labels")
            if labels[0] is None:
                raise ValueError("The environment's labels() gave None, so a forecaster has nothing to learn from.")
            self.labels.append(np.stack(labels))
        return True

    def fit(self, optimizer: th.optim.Optimizer, batch_size: int, n_epochs: int) -> None:
        """Train on the collected steps and discard them. Only the first epoch is logged, since its data is unseen."""
        forecaster, device = self.model.policy.forecaster.train(), self.model.device
        # Lists of views, since one array of a rollout's frames would take long to allocate.
        parts = {key: [row for step in self.observations for row in step[key]] for key in self.observations[0]}
        labels, meter = th.as_tensor(np.concatenate(self.labels)), LossMeter()
        self.observations, self.labels = [], []
        for epoch in range(n_epochs):
            for rows in shuffled_rows(len(labels), batch_size):
                batch = from_parts({key: _gather(values, rows).to(device) for key, values in parts.items()})
                terms = forecaster.losses(batch, labels[rows].to(device))
                (require_finite if epoch else meter.add)(terms)
                optimizer_step(optimizer, terms["loss"], max_norm=1.0)
        optimizer.zero_grad()  # or PPO would include these gradients in the norm that it clips
        forecaster.eval()
        meter.record(self.logger, "forecaster")


def _gather(values: list[np.ndarray], rows: th.Tensor) -> th.Tensor:
    return th.as_tensor(np.stack([values[row] for row in rows.tolist()]))
