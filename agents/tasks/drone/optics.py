"""Between a point in the room and its place in a frame: to the right and down, -1 to 1 from edge to edge."""

import math

import torch as th
from torch import Tensor

from ....envs.drone.definitions import FIELD_OF_VIEW_RAD

SPREAD = math.tan(FIELD_OF_VIEW_RAD / 2)


def _axes(poses: Tensor) -> Tensor:
    """From (..., 5) to (..., 3, 3): the camera's forwards, right and down."""
    (cos, pitch_cos), (sin, pitch_sin) = poses[..., 3:].cos().unbind(-1), poses[..., 3:].sin().unbind(-1)
    rows = (
        cos * pitch_cos,
        sin * pitch_cos,
        pitch_sin,
        -sin,
        cos,
        0 * cos,
        cos * pitch_sin,
        sin * pitch_sin,
        -pitch_cos,
    )
    return th.stack(rows, dim=-1).unflatten(-1, (3, 3))


def rays(places: Tensor, poses: Tensor) -> Tensor:
    """(..., 3) in the room's axes, each as long as it takes to gain a metre of depth."""
    in_camera = th.cat([th.ones_like(places[..., :1]), SPREAD * places], dim=-1)
    return (in_camera[..., None] * _axes(poses)).sum(dim=-2)


def project(points: Tensor, poses: Tensor) -> tuple[Tensor, Tensor]:
    """Their places (..., 2) and their depths. A point behind the camera has a depth below zero, and no place."""
    in_camera = (_axes(poses) * (points - poses[..., :3])[..., None, :]).sum(dim=-1)
    return in_camera[..., 1:] / (SPREAD * in_camera[..., :1].clamp(min=1e-3)), in_camera[..., 0]
