"""A small network for driving in traffic, which reads the birdview along its route."""

from collections.abc import Sequence

import torch as th
from gymnasium import spaces
from torch import nn

from ....envs.driving.observation.actor_history import AGES, GREEN, LINES, RED, VEHICLES, WALKERS, YELLOW
from ....envs.driving.observation.birdview import GROUP_CHANNELS, ROAD, ROUTE
from ...common.pooling import set_max
from ...common.spaces import members
from ...networks import SMALL_CONVOLUTIONS, Convolutions, FusionExtractor, Parts, mlp
from .route_strip import OFFSETS_M, STATIONS_M, RouteStrip

SECTIONS = "/sections"  # a key of what `begin` returns
N_CHANNELS = int(GROUP_CHANNELS[-1]) + len(AGES)
# The group and the age in steps of each channel that shows motion. Walkers are slow, so they need an older one too.
ACTORS = ((VEHICLES, 0), (VEHICLES, 5), (WALKERS, 0), (WALKERS, 5), (WALKERS, 15))
LIGHTS = (
    (LINES, 0),
    (LINES, 15),
)  # the older one tells a light that has just turned yellow from one that is nearly red
SECTION_STATIONS = 2
IN_LANE = slice(OFFSETS_M.index(-0.8), OFFSETS_M.index(0.8) + 1)  # the stop lines of other lanes do not reach these
STATE_SCALES = (1.0, 2.0, 1.0, 1.0, 1 / 3, 1.0)  # with these, each number of `state` spans about 2
SPEED = 4  # the index in `state`
BEARING_SCALE = 3.0
SECTION_GAIN = 2.0  # torch's initial weights suit dense inputs, and most pixels of a section are 0
SUMMARY_SIZE = 2 * len(OFFSETS_M) + 2 * len(LIGHTS) + 2 * len(STATIONS_M)
SECTION_SIZE = len(ACTORS) * SECTION_STATIONS * len(OFFSETS_M)


class RouteExtractor(FusionExtractor):
    """A `FusionExtractor` that reads a 15-channel `birdview` along the route that it shows.

    A convolution over the image has to learn, for each bend, which pixels lie on the route. Here a `RouteStrip`
    straightens the route first. One MLP reads each 2 m section of the strip, and the largest value of each of its
    outputs is kept. Those join `state` and a summary: the route's bearings, and how near the first vehicle, walker and
    stop line are. No weight depends on `env.birdview_size`.

    :param convolutions: the layers for images other than the birdview.
    :param section_widths: the layers of the MLP for one section.
    """

    own_keys = ("birdview",)
    takes_bytes = True

    channels: th.Tensor
    nearness: th.Tensor
    line_levels: th.Tensor
    state_scales: th.Tensor

    def __init__(
        self,
        observation_space: spaces.Space,
        convolutions: Convolutions = SMALL_CONVOLUTIONS,
        vector_widths: Sequence[int] = (),
        fusion_widths: Sequence[int] = (128,),
        layer_norm: bool = False,
        section_widths: Sequence[int] = (48, 32),
    ) -> None:
        parts = members(observation_space)
        size = _birdview_size(parts)
        if not section_widths:
            raise ValueError("RouteExtractor needs one or more section_widths, such as [48, 32].")
        joined = spaces.Dict(parts | {"birdview": spaces.Box(-th.inf, th.inf, (SUMMARY_SIZE + section_widths[-1],))})
        super().__init__(joined, convolutions, vector_widths, fusion_widths, layer_norm)
        self.part_spaces, self.strip = parts, RouteStrip(size)
        self.on_pixels = nn.Linear(SECTION_SIZE, section_widths[0], bias=False)
        self.on_place = nn.Linear(2, section_widths[0])  # how near the section is, and how fast the car drives
        self.each_section = mlp(section_widths[0], section_widths[1:])

        channels = [GROUP_CHANNELS[group] + AGES.index(age) for group, age in (*ACTORS, *LIGHTS)]
        constants = {
            "channels": th.tensor([*channels, ROAD]),
            "nearness": 2 - 2 * th.arange(len(STATIONS_M)) / len(STATIONS_M),  # 0 stands for nothing in sight
            "line_levels": th.tensor([[(GREEN + YELLOW) / 2], [(YELLOW + RED) / 2]]) / 255,
            "state_scales": th.tensor(STATE_SCALES),
        }
        for name, values in constants.items():
            self.register_buffer(name, values, persistent=False)

    def begin(self, parts: Parts) -> Parts:
        """Replace the birdview, float in [0, 1] or uint8, by its summary and its sections. No weight takes part.

        A discriminator's gradient penalty therefore holds for those, and not for the pixels.
        """
        birdviews = parts["birdview"]
        bearings = self.strip.bearings(birdviews[:, ROUTE])
        strip = self.strip(birdviews.index_select(1, self.channels), bearings)
        strip = strip.float().mul_(1 / 255) if strip.dtype == th.uint8 else strip
        vehicles, walkers, lines, road = strip.split([2, 3, len(LIGHTS), 1], dim=1)
        walkers = walkers * road  # the crowd on the sidewalk would hide the one who crosses
        # (batch, ages, 2, stations): whether a yellow or red line crosses the lane there, and whether a red one does.
        must_stop = (lines[..., IN_LANE].amax(dim=3)[:, :, None] > self.line_levels).float()
        summary = [
            *((actors[:, 0] * self.nearness[:, None]).amax(dim=1) for actors in (vehicles, walkers)),
            (must_stop * self.nearness).amax(dim=3).flatten(1),
            must_stop[:, 0, 0],  # a metre decides between stopping and going, which is little in the nearness
            bearings * BEARING_SCALE,
        ]
        sections = [actors.unflatten(2, (-1, SECTION_STATIONS)).transpose(1, 2) for actors in (vehicles, walkers)]
        vectors = {"birdview": th.cat(summary, dim=1), "state": parts["state"] * self.state_scales}
        return super().begin(parts | vectors) | {SECTIONS: th.cat(sections, dim=2).flatten(2)}

    def finish(self, begun: Parts) -> th.Tensor:
        nearness, speed = th.broadcast_tensors(self.nearness[::SECTION_STATIONS] - 1, begun["state"][:, SPEED, None])
        hidden = self.on_pixels(begun[SECTIONS]) + self.on_place(th.stack([nearness, speed], dim=2))
        pooled = set_max(self.each_section(SECTION_GAIN * hidden.relu_()))
        return super().finish(begun | {"birdview": th.cat([begun["birdview"], pooled], dim=1)})


def _birdview_size(parts: dict[str, spaces.Space]) -> int:
    shapes = {key: space.shape or () for key, space in parts.items()}
    if shapes.get("birdview", ())[:1] != (N_CHANNELS,) or shapes.get("state") != (len(STATE_SCALES),):
        raise ValueError(
            f"RouteExtractor needs a birdview of {N_CHANNELS} channels and the state, but it got {shapes}. Observe "
            f"both, with env.birdview_channels={N_CHANNELS} and no stacked frames. Or set "
            "algo.policy_kwargs.features_extractor_class=FusionExtractor, which reads any observation."
        )
    return shapes["birdview"][-1]
