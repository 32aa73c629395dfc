"""The generator and the critic of the birdview GAN, after pix2pix (Isola et al. 2017). Each level halves the sides."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch as th
from gymnasium import spaces
from torch import nn

from ...common.spaces import members
from .projection import PROJECTIONS

REQUIRED = ("birdview", "cameras", "cmd", "traj", "state")
VECTOR_WIDTH = 64
LEAK = 0.2


class Condition(NamedTuple):
    """The generator's input."""

    image: th.Tensor  # (batch, channels, size, size): the cameras, and `traj_plot` if there is one
    vector: th.Tensor  # (batch, 16): `cmd` and `traj`


class Layout(NamedTuple):
    n_inputs: int  # channels of a condition's image
    vector_size: int  # the length of a condition's vector
    n_outputs: int  # channels of the birdview
    size: int

    def bottom_size(self, widths: Sequence[int]) -> int:
        if not widths or self.size % 2 ** len(widths):
            raise ValueError(
                f"a birdview of {self.size} pixels cannot be halved {len(widths)} times, for the GAN's widths "
                f"{list(widths)}. Give fewer widths, or an env.birdview_size such as 48, 64 or 192."
            )
        return self.size >> len(widths)


class InstanceNorm(nn.Module):
    """Instance normalisation. torch's own is several times slower on a CPU in channels-last layout."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(th.ones(channels, 1, 1)), nn.Parameter(th.zeros(channels, 1, 1))

    def forward(self, images: th.Tensor) -> th.Tensor:
        centred = images - images.mean((2, 3), keepdim=True)
        scale = ((centred * centred).mean((2, 3), keepdim=True) + 1e-5).rsqrt() * self.weight
        return th.addcmul(self.bias, centred, scale)


def _down(n_in: int, n_out: int, is_first: bool, dropout: float = 0.0) -> nn.Sequential:
    layers = [nn.Conv2d(n_in, n_out, 4, 2, 1, bias=is_first), *([] if is_first else [InstanceNorm(n_out)])]
    return nn.Sequential(*layers, nn.LeakyReLU(LEAK, inplace=True), nn.Dropout(dropout))


def _up(n_in: int, n_out: int, dropout: float) -> nn.Sequential:
    layers = [nn.ConvTranspose2d(n_in, n_out, 4, 2, 1, bias=False), InstanceNorm(n_out)]
    return nn.Sequential(*layers, nn.ReLU(inplace=True), nn.Dropout(dropout))


def _vector_branch(vector_size: int, channels: int, size: int) -> nn.Sequential:
    """Layers that map the condition's vector to (channels, size, size)."""
    return nn.Sequential(
        nn.Linear(vector_size, VECTOR_WIDTH),
        nn.LeakyReLU(LEAK),
        nn.Unflatten(1, (VECTOR_WIDTH, 1, 1)),
        nn.ConvTranspose2d(VECTOR_WIDTH, channels, (size + 1) // 2),
        nn.LeakyReLU(LEAK),
        nn.ConvTranspose2d(channels, channels, size // 2 + 1),
        nn.LeakyReLU(LEAK),
    )


class Generator(nn.Module):
    """A U-Net whose bottleneck also takes the condition's vector. It never reads the true birdview."""

    def __init__(
        self,
        observation_space: spaces.Space,
        widths: Sequence[int] = (16, 32, 48, 64),
        projection: str = "ground",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        shapes = {key: space.shape or () for key, space in members(observation_space).items()}
        if missing := [key for key in REQUIRED if key not in shapes]:
            raise ValueError(
                f"the birdview GAN needs the observations {', '.join(missing)}. "
                "Use --env carla --preset cameras, or add them to env.observations."
            )
        n_outputs, size, _ = shapes["birdview"]
        self.projection = PROJECTIONS[projection](*shapes["cameras"][1:], size)  # type: ignore[call-arg]
        self.takes_plot = "traj_plot" in shapes
        n_inputs = self.projection.n_channels + self.takes_plot
        self.layout = Layout(n_inputs, shapes["cmd"][0] + shapes["traj"][0], n_outputs, size)
        bottom, last = self.layout.bottom_size(widths), len(widths) - 1

        self.downs = nn.ModuleList(
            _down(n_in, n_out, level == 0, dropout * (level == last))
            for level, (n_in, n_out) in enumerate(zip((n_inputs, *widths), widths))
        )
        self.vector_branch = _vector_branch(self.layout.vector_size, max(widths[-1] // 2, 1), bottom)
        self.ups, channels = nn.ModuleList(), widths[-1] + max(widths[-1] // 2, 1)
        for level in reversed(range(last)):
            self.ups.append(_up(channels, widths[level], dropout * (level == last - 1)))
            channels = 2 * widths[level]
        self.head = nn.Sequential(nn.Conv2d(channels, 4 * n_outputs, 3, padding=1), nn.PixelShuffle(2))
        self.to(memory_format=th.channels_last)  # type: ignore[call-overload]

    def condition(self, observations: dict[str, th.Tensor]) -> Condition:
        """The generator's input, from raw observations."""
        image = self.projection(observations["cameras"])
        if self.takes_plot:
            parts = [image, observations["traj_plot"] / 255]
            image = th.cat([part.permute(0, 2, 3, 1) for part in parts], dim=3).permute(0, 3, 1, 2)
        return Condition(image, th.cat([observations["cmd"], observations["traj"]], dim=1).float())

    def forward(self, condition: Condition) -> th.Tensor:
        """The birdview, scaled so that -1 is 0 and 1 is 255. The values are not clamped."""
        features, skips = condition.image, []
        for down in self.downs:
            features = down(features)
            skips.append(features)
        features = th.cat([skips.pop(), _channels_last(self.vector_branch(condition.vector))], dim=1)
        for up in self.ups:
            features = th.cat([up(features), skips.pop()], dim=1)
        return self.head(features)


class PatchCritic(nn.Module):
    """Scores each patch of a birdview, given its condition: towards 1 for a true one, and 0 for a generated one."""

    def __init__(self, layout: Layout, widths: Sequence[int] = (8, 16, 32)) -> None:
        super().__init__()
        bottom, n_vector_channels = layout.bottom_size(widths), max(widths[-1] // 2, 1)
        # The first convolution is split in two, so that the condition is encoded once for a true and a fake birdview.
        self.on_condition = nn.Conv2d(layout.n_inputs, widths[0], 4, 2, 1)
        self.on_birdview = nn.Conv2d(layout.n_outputs, widths[0], 4, 2, 1, bias=False)
        self.downs = nn.Sequential(nn.LeakyReLU(LEAK), *(_down(n_in, n_out, False) for n_in, n_out in pairwise(widths)))
        self.vector_branch = _vector_branch(layout.vector_size, n_vector_channels, bottom)
        self.head = nn.Sequential(
            nn.Conv2d(widths[-1] + n_vector_channels, widths[-1], 1), nn.LeakyReLU(LEAK), nn.Conv2d(widths[-1], 1, 1)
        )
        self.to(memory_format=th.channels_last)  # type: ignore[call-overload]

    def encode(self, condition: Condition) -> Condition:
        return Condition(self.on_condition(condition.image), _channels_last(self.vector_branch(condition.vector)))

    def forward(self, encoded: Condition, birdview: th.Tensor) -> th.Tensor:
        features = self.downs(encoded.image + self.on_birdview(birdview))
        return self.head(th.cat([features, encoded.vector], dim=1))


def _channels_last(images: th.Tensor) -> th.Tensor:
    return images.contiguous(memory_format=th.channels_last)
