"""Vehicles that live only around the ego car. The numbers are those of Leaderboard 2's background activity.

Each lane that runs the ego car's way has two vehicles ahead and two behind. Each oncoming lane has a source ahead, and
so have most entries of the next junction. Only the lanes decide this, so traffic gives no hint of the route.
"""

from typing import NamedTuple

import numpy as np

from ....common.compiling import inlined
from ...actors import SAME_LEVEL_M, Actors
from .dice import hashed, uniform
from .sight import hidden_m, is_beyond
from .state import TrafficState, clear_slot
from .streets import Streets, entries_ahead, lanes_beside, place_beside, walk
from .vehicles import GENTLE_BRAKE_MPS2, GIVE_UP_STEPS, draw_vehicle, place_vehicle
from .walkers import first_walker_slot

N_VEHICLES = 40  # slots. Only a large junction fills them, and then the ego car's own lanes are served first.
PER_LANE = 2  # ahead of the ego car, and as many behind it
SPACING_M = 15
CLEAR_AT_START_M = 20.0
ONCOMING_M, ONCOMING_SPACING_M = 80, 40
WAKE_M, WAKE_S = 30.0, 1.5  # a junction's sources work once the ego car is this near
SOURCE_CHANCE, UPSTREAM_M, PER_ENTRY = 0.8, 40, 6
LEAD_M, LEAD_S = 30.0, 1.7  # a vehicle that is farther ahead slows down, to a halt after `SPACING_M` more
SLOWEST_LEAD = 0.7  # but to no less than this share of the ego car's speed
MOST_HASTE = 2.0  # a vehicle behind speeds up to this many times its cruising speed, after `SPACING_M`

STRIDE_M = 3.0  # more than a vehicle drives in the step in which it appears
AHEAD_M, BEHIND_M = 70.0, 20.0  # vehicles live up to this far beyond the distance that hides them
SEARCH_STEPS, SEARCH_STEP_M = 12, 4  # where a source cannot be, it moves on by steps
CLEAR_M = 10.0  # from a new vehicle to any other in its lane, besides the braking distance of one behind it
SLOPE = 0.1  # the steepest road
BESIDE_M = 2.5  # a vehicle that is this far to the side, on a parallel course, is in another lane


class Sources(NamedTuple):
    """What the sources of one environment need to know. It is made anew for each call of `tend_vehicles`."""

    streets: Streets
    places: np.ndarray  # (n_vehicles,) scratch: each vehicle's place, or -1 for an empty slot
    hidden_m: float  # nothing is spawned nearer to the ego car
    is_start: bool  # of the episode, when vehicles are spawned at rest and all along the lanes


@inlined
def tend_vehicles(
    state: TrafficState, streets: Streets, places: np.ndarray, ego_node: int, salt: int, is_start: bool, i: int
) -> None:
    """Spawn the vehicles that are missing, set the pace of those in the ego car's lanes, and remove those left behind.

    :param ego_node: the lane node under the ego car, or -1 off the road, where nothing is spawned.
    :param salt: fixes for the episode which junction entries have a source.
    """
    actors, fleet = state.actors, state.fleet
    far_m = hidden_m(actors.speed[i, 0]) + STRIDE_M
    for v in range(len(places)):
        is_on_a_lane = actors.is_vehicle[i, v + 1] and fleet.next_node[i, v] >= 0
        places[v], fleet.haste[i, v] = streets.place_at[fleet.node[i, v]] if is_on_a_lane else -1, 1.0
    sources, leaders = Sources(streets, places, CLEAR_AT_START_M if is_start else far_m, is_start), 0
    if ego_node >= 0:
        leaders = _feed_street(state, sources, ego_node, i)
        _feed_junction(state, sources, ego_node, salt, i)
    for v in range(len(places)):
        x, y = actors.position[i, v + 1, 0], actors.position[i, v + 1, 1]
        if actors.is_vehicle[i, v + 1] and not is_start and is_beyond(actors, i, x, y, far_m):
            is_coming = _is_coming(actors, i, x, y, actors.heading[i, v + 1, 0], actors.heading[i, v + 1, 1])
            is_wanted = (is_coming or leaders >> v & 1 == 1) and _is_in_reach(actors, i, x, y)
            if not is_wanted or fleet.standing_steps[i, v] > GIVE_UP_STEPS:
                clear_slot(actors, i, v + 1)


@inlined
def _is_coming(actors: Actors, i: int, x: float, y: float, cos: float, sin: float) -> bool:
    """Return whether a vehicle with this pose is not clearly driving away from the ego car."""
    dx, dy = x - actors.position[i, 0, 0], y - actors.position[i, 0, 1]
    away_m = dx * cos + dy * sin
    return away_m < 0 or away_m**2 < 0.1 * (dx**2 + dy**2)


