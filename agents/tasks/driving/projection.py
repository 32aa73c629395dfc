"""Projecting the three cameras to the birdview's size. Each module maps uint8 (batch, 9, height, width) to [-1, 1]."""

import math

import torch as th
from torch import nn

from ....envs.driving.observation.birdview import BEHIND_M, SPAN_M
from ....envs.driving.observation.camera_mounts import FOV_DEG, MOUNTS

SAMPLES = 2  # along each side of a birdview pixel; they become channels


class Resize(nn.Module):
    """Resizes each camera's image, as hGAIL does."""

    n_channels = 3 * len(MOUNTS)

    def __init__(self, height: int, width: int, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, cameras: th.Tensor) -> th.Tensor:
        return nn.functional.interpolate(cameras / 127.5 - 1, (self.size, self.size), mode="bilinear")


class GroundProjection(nn.Module):
    """Inverse perspective mapping: each birdview pixel gets the colours that the cameras see there on flat ground.

    A pixel that no camera sees is 0. Road edges then line up with the output, so skip connections can carry them.
    """

    n_channels = 3 * SAMPLES**2
    sources: th.Tensor
    is_seen: th.Tensor

    def __init__(self, height: int, width: int, size: int) -> None:
        super().__init__()
        places = (th.arange(SAMPLES * size, dtype=th.float64) + 0.5) / (SAMPLES * size) * SPAN_M
        ahead, right = th.meshgrid(SPAN_M - BEHIND_M - places, places - SPAN_M / 2, indexing="ij")
        focal, sources = width / 2 / math.tan(math.radians(FOV_DEG) / 2), th.full(ahead.shape, -1)
        for camera, mount in enumerate(MOUNTS):  # where two cameras see a point, the first is used
            cos, sin = math.cos(math.radians(mount.yaw_deg)), math.sin(math.radians(mount.yaw_deg))
            dx, dy = ahead - mount.ahead_m, right - mount.right_m
            depth = (dx * cos + dy * sin).clamp(min=1e-6)
            column = (width / 2 + focal * (dy * cos - dx * sin) / depth).floor().long()
            row = (height / 2 + focal * mount.up_m / depth).floor().long()
            is_new = (sources < 0) & (column >= 0) & (column < width) & (row < height)
            sources = th.where(is_new, (3 * camera * height + row) * width + column, sources)
        # Channels come last, which is the layout in which convolutions are fastest.
        sources = sources.view(size, SAMPLES, size, SAMPLES).permute(0, 2, 1, 3).reshape(size, size, -1, 1)
        colours = (sources.clamp(min=0) + th.arange(3) * height * width).flatten()
        self.register_buffer("sources", colours, persistent=False)
        self.register_buffer("is_seen", (sources >= 0).expand(-1, -1, -1, 3).flatten(2).float(), persistent=False)

    def forward(self, cameras: th.Tensor) -> th.Tensor:
        pixels = cameras.flatten(1).gather(1, self.sources.expand(cameras.shape[0], -1)).view(-1, *self.is_seen.shape)
        return pixels.float().mul_(self.is_seen / 127.5).sub_(self.is_seen).permute(0, 3, 1, 2)


PROJECTIONS: dict[str, type[GroundProjection | Resize]] = {"ground": GroundProjection, "stretch": Resize}
