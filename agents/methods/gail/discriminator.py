"""The network that tells the expert's steps from the policy's."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from torch import nn

from ...common.spaces import as_parts, members
from ...networks import SMALL_CONVOLUTIONS, Convolutions, FusionExtractor, Parts, mlp

ACTION = "/action"


class Discriminator(nn.Module):
    """Scores pairs of observation and action, higher for the expert's. `forward` takes what `inputs` returns.

    :param observations: the parts of a Dict observation that it sees; by default all.
    :param policy_extractor: the class of the policy's features extractor. See `FusionExtractor.own_keys`.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        convolutions: Convolutions = SMALL_CONVOLUTIONS,
        vector_widths: Sequence[int] = (64,),
        fusion_widths: Sequence[int] = (64,),
        head_widths: Sequence[int] = (),
        observations: Sequence[str] | None = None,
        policy_extractor: Any = None,
    ) -> None:
        super().__init__()
        parts = members(observation_space)
        if unknown := [key for key in observations or () if key not in parts]:
            raise ValueError(f"There is no observation {unknown[0]!r}. Choose from {', '.join(parts) or 'none'}.")
        self.spaces = {key: parts[key] for key in parts if not observations or key in observations} | {
            ACTION: action_space
        }
        shares_class = any(key in self.spaces for key in getattr(policy_extractor, "own_keys", ()))
        encoder_class = policy_extractor if shares_class else FusionExtractor
        self.encoder: FusionExtractor = encoder_class(
            spaces.Dict(OrderedDict(self.spaces)), convolutions, vector_widths, fusion_widths
        )
        self.head = mlp(self.encoder.features_dim, head_widths)
        self.head.append(nn.Linear((self.encoder.features_dim, *head_widths)[-1], 1))

    def inputs(self, observations: Any, actions: th.Tensor) -> Parts:
        """Scale images to [0, 1] and apply their first convolution, one-hot encode choices, and clip actions."""
        space = self.spaces[ACTION]
        if isinstance(space, spaces.Box):
            low, high = (th.as_tensor(np.ravel(bound), device=actions.device) for bound in (space.low, space.high))
            actions = actions.reshape(len(actions), -1).clamp(low, high)
        return self.encoder.begin(self.encoder.prepared(as_parts(observations) | {ACTION: actions}))

    def forward(self, inputs: Parts) -> th.Tensor:
        return self.head(self.encoder.finish(inputs)).squeeze(1)

    def squared_norms(self, gradients: Parts) -> th.Tensor:
        """Return each sample's squared gradient norm with respect to its raw pixels and numbers.

        `gradients` are with respect to what `inputs` returns.
        """
        first_layers = {key: layers[0] for key, layers in self.encoder.stacks().items()}
        return th.stack([_squared_norms(values, first_layers.get(key)) for key, values in gradients.items()]).sum(dim=0)


def _squared_norms(gradient: th.Tensor, layer: nn.Module | None) -> th.Tensor:
    if isinstance(layer, nn.Conv2d):
        if layer.stride[0] >= layer.kernel_size[0]:  # no pixel is in two patches, so |W'g|^2 = g'(WW')g for each
            filters, by_patch = layer.weight.flatten(1), gradient.flatten(2).mT
            return (by_patch @ (filters @ filters.T) * by_patch).sum(dim=(1, 2))
        gradient = nn.functional.conv_transpose2d(gradient, layer.weight, stride=layer.stride)
    return gradient.flatten(1).square().sum(dim=1)
