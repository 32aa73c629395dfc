"""Junctions, as traffic needs them to give way.

A passage is one path through a junction. Two passages conflict if cars on them could touch. A gate is a lane node at
which a vehicle may have to wait: the first node of a passage, or the node at a stop line.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....common.grid import Grid, grid_of_points
from ...map.lanes import Lanes
from ...map.network import RoadNetwork
from ...map.stop_lines import StopLines
from ...map.town_cache import cached_for_towns
from ...map.towns import Town
from ...map.turns import TIGHTEST_TURN_M
from .records import record_type, table

CONFLICT_M = 3.0  # cars on two centre lines this near each other could touch
SWING_M = 0.7  # and this much farther in a turn so tight that a car's corners swing out of its lane
APPROACH_M = 12.0  # traffic gives way to the ego car once it is this near a junction

PASSAGE = record_type(
    x=float,  # the centre and the radius of its junction
    y=float,
    radius_m=float,
    gate=np.int32,  # its first node
    exit=np.int32,  # its last node
    junction=np.int32,  # the first passage of its junction; a junction's passages are consecutive
)


class Junctions(NamedTuple):
    """The junctions of several towns."""

    passages: np.ndarray  # (p,) of `PASSAGE`
    conflicts: np.ndarray  # (p, most passages in a junction): whether it conflicts with each passage of its junction
    crosses_entry: np.ndarray  # the same shape: whether it conflicts with any passage that starts where that one does
    grid: Grid  # finds the passages whose gates a car may be approaching


class Layout(NamedTuple):
    """The junctions, and what they mean for each lane node. An index of -1 means none."""

    junctions: Junctions
    passage_at: np.ndarray
    line_at: np.ndarray  # the stop line just before the node, indexed within its town


@cached_for_towns
def build_layout(towns: Sequence[Town], lanes: Lanes, lines: StopLines) -> Layout:
    passage_at, line_at = np.full((2, len(lanes.position)), -1)
    first, circles, blocks = [0], [], []
    ends: list[tuple[int, int, int]] = []
    for index, town in enumerate(towns):
        starts = lanes.segment_starts(index)
        for line, segment in enumerate(lines.segment[lines.of_town(index)]):
            line_at[starts[town.network.following(segment)]] = line
        for chains in _passages(town.network):
            passages = [np.concatenate([np.arange(starts[s], starts[s + 1]) for s in chain]) for chain in chains]
            points = lanes.position[np.concatenate(passages), :2]
            centre, junction = (points.min(axis=0) + points.max(axis=0)) / 2, len(ends)
            for nodes in passages:
                passage_at[nodes] = len(ends)
                ends.append((nodes[0], nodes[-1], junction))
            circles += [(*centre, np.hypot(*(points - centre).T).max() + 1)] * len(passages)
            blocks.append(_conflicts([lanes.position[nodes] for nodes in passages]))
        first.append(len(ends))

    gate, last, junctions = np.array(ends, np.int64).reshape(-1, 3).T.copy()
    matrices = np.zeros((2, len(ends), max((block.shape[1] for block in blocks), default=0)), np.bool_)
    for start, block in zip(np.unique(junctions), blocks):
        matrices[:, start : start + block.shape[1], : block.shape[1]] = block
    x, y, radius_m = np.array(circles, float).reshape(-1, 3).T
    records = table(PASSAGE, len(ends), x=x, y=y, radius_m=radius_m, gate=gate, exit=last, junction=junctions)
    grid = grid_of_points(lanes.position[gate], APPROACH_M + 1, np.array(first), APPROACH_M)
    return Layout(Junctions(records, matrices[0], matrices[1], grid), passage_at, line_at)


def _passages(network: RoadNetwork) -> list[list[list[int]]]:
    """Return each junction's passages as chains of segments. A shared segment goes to the first chain to reach it."""
    junctions: dict[str, list[list[int]]] = defaultdict(list)
    taken: set[int] = set()
    for index, segment in enumerate(network.segments):
        name = segment.junction
        sources = network.preceding(index) if name is not None else []  # none leads into a turn that is too tight
        if name is not None and sources and all(network.segments[before].junction != name for before in sources):
            chain = [index]
            for link in chain:
                onward = [s for s in network.following(link) if network.segments[s].junction == name]
                chain += [s for s in onward if s not in taken]
                taken.update(onward)
            junctions[name].append(chain)
    return list(junctions.values())


def _conflicts(passages: list[np.ndarray]) -> np.ndarray:
    """Return `conflicts` and `crosses_entry` of one junction, (2, p, p). Passages from one entry never conflict."""
    points, starts = np.concatenate(passages), np.cumsum([0, *map(len, passages[:-1])])
    swings_m = [SWING_M * _is_tight(own) for own in passages]
    near = np.empty((len(passages), len(passages)))
    for row, (own, swing_m) in enumerate(zip(passages, swings_m)):
        gaps_m = np.linalg.norm(points - own[:, None], axis=2) - np.maximum(swing_m[:, None], np.concatenate(swings_m))
        near[row] = np.minimum.reduceat(gaps_m.min(axis=0), starts)
    same_entry = np.linalg.norm(points[starts] - points[starts][:, None], axis=2) < 1
    conflicts = (near < CONFLICT_M) & ~same_entry
    return np.stack([conflicts, conflicts @ same_entry])


def _is_tight(points: np.ndarray) -> np.ndarray:
    """Return whether the line through the points bends more tightly than a car can turn, at each of them."""
    steps = np.diff(points[:, 0] + 1j * points[:, 1])
    is_tight = np.zeros(len(points), np.bool_)
    is_tight[1:-1] = np.abs(np.angle(steps[1:] * steps[:-1].conj())) * TIGHTEST_TURN_M > np.abs(steps[1:])
    return is_tight
