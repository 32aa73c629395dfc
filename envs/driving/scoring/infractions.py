"""Counting each episode's infractions as the leaderboard does."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...common.arrays import copy_arrays, restore_arrays
from ..map.lanes import LanePosition
from ..world import STEP_S, World
from .leaderboard import COLLISIONS, Infraction, penalty
from .signals import SignalStatus

SAME_ACTOR_S = 5.0  # a collision within this time, or `SAME_PLACE_M`, of an earlier one is not counted again
SAME_PLACE_M = 3.0
LANE_MARGIN_M = 1.3
SURROUNDINGS_M = 50.0  # the car's speed is compared with that of vehicles this near


class Event(NamedTuple):
    infraction: int
    step: int
    x: float
    y: float
    actor: int = 0  # the `hit_id` of a collision


class Sums(NamedTuple):
    """Running totals of each episode; all (n,)."""

    outside_m: np.ndarray  # route progress made outside the lanes
    own_speeds: np.ndarray  # the ego car's speed, summed over the steps with other vehicles nearby
    their_speeds: np.ndarray  # the mean speed of those vehicles, summed likewise


def is_outside(lane: LanePosition) -> np.ndarray:
    return lane.is_wrong_way | (lane.offset_m > lane.width_m / 2 + LANE_MARGIN_M)


class InfractionLog:
    def __init__(self, n_envs: int, rules: str) -> None:
        self.rules = rules
        self.events: list[list[Event]] = [[] for _ in range(n_envs)]
        self._sums = Sums(*np.zeros((3, n_envs)))

    def start(self, index: int) -> None:
        self.events[index] = []
        for array in self._sums:
            array[index] = 0

    def record(
        self, world: World, signals: SignalStatus, lane: LanePosition, gained_m: np.ndarray, steps: np.ndarray
    ) -> None:
        state = world.state
        self._sums.outside_m[:] += gained_m * is_outside(lane)
        if self.rules in ("2.0", "2.1"):
            self._compare_speeds(world)
        for index in np.flatnonzero(state.collided | signals.ran_light | signals.ran_sign):
            x, y = state.position[index, :2].tolist()
            events, when = self.events[index], (int(steps[index]), x, y)
            if signals.ran_light[index] or signals.ran_sign[index]:
                violation = Infraction.RED_LIGHT if signals.ran_light[index] else Infraction.STOP_SIGN
                events.append(Event(int(violation), *when))
            if state.collided[index]:
                kind = np.argmax([state.hit_walker[index], state.hit_vehicle[index], True])
                collision = Event(int(kind), *when, int(state.hit_id[index]))
                if not any(_is_repeat(collision, earlier) for earlier in events):
                    events.append(collision)

    def _compare_speeds(self, world: World) -> None:
        actors = world.actors
        distances = np.linalg.norm(actors.position[:, 1:] - actors.position[:, :1], axis=2)
        around = actors.is_vehicle[:, 1:] & (distances < SURROUNDINGS_M)
        count = around.sum(axis=1)
        self._sums.own_speeds[:] += np.abs(actors.speed[:, 0]) * (count > 0)
        self._sums.their_speeds[:] += np.abs(actors.speed[:, 1:] * around).sum(axis=1) / np.maximum(count, 1)

    def counts(self, index: int) -> list[int]:
        return [sum(event.infraction == kind for event in self.events[index]) for kind in Infraction]

    def has_collided(self, index: int) -> bool:
        return any(self.counts(index)[COLLISIONS])

    def measures(self, index: int, completion: float, length_m: float) -> dict[str, Any]:
        """Return an episode's scores. As on the leaderboard, rates are per kilometre of completed route."""
        outside_m, own, theirs = (float(array[index]) for array in self._sums)
        counts, outside, km = self.counts(index), min(outside_m / length_m, 1.0), completion * length_m / 1000
        factor = penalty(self.rules, counts, outside, own / theirs if theirs else 1.0)
        rates = {f"{kind.name.lower()}s_per_km": count / max(km, 1e-3) for kind, count in zip(Infraction, counts)}
        listed = [
            {"kind": Infraction(e.infraction).name.lower(), "seconds": round(e.step * STEP_S, 1), "x": e.x, "y": e.y}
            for e in self.events[index]
        ]
        totals = {"driving_score": 100 * completion * factor, "penalty": factor, "km": max(km, 1e-3)}
        return totals | rates | {"outside_lanes": outside, "rules": self.rules, "infractions": listed}

    def state_dict(self) -> dict[str, Any]:
        return {"events": [list(map(list, events)) for events in self.events], "sums": copy_arrays(self._sums)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.events = [[Event(*event) for event in events] for events in state["events"]]
        restore_arrays(self._sums, state["sums"])


def _is_repeat(collision: Event, earlier: Event) -> bool:
    if earlier.infraction > Infraction.STATIC_COLLISION:
        return False
    is_soon = collision.actor == earlier.actor != 0 and (collision.step - earlier.step) * STEP_S <= SAME_ACTOR_S
    return is_soon or math.hypot(collision.x - earlier.x, collision.y - earlier.y) <= SAME_PLACE_M
