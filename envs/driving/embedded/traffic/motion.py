"""One step of the lights, the walkers and the vehicles. Town-wide and local traffic share it."""

import numpy as np

from ....common.compiling import inlined, kernel
from .claims import (
    find_ego_entry,
    has_room_beyond,
    is_committed,
    is_crossed,
    is_marked,
    may_approach,
    reconsider_turn,
)
from .lights import advance_lights
from .obstacles import Obstacles, add_obstacle, free_distance
from .state import TrafficState
from .vehicles import choose_speed, look_ahead, move_vehicle
from .walkers import first_walker_slot, move_walkers


@kernel
def move_traffic(envs: np.ndarray, state: TrafficState) -> None:
    """Every vehicle chooses its speed before any moves. Slots that the fleet does not own are only obstacles."""
    actors, fleet, lanes, lights, junctions = state.actors, state.fleet, state.lanes, state.lights, state.junctions
    scratch, ego_entry, first_line = state.scratch, state.right_of_way.ego_entry, state.lines.first
    for i in envs:
        town, row, n_obstacles = state.towns[i], envs[0], 0
        obstacles = Obstacles(scratch.boxes[row], scratch.strips[row])
        advance_lights(state.timers, lights, i, first_line[town + 1] - first_line[town])
        for slot in range(first_walker_slot(state.crowd, actors)):
            if actors.is_vehicle[i, slot] or state.is_static[i, slot]:
                n_obstacles = add_obstacle(obstacles, n_obstacles, actors, i, slot, 0.0)
        n_obstacles = move_walkers(state.crowd, actors, state.sidewalks, obstacles, n_obstacles, i)
        ego_entry[i] = find_ego_entry(ego_entry[i], actors, lights, lanes, junctions, i, town)
        _choose_speeds(state, obstacles, n_obstacles, i, row)
        for v in range(fleet.node.shape[1]):
            if actors.is_vehicle[i, v + 1]:
                move_vehicle(fleet, actors, lanes, junctions.is_gate, scratch.speeds[row, v], i, v)


@inlined
def _choose_speeds(state: TrafficState, obstacles: Obstacles, n_obstacles: int, i: int, row: int) -> None:
    """Grant or withdraw each vehicle's claim, and write its speed to the scratch space."""
    actors, fleet, lanes, junctions, right = state.actors, state.fleet, state.lanes, state.junctions, state.right_of_way
    path, held, n_vehicles, n_held = state.scratch.path[row], state.scratch.held[row], fleet.node.shape[1], 0
    is_light = state.lines.is_light[state.lines.first[state.towns[i]] :]
    for v in range(n_vehicles):
        for node in (fleet.node[i, v], fleet.claim[i, v]):
            if actors.is_vehicle[i, v + 1] and node >= 0 and junctions.passage_at[node] >= 0:
                held[n_held], n_held = junctions.passage_at[node], n_held + 1
    first_vehicle, first_passage, longest_wait = right.next_vehicle[i], right.next_passage[i], state.patience_steps
    right.next_vehicle[i] = right.next_passage[i] = -1
    for v in range(n_vehicles):
        if not actors.is_vehicle[i, v + 1]:
            continue
        reconsider_turn(fleet, i, v)
        ahead = look_ahead(fleet, actors, lanes, state.pieces, junctions.is_gate, path, i, v)
        free_m, gate = free_distance(obstacles, n_obstacles, actors, i, v + 1, path[: ahead.n_legs]), ahead.gate
        if gate < 0:
            fleet.claim[i, v] = -1
        elif not is_committed(fleet, actors, ahead, i, v):
            may_go = may_approach(fleet, actors, state.lights, is_light, junctions.line_at[gate], ahead.gate_m, i, v)
            may_go, passage = may_go and free_m > ahead.gate_m, junctions.passage_at[gate]
            if may_go and passage >= 0 and fleet.claim[i, v] != gate:
                if is_marked(junctions.crosses_entry, junctions.junction, passage, right.ego_entry[i]):
                    may_go = False
                elif is_crossed(junctions, held[:n_held], passage) or (
                    v != first_vehicle and is_marked(junctions.conflicts, junctions.junction, passage, first_passage)
                ):
                    may_go = False
                    if fleet.standing_steps[i, v] > longest_wait:
                        right.next_vehicle[i], right.next_passage[i] = v, passage
                        longest_wait = fleet.standing_steps[i, v]
                else:
                    may_go = has_room_beyond(actors, lanes, junctions, held[:n_held], passage, i, n_vehicles + 1)
                    held[n_held], n_held = passage, n_held + may_go
            fleet.claim[i, v] = gate if may_go else -1
        state.scratch.speeds[row, v] = choose_speed(fleet, actors, ahead, free_m, i, v)
