"""Forecasters that estimate the thrown object's motion from three frames and the drone's state."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch as th
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ....envs.drone.definitions import N_FRAMES
from ...algorithms.mpc.motion import Estimate, MotionForecaster
from ...algorithms.mpc.samplers import tanh_layers
from ...common.spaces import members
from ...networks import mlp
from .mobilenet import N_FEATURES, mobilenet_v2
from .optics import project, rays

UNITS = ((1.0,), (0.05,), (0.005,))  # typical position, velocity and acceleration, in metres and steps
CELL_PIXELS = 8
N_APPEARANCE = 12  # features that describe the kind of object
MIN_DEPTH_M = 0.1  # the camera shows nothing that is nearer


def _image_size(observation_space: spaces.Space) -> int:
    parts = members(observation_space)
    if parts.keys() != {"frames", "poses", "state"}:
        raise ValueError("the drone's forecasters need its observations: frames, poses and state.")
    return (parts["frames"].shape or ())[-1]


def _planning_state(observations: dict[str, Tensor]) -> Tensor:
    return observations["state"][:, [0, 1, 2, 3, 4, 5, 9]].float()


class Detection(NamedTuple):
    logits: Tensor  # (n, cells + 1): which cell holds the object's centre, or none
    position: Tensor  # (n, 2) in the image coordinates of `optics`
    log_depth: Tensor  # (n, 1)
    appearance: Tensor  # (n, N_APPEARANCE + 1), the last being the probability that it is in view


class Detector(nn.Module):
    """Each cell of a frame predicts the object's position and depth. A softmax over the cells weights them."""

    centres: Tensor

    def __init__(self, image_size: int, widths: Sequence[int]) -> None:
        super().__init__()
        if image_size % CELL_PIXELS or len(widths) < 2:
            raise ValueError(f"this forecaster needs an image_size that {CELL_PIXELS} divides, and two widths or more.")
        self.side = image_size // CELL_PIXELS
        shapes = [(4, 4, 0), (4, 2, 1), *[(3, 1, 1)] * (len(widths) - 2)]  # kernel, stride and padding
        layers: list[nn.Module] = []
        for before, after, shape in zip((3, *widths), widths, shapes):
            layers += [convolution := nn.Conv2d(before, after, *shape), nn.ReLU(inplace=True)]
            nn.init.kaiming_normal_(convolution.weight)
        self.cells = nn.Sequential(*layers, nn.Conv2d(widths[-1], 4 + N_APPEARANCE, 1))
        self.prior = nn.Parameter(th.zeros(self.side**2 + 1))  # an aimed camera has the object near its centre
        ticks = (2 * th.arange(self.side) + 1) / self.side - 1
        self.register_buffer("centres", th.cartesian_prod(ticks, ticks).flip(1), persistent=False)

    def forward(self, frames: Tensor) -> Detection:
        cells = self.cells((frames.float() - 128).div_(64)).flatten(2).transpose(1, 2)
        logits = nn.functional.pad(cells[..., 0], (0, 1)) + self.prior
        votes = th.cat([self.centres + cells[..., 1:3] / self.side, cells[..., 3:]], dim=2)
        position, log_depth, appearance = (
            (logits[:, :-1, None].softmax(dim=1) * votes).sum(dim=1).split((2, 1, N_APPEARANCE), dim=1)
        )
        in_view = 1 - logits.detach().softmax(dim=1)[:, -1:]
        return Detection(logits, position, log_depth, th.cat([appearance.tanh(), in_view], dim=1))

    def loss(self, detection: Detection, position: Tensor, depth: Tensor) -> Tensor:
        is_seen = (depth > MIN_DEPTH_M) & (position.abs() < 1).all(dim=1)
        column, row = ((position + 1) / 2 * self.side).long().clamp(0, self.side - 1).unbind(1)
        cell_loss = cross_entropy(detection.logits, th.where(is_seen, row * self.side + column, self.side**2))
        position_loss = (detection.position - position).abs().sum(dim=1)
        depth_loss = (detection.log_depth[:, 0] - depth.clamp(min=MIN_DEPTH_M).log()).abs()
        return 0.1 * cell_loss + (is_seen * (position_loss + depth_loss)).mean()


