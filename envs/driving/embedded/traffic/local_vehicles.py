"""Vehicles that live only around the ego car. The numbers are those of Leaderboard 2's background activity.

Each lane that runs the ego car's way has two vehicles ahead and two behind. Each oncoming lane has a source ahead, and
so have most entries of the next junction. Only the lanes decide this, so traffic gives no hint of the route.
"""

from typing import NamedTuple

import numpy as np

from ....common.compiling import inlined, widen
from ...actors import SAME_LEVEL_M, Actors
from .dice import hashed, uniform
from .records import Record, record_type
from .sight import Ego, hidden_m, is_beyond
from .state import clear_slot
from .streets import Streets, junction_ahead, lanes_beside, place_beside, walk
from .vehicles import GENTLE_BRAKE_MPS2, GIVE_UP_STEPS, draw_vehicle, place_vehicle

N_VEHICLES = 40  # slots. Only a large junction fills them, and then the ego car's own street is served first.
PER_LANE = 2  # ahead of the ego car, and as many behind it
SPACING_M = 15
CLEAR_AT_START_M = 20
ONCOMING_M, ONCOMING_SPACING_M = 80, 40
WAKE_M, WAKE_S = 30.0, 1.5  # a junction's sources work once the ego car is this near
SOURCE_CHANCE, UPSTREAM_M, PER_ENTRY = 0.8, 40, 6
LEAD_M, LEAD_S = 30.0, 1.7  # a vehicle that is farther ahead slows down, to a halt after `SPACING_M` more
SLOWEST_LEAD = 0.7  # but to no less than this share of the ego car's speed
MOST_HASTE = 2.0  # a vehicle behind speeds up to this many times its cruising speed, after `SPACING_M`

STRIDE_M = 3.0  # more than any car drives in a step
AHEAD_M, BEHIND_M = 70.0, 20.0  # vehicles live up to this far beyond the distance that hides them
SEARCH_STEPS, SEARCH_STEP_M = 12, 4  # where a vehicle may not appear, its source moves on by steps
CLEAR_M = 10.0  # from a new vehicle to any other in its lane, besides the braking distance of one behind it
BESIDE_M = 2.5  # a vehicle that is this far to the side, on a parallel course, is in another lane
STEEPEST_SLOPE = 0.1
WAITING_MPS = 2.0
MOST_SOURCES = 64  # far more than there are slots to fill

# A wish for vehicles at `metres` along the lane from a place; backwards if that is negative.
SOURCE = record_type(
    place=np.int64,
    metres=np.int64,
    spacing_m=np.int64,  # from any other vehicle on its stretch. Further tries are that much farther out.
    n_tries=np.int64,
    n_wanted=np.int64,
)


class Survey(NamedTuple):
    """One environment's vehicles on their streets, at one moment."""

    ego: Ego
    is_start: bool  # of the episode, when vehicles are spawned at rest and all along the lanes
    episode: Record
    fleet: np.ndarray  # (n_vehicles,)
    places: np.ndarray  # (n_vehicles,) scratch: each vehicle's place, or -1 for none
    sources: np.ndarray  # (MOST_SOURCES,) scratch, of `SOURCE`
    nodes: np.ndarray
    streets: Streets


@inlined
def _set_source(source: Record, place: int, metres: int, spacing_m: int, n_tries: int, n_wanted: int) -> None:
    source.place, source.metres, source.spacing_m = place, metres, spacing_m
    source.n_tries, source.n_wanted = n_tries, n_wanted


@inlined
def list_street_sources(survey: Survey, ego_node: int) -> tuple[int, int]:
    """List the sources of the ego car's street, and set the pace of the vehicles that go its way.

    Return the number of sources, and a bit for each of those vehicles that is ahead.
    """
    ego, sources, count, leaders = survey.ego, survey.sources, 0, 0
    for lane in lanes_beside(survey.streets, ego_node):
        place, is_same_way = place_beside(survey.streets, ego_node, lane)
        for side in range(-1, 2 if is_same_way else 0, 2):
            if is_same_way:
                found, n_found = _pace_lane(survey, place, side)
                leaders |= found if side > 0 else 0
                # At speed, a vehicle that appeared within its braking distance of the next would have to crawl.
                spacing_m = SPACING_M + int(ego.speed_mps**2 / (2 * GENTLE_BRAKE_MPS2))
                metres, n_tries, n_wanted = int(hidden_m(ego.speed_mps) + STRIDE_M), PER_LANE, PER_LANE - n_found
                if side < 0 and ego.speed_mps < WAITING_MPS and not survey.is_start:
                    n_wanted = 0  # an endless stream past a waiting car would never let it change lane
            else:
                n_tries = n_wanted = ONCOMING_M // ONCOMING_SPACING_M if survey.is_start else 1
                metres, spacing_m = ONCOMING_M, ONCOMING_SPACING_M
            if survey.is_start:  # with some scatter, so that episodes do not all start alike
                metres = CLEAR_AT_START_M + int(uniform(survey.episode, 0.0, 0.5 * spacing_m))
            if n_wanted > 0 and count < len(sources):
                _set_source(sources[count], place, side * metres, spacing_m, n_tries, n_wanted)
                count += 1
    return count, leaders


