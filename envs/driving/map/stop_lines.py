"""Where cars must stop for a light or a sign: across their lane, at the entry of the junction."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .network import RoadNetwork
from .opendrive.roads import LaneKey, Signal
from .towns import Town


class StopLines(NamedTuple):
    """Of several towns. Town t has the rows first[t]:first[t + 1]."""

    first: np.ndarray
    position: np.ndarray  # (m, 3) the middle of the line
    heading: np.ndarray  # (m, 2) the unit vector of the traffic that crosses it
    width_m: np.ndarray  # of the lane
    is_light: np.ndarray  # or else a stop sign
    stretch: np.ndarray  # of its town: the one that ends at the line
    group: np.ndarray  # within its town: the lights that take turns
    turn: np.ndarray  # within its group
    n_turns: np.ndarray

    def of_town(self, town: int) -> slice:
        return slice(self.first[town], self.first[town + 1])


def governed_stretches(town: Town) -> dict[int, Signal]:
    """The stretches that end at a stop line, in order. Where a lane has both, the light counts and not the sign."""
    network = town.network
    lanes: dict[LaneKey, list[int]] = defaultdict(list)
    for index, stretch in enumerate(network.stretches):
        lanes[stretch.lane].append(index)
    governed: dict[int, Signal] = {}
    for signal in sorted(town.road_map.signals, key=lambda signal: signal.is_light):
        stretches = lanes[signal.lane]
        nearest = stretches[min(int(signal.share * len(stretches)), len(stretches) - 1)]
        governed |= dict.fromkeys(_entries(network, nearest), signal)
    return dict(sorted(governed.items()))


def build_stop_lines(towns: Sequence[Town], governed: Sequence[dict[int, Signal]]) -> StopLines:
    rows = []
    for town, signals in zip(towns, governed):
        places = {index: _junction_after(town.network, index) or signal.turn[1] for index, signal in signals.items()}
        groups = list(dict.fromkeys(places.values()))
        for index, signal in signals.items():
            stretch = town.network.stretches[index]
            rivals = (other for at, other in signals.items() if places[at] == places[index] and other.is_light)
            turns = sorted({signal.turn, *(other.turn for other in rivals)})
            timing = groups.index(places[index]), turns.index(signal.turn), len(turns)
            rows.append(
                (*stretch.points[-1], *stretch.headings()[-1], stretch.width_m, signal.is_light, index, *timing)
            )
    table = np.array(rows, float).reshape(-1, 11)
    first = np.cumsum([0, *map(len, governed)])
    position, heading, width_m = table[:, :3].copy(), table[:, 3:5].copy(), table[:, 5].copy()
    return StopLines(first, position, heading, width_m, table[:, 6] > 0, *table[:, 7:].T.astype(np.int64, order="C"))


def _entries(network: RoadNetwork, stretch: int) -> list[int]:
    """The stretch itself; or, if it lies in a junction, those by which cars come to it from outside."""
    junction = network.stretches[stretch].junction
    if junction is None:
        return [stretch]
    seen = [stretch]
    for inside in seen:
        if network.stretches[inside].junction == junction:
            seen += [before for before in network.preceding(inside) if before not in seen]
    return [index for index in seen if network.stretches[index].junction != junction]


def _junction_after(network: RoadNetwork, stretch: int) -> str | None:
    return next((network.stretches[after].junction for after in network.following(stretch)), None)
