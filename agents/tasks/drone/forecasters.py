"""Forecasters that estimate the thrown object's motion from three frames and the drone's state."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch as th
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize, softplus

from ....envs.drone.definitions import GRAVITY_MPS2, N_FRAMES, STEP_S
from ...algorithms.mpc.motion import Estimate, MotionForecaster, extrapolate
from ...algorithms.mpc.problem import Forecast
from ...algorithms.mpc.samplers import tanh_layers
from ...common.spaces import members
from ...networks import mlp
from .mobilenet import N_FEATURES, mobilenet_v2
from .optics import project, rays

UNITS = ((1.0,), (0.05,), (0.005,))  # typical position, velocity and acceleration, in metres and steps
CELL_PIXELS = 8
N_APPEARANCE = 12  # features that describe the kind of object
MIN_DEPTH_M = 0.1  # the camera shows nothing that is nearer
GRAVITY = -GRAVITY_MPS2 * STEP_S**2  # m per step squared
N_KNOTS, KNOT_STEPS = 9, 4  # a path is predicted at the steps 1, 5, ... 33, and interpolated between them
PATH_STEPS = 1 + (N_KNOTS - 1) * KNOT_STEPS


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

    def __init__(self, image_size: int, widths: Sequence[int], batch_norm: bool = False) -> None:
        super().__init__()
        if image_size % CELL_PIXELS or len(widths) < 2:
            raise ValueError(f"this forecaster needs an image_size that {CELL_PIXELS} divides, and two widths or more.")
        self.side = image_size // CELL_PIXELS
        shapes = [(4, 4, 0), (4, 2, 1), *[(3, 1, 1)] * (len(widths) - 2)]  # kernel, stride and padding
        layers: list[nn.Module] = []
        for before, after, shape in zip((3, *widths), widths, shapes):
            layers.append(convolution := nn.Conv2d(before, after, *shape))
            layers += [*([nn.BatchNorm2d(after)] if batch_norm else []), nn.ReLU(inplace=True)]
            nn.init.kaiming_normal_(convolution.weight)
        self.cells = nn.Sequential(*layers, nn.Conv2d(widths[-1], 4 + N_APPEARANCE, 1))
        self.prior = nn.Parameter(th.zeros(self.side**2 + 1))  # an aimed camera has the object near its centre
        ticks = (2 * th.arange(self.side) + 1) / self.side - 1
        self.register_buffer("centres", th.cartesian_prod(ticks, ticks).flip(1), persistent=False)

    def forward(self, frames: Tensor) -> Detection:
        cells = frames.to(th.float32, copy=True).sub_(128).div_(64)
        for layer in self.cells:
            # Batch normalisation is twice as fast with the channels last, and the first convolution is slower.
            cells = layer(cells.contiguous(memory_format=th.channels_last) if type(layer) is nn.BatchNorm2d else cells)
        cells = cells.flatten(2).transpose(1, 2)
        logits = nn.functional.pad(cells[..., 0], (0, 1)) + self.prior
        votes = th.cat([self.centres + cells[..., 1:3] / self.side, cells[..., 3:]], dim=2)
        position, log_depth, appearance = (
            (logits[:, :-1, None].softmax(dim=1) * votes).sum(dim=1).split((2, 1, N_APPEARANCE), dim=1)
        )
        in_view = 1 - logits.detach().softmax(dim=1)[:, -1:]
        return Detection(logits, position, log_depth, th.cat([appearance.tanh(), in_view], dim=1))

    def track(self, frames: Sequence[Tensor]) -> list[Detection]:
        """Only the last frame's detection has a gradient: each of the others was trained on when it was the newest."""
        with th.no_grad():
            older = [self(frame) for frame in frames[:-1]]
        return [*older, self(frames[-1])]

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
        *older, newest = self.detector.track(frames)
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