@inlined
def _is_in_reach(actors: Actors, i: int, x: float, y: float) -> bool:
    """Return whether a point lies in the disc in which vehicles live, whose centre is ahead of the ego car."""
    shift_m, radius_m = (AHEAD_M - BEHIND_M) / 2, hidden_m(actors.speed[i, 0]) + (AHEAD_M + BEHIND_M) / 2
    return not is_beyond(
        actors, i, x - shift_m * actors.heading[i, 0, 0], y - shift_m * actors.heading[i, 0, 1], radius_m
    )


@inlined
def _feed_street(state: TrafficState, sources: Sources, ego_node: int, i: int) -> int:
    """Fill the lanes of the ego car's street. Return a bit for each vehicle ahead of it that goes its way."""
    streets, leaders = sources.streets, 0
    # At speed, a vehicle could not keep up its pace if it appeared within its braking distance of the next one.
    spacing_m = SPACING_M + int(state.actors.speed[i, 0] ** 2 / (2 * GENTLE_BRAKE_MPS2))
    for lane in lanes_beside(streets, ego_node):
        place, is_same_way = place_beside(streets, ego_node, lane)
        # Up to two tries on each side. Oncoming lanes need a second only at the start.
        for side in range(-1, 2 if is_same_way else 0, 2):
            if is_same_way:
                found, count = _pace_lane(state, sources, place, side, i)
                leaders |= found if side > 0 else 0
                first_m, apart_m, n_tries = int(sources.hidden_m), spacing_m, PER_LANE
            else:
                first_m, apart_m, n_tries, count = ONCOMING_M, ONCOMING_SPACING_M, 1 + sources.is_start, 0
            if sources.is_start:  # so that episodes do not all start alike
                first_m += int(uniform(state.seeds, i, 0.0, 0.5 * apart_m)) - (0 if is_same_way else 3 * apart_m // 2)
            for tried in range(n_tries):
                if count < n_tries:
                    v = _spawn(state, sources, place, side * (first_m + tried * apart_m), apart_m, not is_same_way, i)
                    count += v >= 0
                    leaders |= 1 << v if v >= 0 and side > 0 else 0
    return leaders


@inlined
def _pace_lane(state: TrafficState, sources: Sources, place: int, side: int, i: int) -> tuple[int, int]:
    """Find the vehicles in a lane, ahead of a place (`side` 1) or behind it (-1), and keep them near the ego car.

    Return a bit for each, and their number.
    """
    streets, places, fleet, speed = sources.streets, sources.places, state.fleet, abs(state.actors.speed[i, 0])
    reach_m = hidden_m(speed) + (AHEAD_M if side > 0 else BEHIND_M)
    own = stretch = streets.stretch_at[place]
    found, count, passed_m, start = 0, 0, 0, place
    while stretch >= 0 and passed_m < reach_m:
        low, high = (start, streets.first[stretch + 1]) if side > 0 else (streets.first[stretch], start)
        for v in range(len(places)):
            if low <= places[v] < high:
                found, count = found | 1 << v, count + 1
                if side < 0:
                    fleet.haste[i, v] = min(1 + (passed_m + start - places[v]) / SPACING_M, MOST_HASTE)
        passed_m += high - low
        stretch = streets.after[stretch] if side > 0 else streets.before[stretch]
        start = streets.first[stretch + (side < 0)]
    # A vehicle that waited beyond a junction, or at the head of a long queue, could hold up the ego car for ever.
    if side > 0 and count <= PER_LANE:
        for v in range(len(places)):
            if place <= places[v] < streets.first[own + 1]:
                scale = state.pieces.table[state.pieces.piece_at[fleet.node[i, v]]]["limit_scale"]
                share = 1 - (places[v] - place - LEAD_M - LEAD_S * speed) / SPACING_M
                fleet.haste[i, v] = min(max(share, SLOWEST_LEAD * speed / (scale * fleet.cruise_mps[i, v])), 1.0)
    return found, count


@inlined
def _feed_junction(state: TrafficState, sources: Sources, ego_node: int, salt: int, i: int) -> None:
    streets, places = sources.streets, sources.places
    wake_m = WAKE_M + WAKE_S * abs(state.actors.speed[i, 0])
    for entry in streets.entries[entries_ahead(streets, streets.place_at[ego_node], wake_m)]:
        start, end = streets.first[entry], streets.first[entry + 1]
        # The town's first node makes the draw independent of which other towns are loaded.
        town_start = state.lanes.first_node[state.lanes.first_segment[state.towns[i]]]
        if hashed(salt + streets.nodes[start] - town_start) >= SOURCE_CHANCE or _is_own(streets, ego_node, entry):
            continue
        count = 0
        for place in places:
            count += (start <= place) & (place < end)
        for tried in range(UPSTREAM_M // SPACING_M + 1 if sources.is_start else 1):
            if count < PER_ENTRY:
                count += _spawn(state, sources, end - 1, tried * SPACING_M - UPSTREAM_M, SPACING_M, True, i) >= 0


@inlined
def _is_own(streets: Streets, ego_node: int, stretch: int) -> bool:
    """Return whether a stretch is the one by which the ego car comes, or lies beside that."""
    for lane in lanes_beside(streets, ego_node):
        place, is_same_way = place_beside(streets, ego_node, lane)
        own = streets.stretch_at[place]
        if is_same_way and stretch in (own, streets.before[own]):
            return True
    return False


@inlined
def _spawn(
    state: TrafficState, sources: Sources, place: int, metres: int, spacing_m: int, must_come: bool, i: int
) -> int:
    """Spawn a vehicle this far along the lane from a place, or a little farther. Return its index, or -1 for none.

    :param must_come: it must be heading for the ego car, or else it would be removed at once.
    """
    streets, places, actors, lanes, fleet = sources.streets, sources.places, state.actors, state.lanes, state.fleet
    place = _find_hidden_place(state, sources, walk(streets, place, metres), 1 if metres > 0 else -1, i)
    if place < 0:
        return -1
    stretch, node, free = streets.stretch_at[place], streets.nodes[place], -1
    low, high = max(place - spacing_m + 1, streets.first[stretch]), min(place + spacing_m, streets.first[stretch + 1])
    for other in places:
        if low <= other < high:
            return -1
    x, y, cos, sin = lanes.position[node, 0], lanes.position[node, 1], lanes.heading[node, 0], lanes.heading[node, 1]
    is_wanted = _is_in_reach(actors, i, x, y) and (
        _is_coming(actors, i, x, y, cos, sin) or not (must_come or metres < 0)
    )
    for v in range(len(places) - 1, -1, -1):
        free = free if actors.is_vehicle[i, v + 1] else v
    if free < 0 or not is_wanted or not _has_room(state, i, node):
        return -1
    draw_vehicle(fleet, actors, state.seeds, i, free, state.cruise_mps)
    place_vehicle(fleet, actors, lanes, i, free, node)
    places[free] = place
    if not sources.is_start:
        scale = state.pieces.table[state.pieces.piece_at[node]]["limit_scale"]
        actors.speed[i, free + 1], fleet.is_new[i, free] = fleet.cruise_mps[i, free] * scale, True
    return free


@inlined
def _find_hidden_place(state: TrafficState, sources: Sources, place: int, side: int, i: int) -> int:
    """Return the first place from this one on, ahead or behind, at which a vehicle may appear; or -1."""
    streets, nodes = sources.streets, state.lanes.position
    for _ in range(SEARCH_STEPS):
        if place < 0:
            break
        node = streets.nodes[place]
        if streets.can_spawn[place] and is_beyond(state.actors, i, nodes[node, 0], nodes[node, 1], sources.hidden_m):
            return place
        place = walk(streets, place, side * SEARCH_STEP_M)
    return -1


@inlined
def _has_room(state: TrafficState, i: int, node: int) -> bool:
    """Return whether a vehicle at this node would be clear of every actor, and whoever comes from behind could stop."""
    actors, position, first_walker = (
        state.actors,
        state.lanes.position[node],
        first_walker_slot(state.crowd, state.actors),
    )
    cos, sin = state.lanes.heading[node, 0], state.lanes.heading[node, 1]
    for slot in range(actors.speed.shape[1]):
        is_on_the_road = actors.is_vehicle[i, slot] or state.is_static[i, slot]
        if not (is_on_the_road or (slot >= first_walker and state.crowd.is_crossing[i, slot - first_walker])):
            continue
        dx, dy = position[0] - actors.position[i, slot, 0], position[1] - actors.position[i, slot, 1]
        its_cos, its_sin = actors.heading[i, slot, 0], actors.heading[i, slot, 1]
        is_parallel = abs(cos * its_cos + sin * its_sin) > 0.95
        is_beside = is_parallel and min(abs(dy * cos - dx * sin), abs(dy * its_cos - dx * its_sin)) > BESIDE_M
        braking_m = actors.speed[i, slot] ** 2 / (2 * GENTLE_BRAKE_MPS2) if dx * its_cos + dy * its_sin > 0 else 0.0
        is_near = dx**2 + dy**2 < (CLEAR_M + braking_m) ** 2
        if (
            is_near
            and not is_beside
            and abs(position[2] - actors.position[i, slot, 2]) < SAME_LEVEL_M + SLOPE * braking_m
        ):
            return False
    return True
