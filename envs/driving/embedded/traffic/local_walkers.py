"""Walkers that live only in a disc around the ego car, as densely as `env.walkers` would fill the whole town.

When the disc moves, the sidewalks that enter it get walkers, and those that leave it lose theirs. A walker who reaches
its edge turns back, in place of the one who would have come in.
"""

import math
from typing import NamedTuple

import numpy as np

from ....common.compiling import inlined
from ...world import CLEAR_OF_CAR_M
from .cells import Cells, members_near, rows_near
from .dice import uniform
from .sight import hidden_m, is_beyond
from .state import TrafficState, clear_slot
from .walkers import first_walker_slot, spawn_walker, turn_back

SLACK_M = 4.0  # the disc follows once the ego car's place and speed have moved its edge by this
MARGIN_M = SLACK_M + 4.0  # from the distance that hides walkers to the edge; it also covers a step at top speed
N_PROBES = 64  # places at which a town's densest sidewalks are looked for


class Discs(NamedTuple):
    """Each environment's disc of walkers."""

    circle: np.ndarray  # (n_envs, 3): x, y and radius
    per_node: np.ndarray  # (n_envs,) the mean number of walkers at a sidewalk node
    most: np.ndarray  # (n_envs,) the slots that they may use

    @classmethod
    def empty(cls, n_envs: int) -> "Discs":
        return cls(np.zeros((n_envs, 3)), np.zeros(n_envs), np.zeros(n_envs, np.int64))


def count_walker_slots(nodes: np.ndarray, n_walkers: int, top_mps: float) -> int:
    """Return how many of a town's walkers its fullest disc holds at that speed, with room for chance.

    :param nodes: (m, 3), the town's sidewalk nodes.
    """
    if not n_walkers:
        return 0
    radius_m, probes = hidden_m(top_mps) + MARGIN_M, nodes[:: math.ceil(len(nodes) / N_PROBES)]
    mean = n_walkers * max((np.hypot(*(nodes - probe)[:, :2].T) < radius_m).mean() for probe in probes)
    return min(math.ceil(mean + 2 * math.sqrt(mean)), n_walkers)


@inlined
def must_move(discs: Discs, state: TrafficState, i: int) -> bool:
    actors, circle = state.actors, discs.circle[i]
    slack_m = SLACK_M - abs(hidden_m(actors.speed[i, 0]) + MARGIN_M - circle[2])
    return slack_m < 0 or is_beyond(actors, i, circle[0], circle[1], slack_m)


@inlined
def move_disc(discs: Discs, state: TrafficState, cells: Cells, i: int) -> None:
    """Centre the disc on the ego car. At the start of an episode its radius is 0, so all of it is filled."""
    actors, crowd, nodes, town = state.actors, state.crowd, state.sidewalks.position, state.towns[i]
    old_x, old_y, old_m = discs.circle[i, 0], discs.circle[i, 1], discs.circle[i, 2]
    x, y, radius_m = actors.position[i, 0, 0], actors.position[i, 0, 1], hidden_m(actors.speed[i, 0]) + MARGIN_M
    discs.circle[i, 0], discs.circle[i, 1], discs.circle[i, 2] = x, y, radius_m
    # After a crash the disc shrinks at once, and a car that is put elsewhere leaves it.
    clear_m = hidden_m(actors.speed[i, 0]) + 1 if old_m else CLEAR_OF_CAR_M
    first_slot, w = first_walker_slot(crowd, actors), 0
    for slot in range(first_slot, first_slot + discs.most[i]):
        if actors.is_walker[i, slot] and is_beyond(
            actors, i, actors.position[i, slot, 0], actors.position[i, slot, 1], radius_m
        ):
            clear_slot(actors, i, slot)
            crowd.is_crossing[i, slot - first_slot] = False
    to_next = _draw_gap(discs, state, i)  # in nodes
    for row in rows_near(cells, town, y, radius_m):
        for node in cells.members[members_near(cells, town, row, x, radius_m)]:
            squared = (nodes[node, 0] - x) ** 2 + (nodes[node, 1] - y) ** 2
            is_new = (nodes[node, 0] - old_x) ** 2 + (nodes[node, 1] - old_y) ** 2 >= old_m**2
            to_next -= is_new & (clear_m**2 < squared) & (squared < radius_m**2)
            while to_next < 0:
                while w < discs.most[i] and actors.is_walker[i, first_slot + w]:
                    w += 1
                if w == discs.most[i]:
                    return
                spawn_walker(crowd, actors, state.sidewalks, state.seeds, i, w, node)
                to_next += _draw_gap(discs, state, i)


@inlined
def _draw_gap(discs: Discs, state: TrafficState, i: int) -> float:
    """Return the nodes from one walker to the next. Exponential gaps scatter walkers as independent places would."""
    return -math.log(1 - uniform(state.seeds, i, 0.0, 1.0)) / discs.per_node[i]


@inlined
def turn_back_at_the_edge(discs: Discs, state: TrafficState, i: int) -> None:
    actors, crowd, circle, first_slot = (
        state.actors,
        state.crowd,
        discs.circle[i],
        first_walker_slot(state.crowd, state.actors),
    )
    for w in range(discs.most[i]):
        slot = first_slot + w
        dx, dy = actors.position[i, slot, 0] - circle[0], actors.position[i, slot, 1] - circle[1]
        is_leaving = dx * actors.heading[i, slot, 0] + dy * actors.heading[i, slot, 1] > 0  # never in an empty slot
        if is_leaving & (dx**2 + dy**2 > circle[2] ** 2) and not crowd.is_crossing[i, w]:
            turn_back(crowd, i, w)