class PathForecaster(MotionForecaster):
    """Forecasts the object's path with its bounces, how uncertain that is, and where the drone has room to catch it.

    It detects the object as `KeypointForecaster` does. The path is a learned correction of the free flight. A target
    has seven numbers: the position, its expected absolute error on each axis, and -log of the probability of room.

    :param widths: channels of the detector's convolutions.
    :param head_widths: the MLP's layers. Its last features and the estimated velocity are passed to the sampler.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        widths: Sequence[int] = (16, 32, 32),
        head_widths: Sequence[int] = (256, 128),
        loss_weights: Sequence[float] = (2.0, 20.0, 20.0),
        **kwargs: Any,
    ) -> None:
        super().__init__(observation_space, loss_weights, **kwargs)
        self.detector = Detector(_image_size(observation_space), widths, batch_norm=True)
        n_inputs = 13 + 10 * (N_FRAMES - 1) + 3 * N_FRAMES + N_APPEARANCE + 1 + 6
        self.head = mlp(n_inputs, head_widths, layer_norm=True)
        self.output, self.knots = nn.Linear(head_widths[-1], 1 + 9), nn.Linear(head_widths[-1], N_KNOTS * 7)
        for values in (*self.output.parameters(), *self.knots.parameters()):
            nn.init.zeros_(values)

    def _detect_and_estimate(self, observations: dict[str, Tensor]) -> tuple[Estimate, Detection]:
        poses, state = observations["poses"].unflatten(1, (N_FRAMES, 5)), observations["state"]
        detections = self.detector.track(observations["frames"].split(3, dim=1))
        logits, positions, log_depths, appearance = (th.stack(parts, dim=1) for parts in zip(*detections))
        positions, log_depths = positions.detach(), log_depths.clamp(-3, 2.5)
        cameras, directions = poses[..., :3], normalize(rays(positions, poses), dim=2)
        # One frame's error of depth exceeds the object's move in a step, so all three frames get their mean depth.
        log_depth = log_depths.mean(dim=1)
        points = cameras + log_depth.exp()[:, None] * directions
        changes = th.cat([10 * points, 10 * directions, 10 * cameras, 2 * log_depths], dim=2).diff(dim=1)
        sureness = logits.detach().softmax(dim=2).amax(dim=2)
        inputs = [points[:, -1], directions[:, -1], cameras[:, -1], points[:, -1] - cameras[:, -1], log_depth]
        inputs += [2 * (changes / 2).tanh().flatten(1), 3 * positions.flatten(1), sureness, appearance.mean(dim=1)]
        features = self.head(th.cat([*inputs, state[:, :3], state[:, 3:6] / 3], dim=1))

        # The factors here and in `_path` are typical sizes, in metres and steps, so that the outputs are about 1.
        farther, shift, velocity, acceleration = self.output(features).split((1, 3, 3, 3), dim=1)
        position = cameras[:, -1] + (log_depth + 0.2 * farther).exp() * directions[:, -1] + 0.05 * shift
        falling = 0.001 * acceleration + acceleration.new_tensor([0, 0, GRAVITY])
        motion = th.stack([position, 0.02 * velocity, falling], dim=1)
        return Estimate(_planning_state(observations), motion, th.cat([features, velocity / 3], dim=1)), detections[-1]

    def estimate(self, observations: dict[str, Tensor]) -> Estimate:
        return self._detect_and_estimate(observations)[0]

    def _path(self, estimate: Estimate, n_steps: int) -> tuple[Tensor, Tensor, Tensor]:
        """The positions and their spreads, both (n, n_steps, 3), and the logits of room to catch, (n, n_steps)."""
        steps, knots = (th.arange(n, device=estimate.motion.device) for n in (n_steps, N_KNOTS))
        weights = (1 - ((steps[:, None] / KNOT_STEPS).clamp(max=N_KNOTS - 1) - knots).abs()).clamp(min=0)
        values = weights @ self.knots(estimate.features[:, :-3]).unflatten(1, (N_KNOTS, 7))
        path = extrapolate(estimate.motion, n_steps) + 0.01 * steps[:, None] * values[..., :3]
        return path, 0.01 * (steps[:, None] + 5) * (values[..., 3:6] / 2).exp(), values[..., 6]

    def forward(self, observations: Any, horizon: int, memory: Tensor | None) -> tuple[Forecast, Tensor | None]:
        if self.kind != "motion":
            return super().forward(observations, horizon, memory)
        estimate = self.estimate(observations)
        path, spreads, room = self._path(estimate, horizon)
        targets = th.cat([path, spreads, softplus(-room)[..., None]], dim=2)
        return Forecast(estimate.state, targets, estimate.features), None

    def losses(self, observations: dict[str, Tensor], labels: Tensor) -> dict[str, Tensor]:
        if labels.shape[1] <= 3:
            raise ValueError(f"PathForecaster learns from the object's path. Set env.label_steps to {PATH_STEPS}.")
        estimate, detection = self._detect_and_estimate(observations)
        terms, truth = self.motion_losses(estimate.motion, labels), labels[:, 3:]
        detection_loss = self.detector.loss(detection, *project(labels[:, 0], observations["poses"][:, -5:]))
        path, spreads, room = self._path(estimate, truth.shape[1])
        is_open = truth[..., :1].isfinite().float()
        errors = is_open * (path - truth.nan_to_num()).abs()
        # The spread is the scale of a Laplace distribution. It does not weight the path's own loss, which would then
        # neglect the hard throws.
        spread_loss = (errors.detach() / spreads + is_open * spreads.log()).mean()
        room_loss = binary_cross_entropy_with_logits(room, is_open[..., 0])
        loss = terms["loss"] + detection_loss + 2 * errors.mean() + 0.1 * spread_loss + 0.2 * room_loss
        path_error = errors.detach().norm(dim=2).sum() / is_open.sum().clamp(min=1)
        return terms | {"loss": loss, "detection_loss": detection_loss, "path_error": path_error}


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
