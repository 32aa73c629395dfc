"""Walkers that live only in a disc around the ego car, as densely as `env.walkers` would fill the whole town.

When the disc moves, the sidewalks that enter it get walkers, and those that leave it lose theirs. A walker who reaches
its edge turns back, in place of the one who would have come in.
"""

import math

import numpy as np

from ....common.compiling import inlined, widen
from ....common.grid import Grid, entries_at
from ...actors import Actors
from ...world import CLEAR_OF_CAR_M
from .dice import uniform
from .records import Record, record_type
from .sight import Ego, hidden_m, is_beyond
from .state import clear_slot
from .walkers import spawn_walker, turn_back

SLACK_M = 4.0  # the disc follows once the ego car's place and speed have moved its edge by this
MARGIN_M = SLACK_M + 4.0  # from the distance that hides walkers to the edge; it also covers a step at top speed
STRIDE_M = 1.0  # more than a walker is shifted from its node and walks in its first step
CELL_M = 16.0  # of the grid of sidewalk nodes
N_PROBES = 64  # places at which a town's densest sidewalks are looked for

DISC = record_type(
    x=float,
    y=float,
    radius_m=float,  # 0 until it is first filled
    per_node=float,  # the mean number of walkers at a sidewalk node
    most=np.int64,  # the slots that they may use
)


def count_walker_slots(sidewalks: np.ndarray, n_walkers: int, top_mps: float) -> int:
    """Return how many of a town's walkers its fullest disc holds at that speed, with room for chance."""
    if not n_walkers:
        return 0
    radius_m, points = hidden_m(top_mps) + MARGIN_M, sidewalks["x"] + 1j * sidewalks["y"]
    probes = points[:: math.ceil(len(points) / N_PROBES)]
    mean = n_walkers * max((np.abs(points - probe) < radius_m).mean() for probe in probes)
    return min(math.ceil(mean + 2 * math.sqrt(mean)), n_walkers)


@inlined
def must_move(disc: Record, ego: Ego) -> bool:
    slack_m = SLACK_M - abs(hidden_m(ego.speed_mps) + MARGIN_M - disc.radius_m)
    return disc.most > 0 and (slack_m < 0 or is_beyond(ego, disc.x, disc.y, slack_m))


@inlined
def remove_walkers(ego: Ego, episode: Record, actors: Actors, i: int, first_slot: int) -> None:
    """Remove those who will be outside the disc once it has moved."""
    radius_m, n_slots = hidden_m(ego.speed_mps) + MARGIN_M, 0
    for slot in range(first_slot, first_slot + episode.n_walker_slots):
        if (
            is_beyond(ego, actors.position[i, slot, 0], actors.position[i, slot, 1], radius_m)
            & actors.is_walker[i, slot]
        ):
            clear_slot(actors, i, slot)
        n_slots = slot + 1 - first_slot if actors.is_walker[i, slot] else n_slots
    episode.n_walker_slots = n_slots


@inlined
def move_disc(
    disc: Record,
    ego: Ego,
    episode: Record,
    crowd: np.ndarray,
    actors: Actors,
    i: int,
    sidewalks: np.ndarray,
    grid: Grid,
    town: int,
) -> None:
    """Centre the disc on the ego car, and put walkers on the sidewalks that it did not cover before."""
    old_x, old_y, old_m, radius_m = disc.x, disc.y, disc.radius_m, hidden_m(ego.speed_mps) + MARGIN_M
    disc.x, disc.y, disc.radius_m = ego.x, ego.y, radius_m
    clear_m = (hidden_m(ego.speed_mps) if old_m else CLEAR_OF_CAR_M) + STRIDE_M
    first_slot, w, to_next = actors.speed.shape[1] - len(crowd), 0, _draw_gap(disc, episode)
    for row in range(math.floor((ego.y - radius_m) / CELL_M), math.floor((ego.y + radius_m) / CELL_M) + 1):
        for column in range(math.floor((ego.x - radius_m) / CELL_M), math.floor((ego.x + radius_m) / CELL_M) + 1):
            x, y = (column + 0.5) * CELL_M, (row + 0.5) * CELL_M
            if (abs(x - old_x) + CELL_M / 2) ** 2 + (abs(y - old_y) + CELL_M / 2) ** 2 < old_m**2:
                continue
            for entry in entries_at(grid, town, x, y):
                node = sidewalks[grid.items[entry]]
                # The grid repeats, so a cell also lists nodes of other cells.
                is_here = (math.floor(node.x / CELL_M) == column) & (math.floor(node.y / CELL_M) == row)
                is_new = is_here & ((node.x - old_x) ** 2 + (node.y - old_y) ** 2 >= old_m**2)
                squared = (node.x - ego.x) ** 2 + (node.y - ego.y) ** 2
                to_next -= is_new & (clear_m**2 < squared) & (squared < radius_m**2)
                while to_next < 0:
                    while w < disc.most and actors.is_walker[i, first_slot + w]:
                        w += 1
                    if w == disc.most:
                        return
                    spawn_walker(crowd[w], actors, i, first_slot + w, sidewalks, widen(grid.items[entry]), episode)
                    episode.n_walker_slots = max(episode.n_walker_slots, w + 1)
                    to_next += _draw_gap(disc, episode)


@inlined
def _draw_gap(disc: Record, episode: Record) -> float:
    """Return the nodes from one walker to the next. Exponential gaps scatter walkers as independent places would."""
    return -math.log(1 - uniform(episode, 0.0, 1.0)) / disc.per_node


@inlined
def turn_back_at_the_edge(disc: Record, crowd: np.ndarray, actors: Actors, i: int, first_slot: int) -> None:
    for w in range(len(crowd)):
        slot = first_slot + w
        dx, dy = actors.position[i, slot, 0] - disc.x, actors.position[i, slot, 1] - disc.y
        is_leaving = dx * actors.heading[i, slot, 0] + dy * actors.heading[i, slot, 1] > 0  # never in an empty slot
        if is_leaving & (dx**2 + dy**2 > disc.radius_m**2) and not crowd[w].is_crossing:
            turn_back(crowd[w])
