"""The discriminator's losses and its reward. Scores are (batch,), and higher for the expert."""

import torch as th
from torch.nn.functional import softplus

from ...networks import Parts
from .discriminator import Discriminator

MAX_REWARD = 10.0
DRIFT_WEIGHT = 0.1
MAX_REPLAY_SCORE = 4.0  # odds of 55 to 1


def wasserstein_loss(expert_scores: th.Tensor, policy_scores: th.Tensor) -> th.Tensor:
    """hGAIL's loss, with tanh, plus a term that keeps the expert's and the policy's scores centred on zero.

    Without that term, the gradient penalty can push both into the same flat end of tanh, where learning stops.
    """
    drift = (policy_scores.mean() + expert_scores.mean()).square()
    return policy_scores.tanh().mean() - expert_scores.tanh().mean() + DRIFT_WEIGHT * drift


def logistic_loss(expert_scores: th.Tensor, policy_scores: th.Tensor) -> th.Tensor:
    """Ho and Ermon 2016: cross-entropy, with scores as logits."""
    return softplus(-expert_scores).mean() + softplus(policy_scores).mean()


def gradient_penalty(discriminator: Discriminator, expert: Parts, policy: Parts) -> th.Tensor:
    """Gulrajani et al. 2017: (|gradient| - 1)^2 at a random point between each pair of samples.

    The norm spans every pixel and number, action included, in the units that the network sees. The samples come from
    `Discriminator.inputs`, which is linear in the images, so interpolating the samples interpolates the images.
    """
    first = next(iter(expert.values()))
    weights = th.rand(len(first), device=first.device)
    with th.no_grad():  # among ReLUs, a small move of the point does not change the gradient
        mixed = {
            key: policy[key].lerp(values, weights.view(-1, *[1] * (values.dim() - 1))).requires_grad_()
            for key, values in expert.items()
        }
    gradients = th.autograd.grad(discriminator(mixed).sum(), list(mixed.values()), create_graph=True)
    squares = discriminator.squared_norms(dict(zip(mixed, gradients)))
    return ((squares.clamp(min=0) + 1e-12).sqrt() - 1).square().mean()


def replay_reward(scores: th.Tensor) -> th.Tensor:
    """log D - log(1 - D), as in Kostrikov et al. 2019, clipped and scaled to [0, 2].

    A replay buffer is mostly steps that are clearly not the expert's, among which -log(1 - D) would be flat.
    """
    return 1 + (scores / MAX_REPLAY_SCORE).clamp(-1, 1)


def imitation_reward(scores: th.Tensor) -> th.Tensor:
    """-log(1 - D), capped: the reward on policy. The absorbing state gets it too, or it would pay for survival."""
    return softplus(scores).clamp(max=MAX_REWARD)