class KeypointForecaster(MotionForecaster):
    """Detects the object in each frame, unprojects the detections by the camera's poses, and refines them with an MLP.

    The geometry is given and not learned, so it trains in minutes on a CPU.

    :param widths: channels of the detector's convolutions.
    :param head_widths: the MLP's layers. Its last features and the estimated velocity are passed to the sampler.
    """

    units: Tensor

    def __init__(
        self,
        observation_space: spaces.Space,
        widths: Sequence[int] = (16, 32, 48),
        head_widths: Sequence[int] = (128, 64),
        loss_weights: Sequence[float] = (1.0, 5.0, 10.0),
        **kwargs: Any,
    ) -> None:
        super().__init__(observation_space, loss_weights, **kwargs)
        self.detector = Detector(_image_size(observation_space), widths)
        n_inputs = 6 + N_APPEARANCE + 1 + N_FRAMES * (10 + 1)
        self.head, self.output = mlp(n_inputs, head_widths, layer_norm=True), nn.Linear(head_widths[-1], 9)
        nn.init.zeros_(self.output.weight)
        self.register_buffer("units", th.tensor(UNITS), persistent=False)

    def _detect_and_estimate(self, observations: dict[str, Tensor]) -> tuple[Estimate, Detection]:
        frames, poses = observations["frames"].split(3, dim=1), observations["poses"].unflatten(1, (N_FRAMES, 5))
        with th.no_grad():  # the detector was trained on each of these frames when it was the newest
            older = [self.detector(frame) for frame in frames[:-1]]
        newest = self.detector(frames[-1])
        _, positions, log_depths, appearance = (th.stack(parts, dim=1) for parts in zip(*older, newest))
        directions = rays(positions, poses)
        points = poses[..., :3] + log_depths.clamp(-3, 2.5).exp() * directions
        track = th.cat([points, directions, log_depths, poses[..., :3]], dim=2)
        state = _planning_state(observations)
        inputs = [track[:, -1], (5 * track.diff(dim=1)).tanh().flatten(1), appearance.mean(dim=1), appearance[..., -1]]
        features = self.head(th.cat([*inputs, state[:, :3], state[:, 3:6] / 3], dim=1))
        motion = self.output(features).unflatten(1, (3, 3)) * self.units
        motion = th.cat([motion[:, :1] + points[:, -1:], motion[:, 1:]], dim=1)
        return Estimate(state, motion, th.cat([features, motion[:, 1] / self.units[1]], dim=1)), newest

    def estimate(self, observations: dict[str, Tensor]) -> Estimate:
        return self._detect_and_estimate(observations)[0]

    def losses(self, observations: dict[str, Tensor], labels: Tensor) -> dict[str, Tensor]:
        estimate, detection = self._detect_and_estimate(observations)
        terms = self.motion_losses(estimate.motion, labels)
        detection_loss = self.detector.loss(detection, *project(labels[:, 0], observations["poses"][:, -5:]))
        return terms | {"loss": terms["loss"] + detection_loss, "detection_loss": detection_loss}


class MobileNetForecaster(MotionForecaster):
    """Visual Reaction's network. Pixels are scaled, and angles are in radians."""

    def __init__(self, observation_space: spaces.Space, **kwargs: Any) -> None:
        super().__init__(observation_space, **kwargs)
        _image_size(observation_space)
        self.frames = nn.Sequential(mobilenet_v2(3 * N_FRAMES), nn.Dropout(0.2), *tanh_layers(N_FEATURES, [256]))
        self.state, self.joined = tanh_layers(11, [128, 256, 256]), tanh_layers(512, [256])
        self.heads = nn.ModuleList(tanh_layers(256, [128, 64], 3) for _ in range(3))

    def estimate(self, observations: dict[str, Tensor]) -> Estimate:
        drone_state = th.cat([observations["state"][:, :9], observations["poses"][:, -2:]], dim=1)
        features = self.joined(th.cat([self.frames(observations["frames"] / 255), self.state(drone_state)], dim=1))
        motion = th.stack([head(features) for head in self.heads], dim=1)
        return Estimate(_planning_state(observations), motion, features)
