"""From three frames and the drone's own state to the object's motion."""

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

UNITS = ((1.0,), (0.05,), (0.005,))  # about the sizes of a position, a step and its change, m
CELL_PIXELS = 8
N_LOOKS = 12  # numbers that tell what kind of object it is
NEAREST_M = 0.1  # of depth; the camera shows nothing that is nearer


def _image_size(observation_space: spaces.Space) -> int:
    parts = members(observation_space)
    if parts.keys() != {"frames", "poses", "state"}:
        raise ValueError("the drone's forecasters need its observations: frames, poses and state.")
    return (parts["frames"].shape or ())[-1]


def _planning_state(observations: dict[str, Tensor]) -> Tensor:
    return observations["state"][:, [0, 1, 2, 3, 4, 5, 9]].float()


class Sighting(NamedTuple):
    logits: Tensor  # (n, cells + 1): which cell holds the object's centre, or none
    place: Tensor  # (n, 2) as in `optics`
    log_depth: Tensor  # (n, 1)
    looks: Tensor  # (n, N_LOOKS + 1), the last being the chance that it is in view


class Detector(nn.Module):
    """Each cell of a frame says how likely it holds the object, and where and how far that is. They vote."""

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
        self.cells = nn.Sequential(*layers, nn.Conv2d(widths[-1], 4 + N_LOOKS, 1))
        self.prior = nn.Parameter(th.zeros(self.side**2 + 1))  # an aimed camera has the object near its centre
        ticks = (2 * th.arange(self.side) + 1) / self.side - 1
        self.register_buffer("centres", th.cartesian_prod(ticks, ticks).flip(1), persistent=False)

    def forward(self, frames: Tensor) -> Sighting:
        cells = self.cells((frames.float() - 128).div_(64)).flatten(2).transpose(1, 2)
        logits = nn.functional.pad(cells[..., 0], (0, 1)) + self.prior
        votes = th.cat([self.centres + cells[..., 1:3] / self.side, cells[..., 3:]], dim=2)
        place, log_depth, looks = (logits[:, :-1, None].softmax(dim=1) * votes).sum(dim=1).split((2, 1, N_LOOKS), dim=1)
        in_view = 1 - logits.detach().softmax(dim=1)[:, -1:]
        return Sighting(logits, place, log_depth, th.cat([looks.tanh(), in_view], dim=1))

    def loss(self, sighting: Sighting, place: Tensor, depth: Tensor) -> Tensor:
        is_seen = (depth > NEAREST_M) & (place.abs() < 1).all(dim=1)
        column, row = ((place + 1) / 2 * self.side).long().clamp(0, self.side - 1).unbind(1)
        which = cross_entropy(sighting.logits, th.where(is_seen, row * self.side + column, self.side**2))
        where = (sighting.place - place).abs().sum(dim=1)
        how_far = (sighting.log_depth[:, 0] - depth.clamp(min=NEAREST_M).log()).abs()
        return 0.1 * which + (is_seen * (where + how_far)).mean()


class KeypointForecaster(MotionForecaster):
    """Finds the object in each frame, places those sightings in the room by the camera's poses, and refines them.

    The geometry is given and not learned, so it trains in minutes on a CPU.

    :param widths: channels of the detector's convolutions.
    :param head_widths: layers after them. The last one's output, with the next step, is what the sampler sees.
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
        n_inputs = 6 + N_LOOKS + 1 + N_FRAMES * (10 + 1)
        self.head, self.output = mlp(n_inputs, head_widths, layer_norm=True), nn.Linear(head_widths[-1], 9)
        nn.init.zeros_(self.output.weight)
        self.register_buffer("units", th.tensor(UNITS), persistent=False)

    def _look(self, observations: dict[str, Tensor]) -> tuple[Estimate, Sighting]:
        frames, poses = observations["frames"].split(3, dim=1), observations["poses"].unflatten(1, (N_FRAMES, 5))
        with th.no_grad():  # each of these was once the newest, and taught the detector then
            older = [self.detector(frame) for frame in frames[:-1]]
        newest = self.detector(frames[-1])
        _, places, log_depths, looks = (th.stack(parts, dim=1) for parts in zip(*older, newest))
        directions = rays(places, poses)
        points = poses[..., :3] + log_depths.clamp(-3, 2.5).exp() * directions
        track = th.cat([points, directions, log_depths, poses[..., :3]], dim=2)
        state = _planning_state(observations)
        inputs = [track[:, -1], (5 * track.diff(dim=1)).tanh().flatten(1), looks.mean(dim=1), looks[..., -1]]
        features = self.head(th.cat([*inputs, state[:, :3], state[:, 3:6] / 3], dim=1))
        motion = self.output(features).unflatten(1, (3, 3)) * self.units
        motion = th.cat([motion[:, :1] + points[:, -1:], motion[:, 1:]], dim=1)
        return Estimate(state, motion, th.cat([features, motion[:, 1] / self.units[1]], dim=1)), newest

    def estimate(self, observations: dict[str, Tensor]) -> Estimate:
        return self._look(observations)[0]

    def losses(self, observations: dict[str, Tensor], labels: Tensor) -> dict[str, Tensor]:
        estimate, sighting = self._look(observations)
        terms = self.motion_losses(estimate.motion, labels)
        detection = self.detector.loss(sighting, *project(labels[:, 0], observations["poses"][:, -5:]))
        return terms | {"loss": terms["loss"] + detection, "detection_loss": detection}


class MobileNetForecaster(MotionForecaster):
    """Visual Reaction's network. Pixels are scaled, and angles are in radians."""

    def __init__(self, observation_space: spaces.Space, **kwargs: Any) -> None:
        super().__init__(observation_space, **kwargs)
        _image_size(observation_space)
        self.frames = nn.Sequential(mobilenet_v2(3 * N_FRAMES), nn.Dropout(0.2), *tanh_layers(N_FEATURES, [256]))
        self.state, self.joined = tanh_layers(11, [128, 256, 256]), tanh_layers(512, [256])
        self.heads = nn.ModuleList(tanh_layers(256, [128, 64], 3) for _ in range(3))

    def estimate(self, observations: dict[str, Tensor]) -> Estimate:
        own = th.cat([observations["state"][:, :9], observations["poses"][:, -2:]], dim=1)
        features = self.joined(th.cat([self.frames(observations["frames"] / 255), self.state(own)], dim=1))
        motion = th.stack([head(features) for head in self.heads], dim=1)
        return Estimate(_planning_state(observations), motion, features)
