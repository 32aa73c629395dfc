"""The stop lines of traffic lights and stop signs, which lie across a lane, usually at the entry of a junction."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .network import RoadNetwork, Segment, distances_along
from .opendrive.roads import LaneKey, Signal
from .town_cache import cached_for_towns
from .towns import Town
from .unusable import warn_of_signals

MAX_PHASES = 5  # with more, a red light lasts so long that a waiting car counts as blocked
PAST_STENCIL_WIDTHS = 0.45  # CARLA's trigger volume is centred on a stencil, and the stop line is its far edge
PARALLEL = 0.7  # two directions cross unless the absolute value of their cosine is above this


class StopLines(NamedTuple):
    """The stop lines of several towns. Town t has the rows first[t]:first[t + 1]."""

    first: np.ndarray
    position: np.ndarray  # (m, 3) the middle of the line
    heading: np.ndarray  # (m, 2) unit vectors in the direction of travel
    width_m: np.ndarray  # of the lane
    is_light: np.ndarray  # false for a stop sign
    segment: np.ndarray  # the segment at whose end traffic stops, indexed within its town
    group: np.ndarray  # the junction whose lights share a cycle, indexed within its town
    phase: np.ndarray  # the phase of that cycle in which the light is green
    n_phases: np.ndarray

    def of_town(self, town: int) -> slice:
        return slice(self.first[town], self.first[town + 1])


def governed_segments(town: Town) -> dict[int, Signal]:
    """Return the signal of each segment that ends at a stop line, by segment.

    A light overrides a stop sign, and that overrides a painted one.
    """
    network = town.network
    lanes: dict[LaneKey, list[int]] = defaultdict(list)
    for index, segment in enumerate(network.segments):
        lanes[segment.lane].append(index)
    governed: dict[int, Signal] = {}
    for signal in sorted(town.road_map.signals, key=lambda signal: (signal.is_light, not signal.is_painted)):
        segments = lanes[signal.lane]
        nearest = segments[min(int(signal.share * len(segments)), len(segments) - 1)]
        governed |= dict.fromkeys(_entries(network, nearest), signal)
    return dict(sorted(governed.items()))


@cached_for_towns
def build_stop_lines(towns: Sequence[Town], with_signals: bool) -> StopLines:
    rows, governed = [], [governed_segments(town) if with_signals else {} for town in towns]
    for town, signals in zip(towns, governed):
        if with_signals:
            warn_of_signals(town.name, town.road_map)
        groups: dict[tuple[str, str], dict[int, Signal]] = defaultdict(dict)
        for index, signal in signals.items():
            groups[_group_of(town.network, index, signal)][index] = signal
        timings = {
            index: (group, *timing)
            for group, members in enumerate(groups.values())
            for index, timing in _timings(town.network, members).items()
        }
        for index, signal in signals.items():
            segment = town.network.segments[index]
            pose = _painted_pose(town.network, signal) if signal.is_painted else _pose(segment, -1)
            rows.append((*pose, segment.width_m, signal.is_light, index, *timings[index]))
    table = np.array(rows, float).reshape(-1, 11)
    first = np.cumsum([0, *map(len, governed)])
    position, heading, width_m = table[:, :3].copy(), table[:, 3:5].copy(), table[:, 5].copy()
    return StopLines(first, position, heading, width_m, table[:, 6] > 0, *table[:, 7:].T.astype(np.int64, order="C"))


def _pose(segment: Segment, point: int) -> tuple[float, ...]:
    return *segment.points[point], *segment.headings()[point]


def _painted_pose(network: RoadNetwork, signal: Signal) -> tuple[float, ...]:
    """Return the position and heading of a line just past a stencil, or at the end of its lane if that comes first."""
    segments = [segment for segment in network.segments if segment.lane == signal.lane]
    lane = segments[0]._replace(points=np.concatenate([segments[0].points[:1], *(s.points[1:] for s in segments)]))
    along_m = distances_along(lane.points)
    line_m = signal.share * along_m[-1] + PAST_STENCIL_WIDTHS * lane.width_m
    return _pose(lane, int(np.abs(along_m - line_m).argmin()))


def _entries(network: RoadNetwork, segment: int) -> list[int]:
    """Return the segment itself or, if it lies in a junction, the segments outside that lead to it."""
    junction = network.segments[segment].junction
    if junction is None:
        return [segment]
    seen = [segment]
    for inside in seen:
        if network.segments[inside].junction == junction:
            seen += [before for before in network.preceding(inside) if before not in seen]
    return [index for index in seen if network.segments[index].junction != junction]


def _group_of(network: RoadNetwork, segment: int, signal: Signal) -> tuple[str, str]:
    """Return a name that the stop lines with a common cycle share."""
    if junction := next((network.segments[after].junction for after in network.following(segment)), None):
        return "junction", junction
    return ("controller", signal.phase[1]) if signal.phase else ("road", network.segments[segment].lane.road)


def _timings(network: RoadNetwork, signals: dict[int, Signal]) -> dict[int, tuple[int, int]]:
    """Return the phase and the number of phases of each stop line of one group.

    Controllers take turns. Roads take turns instead where there is no controller, or where one would give green to
    directions that cross: SUMO writes a single controller for a whole junction.
    """
    controlled: dict[tuple[float, str] | None, list[int]] = defaultdict(list)
    for index, signal in signals.items():
        if signal.is_light:
            controlled[signal.phase].append(index)
    turns = {}
    for phase, indices in controlled.items():
        headings = np.array([network.segments[index].headings()[-1] for index in indices])
        by_road = phase is None or np.abs(headings @ headings.T).min() < PARALLEL
        for index in indices:
            turns[index] = phase or (0.0, ""), network.segments[index].lane.road if by_road else ""
    order = sorted(set(turns.values()))
    n_phases = min(len(order), MAX_PHASES)
    return {index: (order.index(turns[index]) % n_phases, n_phases) if index in turns else (0, 1) for index in signals}
