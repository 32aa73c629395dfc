"""Gradient steps, and the logging of their losses."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.logger import Logger

ADAMS = (th.optim.Adam, th.optim.AdamW)
# For fewer weights than this, it is faster to copy the gradients into one tensor than to take each one's norm.
MAX_JOINED = 50_000
# Under Adam's usual decay, such a momentum stays above the subnormal 1e-38 for so many steps.
VANISHING, SWEEP_STEPS = 1e-30, 64


def optimizer_step(optimizer: th.optim.Optimizer, loss: th.Tensor, max_norm: float | None = None) -> None:
    """Backpropagate and step. The gradient norm is clipped over the optimiser's own parameters only."""
    parameters = [each for group in optimizer.param_groups for each in group["params"] if each.requires_grad]
    for parameter in parameters:
        parameter.grad = None
    loss.backward()
    if max_norm is None:
        optimizer.step()
    elif type(optimizer) is th.optim.Adam and all(group["fused"] for group in optimizer.param_groups):
        _clipped_fused_step(optimizer, [each.grad for each in parameters if each.grad is not None], max_norm)
    else:
        th.nn.utils.clip_grad_norm_(parameters, max_norm)
        optimizer.step()
    _zero_vanishing_momentum(optimizer)


def _zero_vanishing_momentum(optimizer: th.optim.Optimizer) -> None:
    """Keep Adam's momentum from becoming subnormal, which makes an Intel processor's step many times slower.

    The momentum of a dead ReLU's weights decays until rounding holds it just above zero. The optimiser's own count of
    steps says when to look, so a resumed run does so at the same steps.
    """
    first = optimizer.state.get(optimizer.param_groups[0]["params"][0]) if type(optimizer) in ADAMS else None
    if first and first["exp_avg"].is_cpu and first["step"].item() % SWEEP_STEPS == 0:
        for momentum in (state["exp_avg"] for state in optimizer.state.values() if state):
            momentum.masked_fill_(momentum.abs() < VANISHING, 0)


def _clipped_fused_step(optimizer: Any, gradients: list[th.Tensor], max_norm: float) -> None:
    """The fused kernel divides the gradients by `grad_scale`, as for torch's `GradScaler`. That saves a pass."""
    if gradients[0].is_cpu and sum(gradient.numel() for gradient in gradients) <= MAX_JOINED:
        norm = th.linalg.vector_norm(th.cat([gradient.ravel() for gradient in gradients]))
    else:
        norm = th.nn.utils.get_total_norm(gradients)
    optimizer.grad_scale = ((norm + 1e-6) / max_norm).clamp(min=1.0).float()  # as in `clip_grad_norm_`
    try:
        optimizer.step()
    finally:
        del optimizer.grad_scale


def fuse_adam(optimizer: th.optim.Optimizer) -> None:
    """Switch a new Adam to its fused kernel, unless the user has chosen an implementation."""
    for group in optimizer.param_groups if type(optimizer) is th.optim.Adam else ():
        is_supported = all(each.is_floating_point() and each.device.type in ("cpu", "cuda") for each in group["params"])
        if is_supported and group["fused"] is None and group["foreach"] is None and not group["differentiable"]:
            group["fused"] = True


def require_finite(terms: dict[str, th.Tensor]) -> dict[str, float]:
    """Return scalar loss terms as floats. Raise an error that names any that is NaN or infinite."""
    values = dict(zip(terms, th.stack([term.detach() for term in terms.values()]).tolist()))
    if broken := [f"{name} is {value}" for name, value in values.items() if not math.isfinite(value)]:
        raise FloatingPointError(f"The loss is not finite: {', '.join(broken)}.")
    return values


class LossMeter:
    """Averages loss terms over the minibatches of an update, and raises on a NaN before it reaches the weights."""

    def __init__(self) -> None:
        self._history: dict[str, list[float]] = defaultdict(list)

    def add(self, terms: dict[str, th.Tensor]) -> dict[str, float]:
        values = require_finite(terms)
        for name, value in values.items():
            self._history[name].append(value)
        return values

    def record(self, logger: Logger, section: str) -> None:
        for name, values in self._history.items():
            logger.record(f"{section}/{name}", float(np.mean(values)))
