"""The GAN's losses and its IoU metric. Birdviews are (batch, channels, size, size)."""

import torch as th

from ....envs.driving.observation.birdview import channel_names, thresholds


def critic_loss(true_scores: th.Tensor, generated_scores: th.Tensor) -> th.Tensor:
    """Least squares (Mao et al. 2017)."""
    return ((true_scores - 1).square().mean() + generated_scores.square().mean()) / 2


def adversarial_loss(generated_scores: th.Tensor) -> th.Tensor:
    return (generated_scores - 1).square().mean()


def l1_loss(output: th.Tensor, target: th.Tensor) -> th.Tensor:
    """The L1 loss of the output clamped to [-1, 1], with a straight-through gradient.

    With tanh in place of the clamp, a sparse channel such as the route soon saturates, and is never drawn again.
    """
    errors = output.clamp(-1, 1).detach() - target
    return (errors.abs() + errors.sign() * (output - output.detach())).mean()


def overlap_counts(generated: th.Tensor, true: th.Tensor) -> dict[str, th.Tensor]:
    """For each named channel, (batch, 2): the intersection and the union, in pixels. Inputs are uint8."""
    limits = th.tensor(thresholds(true.shape[1]), dtype=th.uint8, device=true.device)[:, None, None]
    predicted, actual = generated > limits, true > limits
    counts = th.stack([(predicted & actual).sum(dim=(2, 3)), (predicted | actual).sum(dim=(2, 3))], dim=2)
    return {f"{name}_iou": counts[:, channel] for name, channel in channel_names(true.shape[1]).items()}
