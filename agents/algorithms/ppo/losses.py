"""The terms of the loss. Inputs are (batch,) unless stated; every result is a scalar."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch as th
from torch.nn.functional import mse_loss

from ...common.beta import BetaDistribution


def clipped_policy_loss(log_ratio: th.Tensor, advantages: th.Tensor, *, clip: float) -> th.Tensor:
    """Schulman et al. 2017, equation 7."""
    ratio = log_ratio.exp()
    gains, clipped = ratio * advantages, ratio.detach().clamp(1 - clip, 1 + clip) * advantages
    return -th.where(clipped < gains, clipped, gains).mean()  # `min`, whose backward pass takes several times as long


def value_loss(values: th.Tensor, old_values: th.Tensor, returns: th.Tensor, *, clip: float | None) -> th.Tensor:
    """The mean squared error. As in SB3, a value that has moved by `clip` gets no more gradient."""
    if clip is not None:
        values = old_values + (values - old_values).clamp(-clip, clip)
    return mse_loss(values, returns)


def exploration_loss(policy: BetaDistribution, priors: th.Tensor) -> th.Tensor:
    """Roach's KL(policy || prior), averaged over all samples and action dimensions, also those with no prior.

    `priors` is (batch, n_actions, 2), NaN where there is no prior.
    """
    return policy.divergence(priors.nan_to_num(1.0)).masked_fill(priors[..., 0].isnan().T, 0.0).mean()


def spread_priors(
    endings: Iterable[tuple[int, int, Any]], episode_starts: np.ndarray, *, n_actions: int, n_steps: int
) -> np.ndarray:
    """Copy each episode's prior to its last `n_steps` steps.

    An ending is (step, env, prior). `episode_starts` is (steps, envs), and the result (steps, envs, n_actions, 2).
    """
    priors = np.full((*episode_starts.shape, n_actions, 2), np.nan, np.float32)
    for step, env, prior in endings:
        first = max(step + 1 - n_steps, np.flatnonzero(episode_starts[: step + 1, env]).max(initial=0))
        priors[first : step + 1, env] = prior
    return priors
