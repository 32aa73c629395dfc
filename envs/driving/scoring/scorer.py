"""Scoring each step: its reward, its infractions, and whether the episode ends."""

from typing import Any, NamedTuple

import numpy as np

from ...common.arrays import copy_arrays, restore_arrays
from ...common.batch import Outcome
from ..actors import find_collisions
from ..map.lanes import locate_on_lanes
from ..routing.tracker import RouteTracker
from ..settings import DEFAULT_TIME_LIMIT_S, DrivingSettings
from ..world import STEP_S, World
from . import carl, leaderboard, reward
from .desired_speed import desired_speeds
from .infractions import Gain, InfractionLog
from .limit_speed import desired_speeds_at_limit
from .outside_lanes import OutsideLanes
from .reward import Ending, EpisodeStats, StepLimits, distances_from_route, score_step
from .signals import FAR_M, NEAR_M, LineRule, SignalStatus, judge_lines, sight_lines


class ProgressSums(NamedTuple):
    """Sums over each episode's progress along its route; all (n,)."""

    at_limit_s: np.ndarray  # how long it would have taken at the speed limits
    astray_m: np.ndarray  # the part that was gained far from the route


class Scorer:
    """With the rules "training", the first infraction ends an episode. With a leaderboard's, it lowers the score.

    In empty streets, with the training rules and the Valeo reward, infractions are not tracked, which saves time.
    """

    def __init__(self, settings: DrivingSettings, rules: str, world: World, routes: RouteTracker) -> None:
        self.settings, self.rules, self.world, self.routes = settings, rules, world, routes
        n, is_training = len(world.state.town), rules == "training"
        self._may_stray = not is_training or settings.reward == "carl"  # as far as a leaderboard allows
        self.tracks_infractions = settings.has_traffic or self._may_stray
        self.stats, self.signals, self._carl = EpisodeStats.empty(n), SignalStatus.empty(n), carl.CarlState.empty(n)
        self.infractions = InfractionLog(n, "1.0" if is_training else rules)
        scored_by = leaderboard.RULES[self.infractions.rules]
        self._line_rule = LineRule() if is_training else scored_by.lines
        self._is_outside = OutsideLanes(world, scored_by.lane_margin_m)
        self._all_envs, self._farthest_m, self._sums = np.arange(n), np.zeros(n), ProgressSums(*np.zeros((2, n)))
        self._limits = StepLimits(
            speed_mps=np.full(n, reward.MAX_SPEED_MPS),
            fault=np.zeros(n, np.int64),
            max_steps=np.full(n, round((settings.time_limit or DEFAULT_TIME_LIMIT_S) / STEP_S)),
            off_route_m=np.inf if self._may_stray else reward.OFF_ROUTE_M,
            stall_steps=round((reward.STALL_LIMIT_S if is_training else scored_by.blocked_s) / STEP_S),
        )

    def start(self, index: int) -> None:
        """Start scoring an episode. Call it after the world has placed the car."""
        for array in (*self.stats, *self._sums, self._farthest_m):
            array[index] = 0
        if self.tracks_infractions:
            self.signals.settled[index] = self.signals.excused[index] = -1
            self._update_signals(np.array([index]))
            self.infractions.start(index)
            self._carl.start(index, self.world.state.yaw[index])

    def step(self, outcome: Outcome) -> None:
        state, routes, limits = self.world.state, self.routes, self._limits
        if not self.tracks_infractions:
            limits.fault[:] = state.collided * Ending.COLLISION
            if self.settings.speed_limits:
                self._update_desired_speeds()
            score_step(state, routes.points, routes.progress, self.stats, STEP_S, limits, outcome)
            return
        self._update_signals(self._all_envs)
        lane = locate_on_lanes(self.world.lanes, state.town, state.position, state.yaw)
        is_outside = self._is_outside(lane)
        gain = Gain(np.maximum(routes.covered_m() - self._farthest_m, 0), self._farthest_m, routes.length_m())
        self._farthest_m += gain.step_m
        self.infractions.record(self.world, self.signals, is_outside, gain, self.stats.steps + 1)
        if self.settings.reward == "valeo":
            self._update_desired_speeds()
        self._update_endings(gain)
        score_step(state, routes.points, routes.progress, self.stats, STEP_S, limits, outcome)
        if self.settings.reward == "carl":
            factors = carl.soft_factors(self._carl, self.world, lane, is_outside)
            is_punished = outcome.terminated & (state.collided | self.signals.ran_light)
            outcome.rewards[:] = 100 * gain.step_m / gain.length_m * factors - is_punished

    def _update_signals(self, indices: np.ndarray) -> None:
        world, routes = self.world, self.routes
        inputs = indices, world.state, world.lights, world.stop_lines
        judge_lines(*inputs, self.signals, self._line_rule, self.world.car.length_m / 2, STEP_S)
        sight_m = FAR_M if self.settings.speed_limits else NEAR_M
        sight_lines(*inputs, routes.points, routes.progress, self.signals, sight_m)

    def _update_desired_speeds(self) -> None:
        if self.settings.speed_limits:
            self._limits.speed_mps[:] = desired_speeds_at_limit(self.world, self.routes, self.signals)
        else:
            self._limits.speed_mps[:] = desired_speeds(self.world, self.signals)

    def _update_endings(self, gain: Gain) -> None:
        world, signals, fault = self.world, self.signals, self._limits.fault
        fault[:] = self._has_left_route(gain) * Ending.OFF_ROUTE.value if self._may_stray else 0
        if self.rules == "training":  # of several faults in one step, the last one written counts
            if self.settings.reward == "valeo":
                touches_walker = world.actors.is_walker[self._all_envs, find_collisions(world.actors, 0.0, True)]
                fault[touches_walker & (world.actors.speed[:, 0] > reward.STALL_SPEED_MPS)] = Ending.NEAR_WALKER.value
            fault[signals.ran_sign] = Ending.STOP_SIGN.value
            fault[signals.ran_light] = Ending.RED_LIGHT.value
            fault[world.state.collided] = Ending.COLLISION.value
        else:
            self._sums.at_limit_s[:] += gain.step_m / world.speed_limit_mps
            seconds = leaderboard.allowed_seconds(self.rules, gain.length_m, self._sums.at_limit_s)
            self._limits.max_steps[:] = np.ceil(np.minimum(seconds, self.settings.time_limit or np.inf) / STEP_S - 1e-6)

    def _has_left_route(self, gain: Gain) -> np.ndarray:
        distances_m = distances_from_route(self.routes.points, self.routes.progress, self.world.state.position)
        astray_m = self._sums.astray_m
        astray_m += gain.step_m * (distances_m >= leaderboard.ASTRAY_M)
        return (distances_m >= leaderboard.DEVIATION_M) | (astray_m > leaderboard.ASTRAY_SHARE * gain.length_m)

    def measures(self, index: int) -> dict[str, Any]:
        ending = Ending(self.stats.ending[index])
        completion = 1.0 if ending is Ending.COMPLETED else self.routes.completion(index)
        measures = {
            "success": ending is Ending.COMPLETED and not self.infractions.spoil_success(index),
            "route_completion": completion,
            "mean_speed": float(self.stats.driven_m[index] / (self.stats.steps[index] * STEP_S)),
            "ending": ending.name.lower(),
        }
        if self.tracks_infractions:
            progress_m, length_m = float(self._farthest_m[index]), float(self.routes.length_m()[index])
            measures |= self.infractions.measures(index, completion, progress_m, length_m)
        return measures

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {"tally": copy_arrays(self.stats)}
        if self.tracks_infractions:
            state |= {"signs": copy_arrays(self.signals), "progress_sums": copy_arrays(self._sums)}
            state |= {"scoreboard": self.infractions.state_dict(), "farthest_m": self._farthest_m.copy()}
        if self.settings.reward == "carl":
            state["carl"] = copy_arrays(self._carl)
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_arrays(self.stats, state["tally"])
        if self.tracks_infractions:
            restore_arrays(self.signals, state["signs"])
            restore_arrays(self._sums, state.get("progress_sums", {}))
            self.infractions.load_state_dict(state["scoreboard"])
            self._farthest_m[:] = state["farthest_m"]
        if self.settings.reward == "carl":
            restore_arrays(self._carl, state["carl"])
