"""The pinhole camera. Image coordinates point right and down, and run from -1 to 1 across the frame."""

import math

import torch as th
from torch import Tensor

from ....envs.drone.definitions import FIELD_OF_VIEW_RAD

TAN_HALF_FOV = math.tan(FIELD_OF_VIEW_RAD / 2)


def _axes(poses: Tensor) -> Tensor:
    """Map (..., 5) poses to (..., 3, 3): the camera's forward, right and down vectors."""
    (cos, pitch_cos), (sin, pitch_sin) = poses[..., 3:].cos().unbind(-1), poses[..., 3:].sin().unbind(-1)
    forward = cos * pitch_cos, sin * pitch_cos, pitch_sin
    right = -sin, cos, 0 * cos
    down = cos * pitch_sin, sin * pitch_sin, -pitch_cos
    return th.stack([*forward, *right, *down], dim=-1).unflatten(-1, (3, 3))


def rays(positions: Tensor, poses: Tensor) -> Tensor:
    """The (..., 3) rays through these image positions, in the room's axes and scaled to one metre of depth."""
    in_camera = th.cat([th.ones_like(positions[..., :1]), TAN_HALF_FOV * positions], dim=-1)
    return (in_camera[..., None] * _axes(poses)).sum(dim=-2)


def project(points: Tensor, poses: Tensor) -> tuple[Tensor, Tensor]:
    """The points' image positions (..., 2) and depths. A point behind the camera has a negative depth."""
    in_camera = (_axes(poses) * (points - poses[..., :3])[..., None, :]).sum(dim=-1)
    return in_camera[..., 1:] / (TAN_HALF_FOV * in_camera[..., :1].clamp(min=1e-3)), in_camera[..., 0]