@inlined
def _pace_lane(survey: Survey, place: int, side: int) -> tuple[int, int]:
    """Find the vehicles in a lane, ahead of a place (`side` 1) or behind it (-1), and keep them near the ego car.

    Return a bit for each that is worth keeping, and the number of all.
    """
    stretches, places, fleet, speed = survey.streets.stretches, survey.places, survey.fleet, survey.ego.speed_mps
    reach_m = hidden_m(speed) + (AHEAD_M if side > 0 else BEHIND_M)
    own = index = widen(survey.streets.places[place].stretch)
    found, count, passed_m, start, farthest, farthest_m = 0, 0, 0, place, 0, 0
    while index >= 0 and passed_m < reach_m:
        low, high = (start, stretches[index].end) if side > 0 else (stretches[index].first, start)
        for v in range(len(places)):
            if (low <= places[v]) & (places[v] < high):
                found, count, distance = found | 1 << v, count + 1, passed_m + abs(places[v] - start)
                if distance >= farthest_m:
                    farthest, farthest_m = v, distance
                if side < 0:
                    fleet[v].haste = min(1 + distance / SPACING_M, MOST_HASTE)
        passed_m += high - low
        index = stretches[index].after if side > 0 else stretches[index].before
        start = stretches[index].first if side > 0 else stretches[index].end
    # A vehicle that waited beyond a junction, or at the head of a long queue, could hold up the ego car for ever.
    if side > 0 and count <= PER_LANE:
        for v in range(len(places)):
            if (place <= places[v]) & (places[v] < stretches[own].end):
                share = 1 - (places[v] - place - LEAD_M - LEAD_S * speed) / SPACING_M
                least = SLOWEST_LEAD * speed / (survey.nodes[fleet[v].node].limit_scale * fleet[v].cruise_mps)
                fleet[v].haste = min(max(share, least), 1.0)
    return found & ~(1 << farthest) if count > PER_LANE else found, count


@inlined
def list_junction_sources(survey: Survey, ego_node: int, count: int) -> int:
    """Add the sources of the junction ahead to the `count` that are listed, and return the new count."""
    streets = survey.streets
    for row in junction_ahead(streets, streets.place_at[ego_node], WAKE_M + WAKE_S * survey.ego.speed_mps):
        index = streets.entries[row]
        entry, has_source = streets.stretches[index], count < len(survey.sources)
        for lane in lanes_beside(streets, ego_node):  # the ego car's own street has its own sources
            place, is_same_way = place_beside(streets, ego_node, lane)
            own = widen(streets.places[place].stretch)
            has_source &= not (is_same_way and index in (own, streets.stretches[own].before))
        if has_source and hashed(survey.episode.salt + entry.name) < SOURCE_CHANCE:
            n_wanted = PER_ENTRY
            for place in survey.places:
                n_wanted -= (entry.first <= place) & (place < entry.end)
            n_tries = UPSTREAM_M // SPACING_M + 1 if survey.is_start else 1
            metres = (n_tries - 1) * SPACING_M - UPSTREAM_M
            _set_source(survey.sources[count], entry.end - 1, metres, SPACING_M, n_tries, n_wanted)
            count += 1
    return count


