"""Networks that choose the stage from the indicators of all tests so far: (n_tests, 3), where n_tests may be 0."""

from collections.abc import Sequence

import numpy as np
import torch as th
from torch import nn

from .indicators import NAMES

WINDOW = 2  # tests that the recurrent network reads
N_UNITS = 6
DROPOUT = 0.3


def last_tests(history: np.ndarray, count: int) -> np.ndarray:
    """The last `count` rows of the history, padded with zeros at the front."""
    return np.concatenate([np.zeros((count, len(NAMES))), history])[-count:]


class LinearSwitch:
    """A linear layer whose outputs' signs are the bits of the stage index. Each has three weights, then a bias."""

    def __init__(self, weights: Sequence[float], n_stages: int) -> None:
        n_outputs = (n_stages - 1).bit_length()
        if len(weights) != 4 * n_outputs:
            raise ValueError(f"a linear network for {n_stages} stages has {4 * n_outputs} weights, not {len(weights)}.")
        self.weights, self.last = np.reshape(weights, (n_outputs, 4)), n_stages - 1

    def __call__(self, history: np.ndarray) -> int:
        return self._index(self.weights @ np.append(last_tests(history, 1), 1) > 0)

    def highest(self) -> int:
        """An upper bound on the stage that it can choose, given a duration in [0, 1] and a TD error of at least 0."""
        duration, td_error, complexity, bias = self.weights.T
        return self._index((np.maximum(duration, 0) + bias > 0) | (td_error > 0) | (complexity != 0))

    def _index(self, bits: np.ndarray) -> int:
        return min(int(bits @ 2 ** np.arange(len(bits))), self.last)


class RecurrentSwitch(nn.Module):
    """A GRU over the standardised indicators of the last two tests. Its largest output is the stage."""

    mean: th.Tensor
    deviation: th.Tensor

    def __init__(self, n_stages: int) -> None:
        super().__init__()
        self.gru, self.head = nn.GRU(len(NAMES), N_UNITS, batch_first=True), nn.Linear(N_UNITS, n_stages)
        self.register_buffer("mean", th.zeros(len(NAMES)))
        self.register_buffer("deviation", th.ones(len(NAMES)))
        self.eval()

    @classmethod
    def of(cls, weights: Sequence[float], n_stages: int) -> "RecurrentSwitch":
        with th.random.fork_rng(devices=[]):
            switch = cls(n_stages)
        if len(weights) != len(switch.weights()):
            raise ValueError(
                f"a recurrent network for {n_stages} stages has {len(switch.weights())} weights, not {len(weights)}."
            )
        parts = list(switch.state_dict().values())
        for part, values in zip(parts, th.tensor(weights).split([part.numel() for part in parts])):
            part.copy_(values.view_as(part))
        return switch

    def weights(self) -> list[float]:
        """The flat list that `of` takes, including the mean and deviation for standardising."""
        return th.cat([part.flatten() for part in self.state_dict().values()]).tolist()

    def logits(self, windows: th.Tensor) -> th.Tensor:
        """Map (batch, WINDOW, 3) indicators to (batch, n_stages) logits."""
        hidden = self.gru((windows - self.mean) / self.deviation)[0][:, -1].tanh()
        return self.head(nn.functional.dropout(hidden, DROPOUT, self.training))

    @th.no_grad()
    def forward(self, history: np.ndarray) -> int:
        return int(self.logits(th.tensor(last_tests(history, WINDOW), dtype=th.float32)[None]).argmax())
