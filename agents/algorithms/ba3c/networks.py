"""BA3C's published network."""

import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

CONVOLUTIONS = ((32, 5), (32, 5), (64, 4), (64, 3))  # channels and kernel; all but the last are pooled
WIDTH = 512


class TensorpackCNN(BaseFeaturesExtractor):
    def __init__(self, observation_space: spaces.Space) -> None:
        if not is_image_space(observation_space):
            raise ValueError("TensorpackCNN takes one image. Choose another features_extractor_class.")
        super().__init__(observation_space, WIDTH)
        channels, height, width = observation_space.shape or ()
        layers: list[nn.Module] = []
        for index, (n_filters, kernel) in enumerate(CONVOLUTIONS, 1):
            same = nn.ZeroPad2d(((kernel - 1) // 2, kernel // 2) * 2)
            layers += [same, nn.Conv2d(channels, n_filters, kernel), nn.ReLU()]
            channels = n_filters
            if index < len(CONVOLUTIONS):
                layers.append(nn.MaxPool2d(2))
                height, width = height // 2, width // 2
        dense = nn.Linear(channels * height * width, WIDTH)
        self.layers = nn.Sequential(*layers, nn.Flatten(), dense, nn.PReLU(init=0.001))

    def forward(self, observations: th.Tensor) -> th.Tensor:
        return self.layers(observations)
