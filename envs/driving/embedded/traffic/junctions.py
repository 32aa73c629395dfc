"""Junctions, as traffic needs them to give way.

A passage is one path through a junction. Two passages conflict if cars on them could touch. A gate is a lane node at
which a vehicle may have to wait: the first node of a passage, or the node at a stop line.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....common.compiling import compiled
from ...actors import Actors
from ...map.lanes import Lanes
from ...map.network import RoadNetwork
from ...map.stop_lines import StopLines
from ...map.towns import Town
from ...map.turns import TIGHTEST_TURN_M
from ...world import Lights

CONFLICT_M = 3.0  # cars on two centre lines this near each other could touch
SWING_M = 0.7  # and this much farther in a turn so tight that a car's corners swing out of its lane
APPROACH_M = 12.0  # traffic gives way to the ego car once it is this near a junction
QUEUEING_M = 8.0  # but not if it stands farther back than this: it may be waiting for the vehicle that would give way
STANDING_MPS = 0.1
PATIENCE_STEPS = 40  # of standing, after which a vehicle may choose another way


class Junctions(NamedTuple):
    """The junctions of several towns. Town t has the passages first[t]:first[t + 1]. An index of -1 means none."""

    passage_at: np.ndarray  # for each lane node
    line_at: np.ndarray  # for each lane node: the stop line just before it, indexed within its town
    is_gate: np.ndarray  # for each lane node
    first: np.ndarray
    gate: np.ndarray  # each passage's first node
    exit: np.ndarray  # each passage's last node
    junction: np.ndarray  # for each passage, the first passage of its junction; a junction's passages are consecutive
    circle: np.ndarray  # (p, 3): x, y and radius of its junction
    conflicts: np.ndarray  # (p, most passages in a junction): whether it conflicts with each passage of its junction
    crosses_entry: np.ndarray  # the same shape: whether it conflicts with any passage that starts where that one does


def build_junctions(towns: Sequence[Town], lanes: Lanes, lines: StopLines) -> Junctions:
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
    is_gate = line_at >= 0
    is_gate[gate] = True
    circle = np.array(circles, float).reshape(-1, 3)
    return Junctions(passage_at, line_at, is_gate, np.array(first), gate, last, junctions, circle, *matrices)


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


@compiled
def track_ego_entry(
    ego_entry: np.ndarray, towns: np.ndarray, actors: Actors, lights: Lights, lanes: Lanes, junctions: Junctions
) -> None:
    """Set `ego_entry` to a passage that starts where the ego car enters, or has entered, a junction; else to -1.

    Traffic does not know the ego car's route, so it keeps clear of every passage from that entry.
    """
    nodes, headings, gates, circle = lanes.position, lanes.heading, junctions.gate, junctions.circle
    for i in range(len(towns)):
        (x, y, _), (cos, sin), entry = actors.position[i, 0], actors.heading[i, 0], ego_entry[i]
        if entry >= 0 and (x - circle[entry, 0]) ** 2 + (y - circle[entry, 1]) ** 2 > circle[entry, 2] ** 2:
            ego_entry[i] = -1
        is_standing = abs(actors.speed[i, 0]) < STANDING_MPS
        for passage in range(junctions.first[towns[i]], junctions.first[towns[i] + 1]):
            gate = gates[passage]
            dx, dy, ahead_x, ahead_y = x - nodes[gate, 0], y - nodes[gate, 1], headings[gate, 0], headings[gate, 1]
            past_m = dx * ahead_x + dy * ahead_y
            is_at_gate = -APPROACH_M < past_m < 2 and abs(dy * ahead_x - dx * ahead_y) < 2
            if is_at_gate and cos * ahead_x + sin * ahead_y > 0.5:
                line = junctions.line_at[gate]
                is_at_red = past_m < 0 and line >= 0 and lights.is_red[i, line]
                ego_entry[i] = -1 if is_at_red or (is_standing and past_m < -QUEUEING_M) else passage
                break


@compiled
def reconsider_turns(dice: np.ndarray, seen_from: np.ndarray, claims: np.ndarray, standing_steps: np.ndarray) -> None:
    """Let each vehicle that has waited for a while draw its next turn again. All arrays are (n_envs, n_vehicles).

    On a full roundabout, or round a small block, every vehicle may be waiting for room that the next one holds. One of
    them has to leave by another way.
    """
    for i in range(len(dice)):
        for v in range(dice.shape[1]):
            if claims[i, v] < 0 and standing_steps[i, v] % PATIENCE_STEPS == PATIENCE_STEPS - 1:
                dice[i, v], seen_from[i, v] = (dice[i, v] * 69069 + 1) & 0x7FFFFFFF, -1