@inlined
def find_place(survey: Survey, source: Record, tried: int) -> int:
    """Return a place at which a source may put a vehicle, as far as its own lane goes; or -1."""
    streets, ego, side = survey.streets, survey.ego, 1 if source.metres > 0 else -1
    near_m = float(CLEAR_AT_START_M) if survey.is_start else hidden_m(ego.speed_mps) + STRIDE_M
    place, metres = source.place, source.metres + side * tried * source.spacing_m
    for _ in range(SEARCH_STEPS):
        place, metres = walk(streets, place, metres), side * SEARCH_STEP_M
        if place < 0:
            break
        node = survey.nodes[streets.places[place].node]
        if streets.places[place].can_spawn and is_beyond(ego, node.x, node.y, near_m):
            stretch = streets.stretches[streets.places[place].stretch]
            low, high = max(place - source.spacing_m + 1, stretch.first), min(place + source.spacing_m, stretch.end)
            is_taken = False
            for other in survey.places:
                is_taken |= (low <= other) & (other < high)
            return (
                place
                if not is_taken and _is_wanted(ego, node.x, node.y, float(node.cos), float(node.sin), side > 0)
                else -1
            )
    return -1


@inlined
def _is_wanted(ego: Ego, x: float, y: float, cos: float, sin: float, is_leader: bool) -> bool:
    """Return whether a vehicle with this pose is near enough, and leads the ego car or does not drive away."""
    shift_m, radius_m = (AHEAD_M - BEHIND_M) / 2, hidden_m(ego.speed_mps) + (AHEAD_M + BEHIND_M) / 2
    away_m = (x - ego.x) * cos + (y - ego.y) * sin
    is_leaving = away_m > 0 and not is_beyond(ego, x, y, 3 * away_m)  # its course is within 70 degrees of straight away
    return (is_leader or not is_leaving) and not is_beyond(ego, x - shift_m * ego.cos, y - shift_m * ego.sin, radius_m)


@inlined
def has_room(node: Record, actors: Actors, i: int, is_static: np.ndarray, crowd: np.ndarray) -> bool:
    """Return whether a vehicle at this node would be clear of every actor, and whoever comes from behind could stop."""
    first_walker = actors.speed.shape[1] - len(crowd)
    for slot in range(actors.speed.shape[1]):
        is_crossing = actors.is_walker[i, slot] and (slot < first_walker or crowd[slot - first_walker].is_crossing)
        if not (actors.is_vehicle[i, slot] or is_static[i, slot] or is_crossing):
            continue
        dx, dy = node.x - actors.position[i, slot, 0], node.y - actors.position[i, slot, 1]
        cos, sin = actors.heading[i, slot, 0], actors.heading[i, slot, 1]
        is_parallel = abs(cos * node.cos + sin * node.sin) > 0.95
        is_beside = is_parallel and min(abs(dy * cos - dx * sin), abs(dy * node.cos - dx * node.sin)) > BESIDE_M
        braking_m = actors.speed[i, slot] ** 2 / (2 * GENTLE_BRAKE_MPS2) if dx * cos + dy * sin > 0 else 0.0
        is_level = abs(node.z - actors.position[i, slot, 2]) < SAME_LEVEL_M + STEEPEST_SLOPE * braking_m
        if dx**2 + dy**2 < (CLEAR_M + braking_m) ** 2 and is_level and not is_beside:
            return False
    return True


@inlined
def spawn_vehicle(survey: Survey, actors: Actors, i: int, place: int, cruise_mps: tuple[float, float]) -> None:
    """Put a vehicle in the first empty slot, if there is one."""
    for v in range(len(survey.fleet)):
        if not actors.is_vehicle[i, v + 1]:
            vehicle, node = survey.fleet[v], survey.streets.places[place].node
            draw_vehicle(vehicle, actors.extent[i, v + 1], cruise_mps, survey.episode)
            place_vehicle(vehicle, actors, i, v + 1, survey.nodes, node)
            survey.places[v] = place
            if not survey.is_start:
                actors.speed[i, v + 1], vehicle.is_new = vehicle.cruise_mps * survey.nodes[node].limit_scale, True
            return


@inlined
def remove_vehicles(ego: Ego, fleet: np.ndarray, actors: Actors, i: int, leaders: int) -> None:
    """Remove the hidden vehicles that no longer matter. `leaders` has a bit for each one ahead of the ego car."""
    far_m = hidden_m(ego.speed_mps) + STRIDE_M
    for v in range(len(fleet)):
        slot = v + 1
        x, y = actors.position[i, slot, 0], actors.position[i, slot, 1]
        if actors.is_vehicle[i, slot] and not fleet[v].is_new and is_beyond(ego, x, y, far_m):
            cos, sin, is_leader = actors.heading[i, slot, 0], actors.heading[i, slot, 1], leaders >> v & 1 == 1
            if not _is_wanted(ego, x, y, cos, sin, is_leader) or fleet[v].standing_steps > GIVE_UP_STEPS:
                clear_slot(actors, i, slot)
