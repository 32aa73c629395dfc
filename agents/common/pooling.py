"""Max pooling over a set, with a faster backward pass than torch's."""

from typing import Any

import torch as th


class _SetMax(th.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: th.Tensor) -> th.Tensor:
        largest = features.amax(dim=1)
        ctx.save_for_backward(features, largest)
        return largest

    @staticmethod
    def backward(ctx: Any, gradient: th.Tensor) -> th.Tensor:
        features, largest = (saved.detach() for saved in ctx.saved_tensors)
        # The mask is written as floats, because torch's kernels for bool tensors are slow on a CPU.
        return th.eq(features, largest[:, None], out=th.empty_like(features)).mul_(gradient[:, None])


def set_max(features: th.Tensor) -> th.Tensor:
    """`amax` from (batch, members, features) to (batch, features).

    Members that tie each get the whole gradient, where `amax` would count them and share it out.
    """
    return _SetMax.apply(features) if features.requires_grad and not th.jit.is_tracing() else features.amax(dim=1)
