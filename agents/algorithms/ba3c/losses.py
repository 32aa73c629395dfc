"""BA3C's loss, its cap on gradients and its schedules, as in tensorpack's A3C-Gym."""

from collections.abc import Iterable, Sequence

import torch as th
from torch import Tensor


def importance_weight(log_prob: Tensor, acting_log_prob: Tensor, *, cap: float) -> Tensor:
    """The correction for an acting policy that is some updates old. Inputs and result are (batch,); no gradient."""
    return (log_prob - acting_log_prob).detach().exp().clamp(max=cap)


def policy_loss(log_prob: Tensor, weights: Tensor, values: Tensor, returns: Tensor) -> Tensor:
    """Inputs are (batch,). The advantage uses the current value estimate, and is not normalised."""
    return -(weights * (returns - values.detach()) * log_prob).mean()


def cap_gradients(parameters: Iterable[Tensor], *, cap: float) -> None:
    """Scale each tensor's gradient down to a norm of `cap` times its number of elements."""
    for gradient in (parameter.grad for parameter in parameters if parameter.grad is not None):
        gradient.mul_((cap * gradient.numel() / th.linalg.vector_norm(gradient)).clamp(max=1.0))


def value_at(step: int, first: float, changes: Iterable[Sequence[float]]) -> float:
    """The value of a piecewise constant schedule, which starts at `first` and has (step, value) `changes`."""
    reached = sorted(tuple(change) for change in changes if change[0] <= step)
    return reached[-1][1] if reached else first
