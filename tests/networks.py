"""Networks as users write them."""

import torch as th
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn
from torch.utils.checkpoint import checkpoint


class Thrifty(BaseFeaturesExtractor):
    """For `Cue`'s image. Its weights are not in C order, and it computes a layer again in the backward pass."""

    def __init__(self, observation_space):
        super().__init__(observation_space, 4 * 3 * 3)
        self.first = nn.Conv2d(1, 3, 4, 4)
        self.second = nn.Conv2d(3, 4, 3, 3).to(memory_format=th.channels_last)

    def forward(self, images):
        return checkpoint(self.second, self.first(images), use_reentrant=True).flatten(1)
