"""The terms of the loss. Inputs are (batch,) unless stated; every result is a scalar."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch as th
from torch.distributions import Beta, kl_divergence


def clipped_policy_loss(log_ratio: th.Tensor, advantages: th.Tensor, *, clip: float) -> th.Tensor:
    """Schulman et al. 2017, equation 7."""
    ratio = log_ratio.exp()
    return -th.min(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages).mean()


def value_loss(values: th.Tensor, old_values: th.Tensor, returns: th.Tensor, *, clip: float | None) -> th.Tensor:
    """The mean squared error. As in SB3, a value that has moved by `clip` gets no more gradient."""
    if clip is not None:
        values = old_values + (values - old_values).clamp(-clip, clip)
    return (values - returns).square().mean()


def exploration_loss(alpha: th.Tensor, beta: th.Tensor, priors: th.Tensor) -> th.Tensor:
    """Roach's KL(policy || prior), averaged over all samples and action dimensions, also those with no prior.

    `alpha` and `beta` are (batch, n_actions); `priors` is (batch, n_actions, 2), NaN where there is no prior.
    """
    has_prior = ~priors[..., 0].isnan()
    policy = Beta(alpha[has_prior], beta[has_prior], validate_args=False)
    prior = Beta(priors[has_prior][:, 0], priors[has_prior][:, 1], validate_args=False)
    return kl_divergence(policy, prior).sum() / has_prior.numel()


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
