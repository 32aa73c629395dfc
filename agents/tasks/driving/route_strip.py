"""Resampling a birdview along the route that it shows. Nothing here is learned, and nothing but the image is read."""

import torch as th
from torch import nn

from ....envs.driving.observation.birdview import BEHIND_M, SPAN_M

# Stations are nearer to each other than a stop line is thick, and offsets than a walker is drawn wide.
# They start under the car's tail, because a light counts as run only when its line gets there.
STATIONS_M = tuple(range(-2, 20))  # from the car's centre, in a straight line
OFFSETS_M = (-7.5, -5.9, -4.5, -3.3, -2.3, -1.5, -0.8, 0.0, 0.8, 1.5, 2.3, 3.3, 4.5, 5.9, 7.5)  # right of the route
RING_M = 1.0  # half the width of the ring of pixels that locates a station
MIN_RADIUS_M = 3.0  # a smaller ring lies wholly on the route, so nearer stations take the bearing of this one
TANGENT_STATIONS = 2  # to each side. Between neighbours, the route's direction would jump with every pixel.


class RouteStrip(nn.Module):
    """Finds the route in birdviews of one size, and reads the pixels along it as if it were straight.

    A place in the strip then means the same in every bend and every town: so far ahead, and so far beside the route.
    """

    stations_m: th.Tensor
    offsets_m: th.Tensor
    rings: th.Tensor
    tangents: th.Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("stations_m", th.tensor(STATIONS_M, dtype=th.float32), persistent=False)
        self.register_buffer("offsets_m", th.tensor(OFFSETS_M), persistent=False)
        self.register_buffer("rings", _ring_weights(size, self.stations_m.clamp(min=MIN_RADIUS_M)), persistent=False)
        self.register_buffer("tangents", _tangent_weights(len(STATIONS_M)), persistent=False)

    def bearings(self, routes: th.Tensor) -> th.Tensor:
        """The direction in which the route crosses a circle of each station's radius around the car.

        `routes` is the route's channel, (batch, size, size). The result is (batch, stations), in rad to the right.
        """
        ahead, right = (routes.flatten(1)[:, : len(self.rings)].float() @ self.rings).chunk(2, dim=1)
        return th.atan(right / ahead.clamp(min=1e-12))  # straight ahead, if no route is drawn

    def forward(self, images: th.Tensor, bearings: th.Tensor) -> th.Tensor:
        """Resample (batch, channels, size, size) to (batch, channels, stations, offsets). Outside, the edge repeats."""
        ahead_m, right_m = self.stations_m * bearings.cos(), self.stations_m * bearings.sin()
        forwards, sideways = ahead_m @ self.tangents, right_m @ self.tangents
        lengths = (forwards.square() + sideways.square()).sqrt().clamp(min=1e-6)
        rows = self._pixels(SPAN_M - BEHIND_M - ahead_m, sideways / lengths)
        columns = self._pixels(SPAN_M / 2 + right_m, forwards / lengths)
        places = columns.add(rows, alpha=self.size).long().flatten(1)
        strip = images.flatten(2).gather(2, places[:, None].expand(-1, images.shape[1], -1))
        return strip.unflatten(2, (len(STATIONS_M), len(OFFSETS_M)))

    def _pixels(self, from_edge_m: th.Tensor, per_offset: th.Tensor) -> th.Tensor:
        """The row, or the column, of each place: (batch, stations, offsets), from two of (batch, stations)."""
        per_m = self.size / SPAN_M
        pixels = th.addcmul((from_edge_m * per_m)[..., None], per_offset[..., None], self.offsets_m * per_m)
        return pixels.floor_().clamp_(0, self.size - 1)


def _ring_weights(size: int, radii_m: th.Tensor) -> th.Tensor:
    """(pixels ahead of the car, 2 * radii): weights that sum the places of each ring's pixels, ahead and then right.

    A ring's weight falls steeply but never to 0, so a ring that the route misses takes the bearing of the nearest part.
    """
    centres_m = (th.arange(size) + 0.5) * SPAN_M / size
    rows_m = SPAN_M - BEHIND_M - centres_m
    ahead_m, right_m = th.cartesian_prod(rows_m[rows_m > 0], centres_m - SPAN_M / 2).T[..., None]
    weights = 1 / (1 + ((th.hypot(ahead_m, right_m) - radii_m) / RING_M) ** 6)
    return th.cat([weights * ahead_m, weights * right_m], dim=1)


def _tangent_weights(n_stations: int) -> th.Tensor:
    """(stations, stations): weights that subtract a station before each from one after it."""
    identity, stations = th.eye(n_stations), th.arange(n_stations)
    after, before = (stations + TANGENT_STATIONS).clamp(max=n_stations - 1), (stations - TANGENT_STATIONS).clamp(min=0)
    return identity[:, after] - identity[:, before]
