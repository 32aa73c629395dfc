"""The network that tells the expert's steps from the policy's."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, preprocess_obs
from torch import nn

from ..networks import SMALL_CONVOLUTIONS, Convolutions, FusionExtractor, perceptron
from ..spaces import as_parts, members
from .losses import Inputs

ACTION = "/action"


class Discriminator(nn.Module):
    """Scores pairs of observation and action. Give `forward` what `inputs` returns.

    :param observations: the parts of a Dict observation that it sees; by default all.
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
    ) -> None:
        super().__init__()
        parts = members(observation_space)
        if unknown := [key for key in observations or () if key not in parts]:
            raise ValueError(f"There is no observation {unknown[0]!r}. Choose from {', '.join(parts) or 'none'}.")
        self.spaces = {key: parts[key] for key in parts if not observations or key in observations} | {
            ACTION: action_space
        }
        self.encoder = FusionExtractor(
            spaces.Dict(OrderedDict(self.spaces)), convolutions, vector_widths, fusion_widths
        )
        self.head = perceptron(self.encoder.features_dim, head_widths)
        self.head.append(nn.Linear((self.encoder.features_dim, *head_widths)[-1], 1))

    def inputs(self, observations: Any, actions: th.Tensor) -> Inputs:
        """Floats: images in [0, 1], choices one-hot, and actions clipped as the environment got them."""
        space = self.spaces[ACTION]
        if isinstance(space, spaces.Box):
            low, high = (th.as_tensor(np.ravel(bound), device=actions.device) for bound in (space.low, space.high))
            actions = actions.reshape(len(actions), -1).clamp(low, high)
        inputs = {}
        parts = as_parts(observations) | {ACTION: actions}
        for key, values in ((key, parts[key]) for key in self.spaces):
            floats = preprocess_obs(values, self.spaces[key])
            assert isinstance(floats, th.Tensor)
            inputs[key] = floats if is_image_space(self.spaces[key]) else floats.reshape(len(values), -1)
        return inputs

    def forward(self, inputs: Inputs) -> th.Tensor:
        return self.head(self.encoder(inputs)).squeeze(1)
