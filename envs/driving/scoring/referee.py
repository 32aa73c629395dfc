"""Judging every step: its reward, its infractions, and whether the episode ends."""

from typing import Any

import numpy as np

from ...common.arrays import copy_arrays, restore_arrays
from ...common.batch import Outcome
from ..actors import contacts
from ..map.lanes import whereabouts
from ..routing.routes import Routes
from ..settings import USUAL_TIME_LIMIT_S, DrivingSettings
from ..world import CAR_LENGTH_M, STEP_S, World
from . import carl
from . import rules as leaderboard
from .hazards import desired_speeds
from .reward import MAX_SPEED_MPS, OFF_ROUTE_M, STALL_LIMIT_S, STALL_SPEED_MPS, Demands, Ending, LossMeter, judge
from .scoreboard import Scoreboard
from .signs import Signs, watch_signs


class Referee:
    """Under the rules of "training", the first infraction ends an episode. Under a leaderboard's it costs points.

    In empty streets and in training there is nothing to score, and it only rewards.
    """

    def __init__(self, settings: DrivingSettings, rules: str, world: World, routes: Routes) -> None:
        self.settings, self.rules, self.world, self.routes = settings, rules, world, routes
        n, is_training = len(world.state.town), rules == "training"
        self.is_scoring = settings.has_traffic or not is_training or settings.reward == "carl"
        self.tally, self.signs, self._carl = LossMeter.empty(n), Signs.empty(n), carl.Memory.empty(n)
        self.scoreboard = Scoreboard(n, "1.0" if is_training else rules)
        self._everyone, self._farthest_m = np.arange(n), np.zeros(n)
        off_route_m, stall_s = (
            (OFF_ROUTE_M, STALL_LIMIT_S) if is_training else (leaderboard.DEVIATION_M, leaderboard.BLOCKED_S)
        )
        self._demands = Demands(
            speed_mps=np.full(n, MAX_SPEED_MPS),
            fault=np.zeros(n, np.int64),
            max_steps=np.full(n, round((settings.time_limit or USUAL_TIME_LIMIT_S) / STEP_S)),
            off_route_m=off_route_m,
            stall_steps=round(stall_s / STEP_S),
        )

    def start(self, index: int) -> None:
        """After the car is placed."""
        for array in (*self.tally, self._farthest_m):
            array[index] = 0
        if self.is_scoring:
            self.signs.settled[index] = -1
            self._watch_signs(np.array([index]))
            self.scoreboard.start(index)
            self._carl.start(index, self.world.state.yaw[index])

    def judge(self, outcome: Outcome) -> None:
        state, routes, demands = self.world.state, self.routes, self._demands
        if not self.is_scoring:
            demands.fault[:] = state.collided * Ending.COLLISION
            judge(state, routes.points, routes.progress, self.tally, STEP_S, demands, outcome)
            return
        self._watch_signs(self._everyone)
        place = whereabouts(self.world.lanes, state.town, state.position, state.yaw)
        gained_m = np.maximum(routes.covered_m() - self._farthest_m, 0)
        self._farthest_m += gained_m
        self.scoreboard.record(self.world, self.signs, place, gained_m, self.tally.steps + 1)
        self._update_demands()
        judge(state, routes.points, routes.progress, self.tally, STEP_S, demands, outcome)
        if self.settings.reward == "carl":
            gain = 100 * gained_m / routes.length_m()
            is_punished = outcome.terminated & (state.collided | self.signs.ran_light)
            outcome.rewards[:] = gain * carl.soft_factors(self._carl, self.world, place) - is_punished

    def _watch_signs(self, indices: np.ndarray) -> None:
        world, routes = self.world, self.routes
        seen = world.state, world.lights, world.stop_lines, routes.points, routes.progress
        watch_signs(indices, *seen, self.signs, CAR_LENGTH_M / 2, STEP_S)

    def _update_demands(self) -> None:
        world, signs, demands = self.world, self.signs, self._demands
        if self.settings.reward == "valeo":
            demands.speed_mps[:] = desired_speeds(world, signs)
        if self.rules == "training":
            brushes = world.actors.is_walker[self._everyone, contacts(world.actors, 0.0, True)]
            faults = {
                Ending.COLLISION: world.state.collided,
                Ending.RED_LIGHT: signs.ran_light,
                Ending.STOP_SIGN: signs.ran_sign,
                Ending.NEAR_WALKER: brushes
                & (world.actors.speed[:, 0] > STALL_SPEED_MPS)
                & (self.settings.reward == "valeo"),
            }
            demands.fault[:] = np.select(list(faults.values()), list(faults))
        else:
            seconds = leaderboard.allowed_seconds(self.rules, self.routes.length_m(), self._farthest_m)
            demands.max_steps[:] = np.round(np.minimum(seconds, self.settings.time_limit or np.inf) / STEP_S)

    def measures(self, index: int) -> dict[str, Any]:
        ending = Ending(self.tally.ending[index])
        completion = 1.0 if ending is Ending.COMPLETED else self.routes.completion(index)
        measures = {
            "success": ending is Ending.COMPLETED and not self.scoreboard.has_collided(index),
            "route_completion": completion,
            "mean_speed": float(self.tally.driven_m[index] / (self.tally.steps[index] * STEP_S)),
            "ending": ending.name.lower(),
        }
        if self.is_scoring:
            measures |= self.scoreboard.measures(index, completion, float(self.routes.length_m()[index]))
        return measures

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {"tally": copy_arrays(self.tally)}
        if self.is_scoring:
            state |= {"signs": copy_arrays(self.signs), "carl": copy_arrays(self._carl)}
            state |= {"scoreboard": self.scoreboard.state_dict(), "farthest_m": self._farthest_m.copy()}
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_arrays(self.tally, state["tally"])
        if self.is_scoring:
            restore_arrays(self.signs, state["signs"])
            restore_arrays(self._carl, state["carl"])
            self.scoreboard.load_state_dict(state["scoreboard"])
            self._farthest_m[:] = state["farthest_m"]
