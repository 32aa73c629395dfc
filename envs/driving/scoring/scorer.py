"""Scoring each step: its reward, its infractions, and whether the episode ends."""

from typing import Any

import numpy as np

from ...common.arrays import copy_arrays, restore_arrays
from ...common.batch import Outcome
from ..actors import find_collisions
from ..map.lanes import locate_on_lanes
from ..routing.tracker import RouteTracker
from ..settings import DEFAULT_TIME_LIMIT_S, DrivingSettings
from ..world import CAR_LENGTH_M, STEP_S, World
from . import carl, leaderboard, reward
from .desired_speed import desired_speeds
from .infractions import InfractionLog
from .reward import Ending, EpisodeStats, StepLimits, score_step
from .signals import FAR_M, NEAR_M, SignalStatus, update_signals


class Scorer:
    """With the rules "training", the first infraction ends an episode. With a leaderboard's, it lowers the score.

    In empty streets, with the training rules and the Valeo reward, infractions are not tracked, which saves time.
    """

    def __init__(self, settings: DrivingSettings, rules: str, world: World, routes: RouteTracker) -> None:
        self.settings, self.rules, self.world, self.routes = settings, rules, world, routes
        n, is_training = len(world.state.town), rules == "training"
        self.tracks_infractions = settings.has_traffic or not is_training or settings.reward == "carl"
        self.stats, self.signals, self._carl = EpisodeStats.empty(n), SignalStatus.empty(n), carl.CarlState.empty(n)
        self.infractions = InfractionLog(n, "1.0" if is_training else rules)
        self._all_envs, self._farthest_m = np.arange(n), np.zeros(n)
        self._limits = StepLimits(
            speed_mps=np.full(n, reward.MAX_SPEED_MPS),
            fault=np.zeros(n, np.int64),
            max_steps=np.full(n, round((settings.time_limit or DEFAULT_TIME_LIMIT_S) / STEP_S)),
            off_route_m=reward.OFF_ROUTE_M if is_training else leaderboard.DEVIATION_M,
            stall_steps=round((reward.STALL_LIMIT_S if is_training else leaderboard.BLOCKED_S) / STEP_S),
        )

    def start(self, index: int) -> None:
        """Start scoring an episode. Call it after the world has placed the car."""
        for array in (*self.stats, self._farthest_m):
            array[index] = 0
        if self.tracks_infractions:
            self.signals.settled[index] = -1
            self._update_signals(np.array([index]))
            self.infractions.start(index)
            self._carl.start(index, self.world.state.yaw[index])

    def step(self, outcome: Outcome) -> None:
        state, routes, limits = self.world.state, self.routes, self._limits
        if not self.tracks_infractions:
            limits.fault[:] = state.collided * Ending.COLLISION
            score_step(state, routes.points, routes.progress, self.stats, STEP_S, limits, outcome)
            return
        self._update_signals(self._all_envs)
        lane = locate_on_lanes(self.world.lanes, state.town, state.position, state.yaw)
        gained_m = np.maximum(routes.covered_m() - self._farthest_m, 0)
        self._farthest_m += gained_m
        self.infractions.record(self.world, self.signals, lane, gained_m, self.stats.steps + 1)
        self._update_limits()
        score_step(state, routes.points, routes.progress, self.stats, STEP_S, limits, outcome)
        if self.settings.reward == "carl":
            gain = 100 * gained_m / routes.length_m()
            is_punished = outcome.terminated & (state.collided | self.signals.ran_light)
            outcome.rewards[:] = gain * carl.soft_factors(self._carl, self.world, lane) - is_punished

    def _update_signals(self, indices: np.ndarray) -> None:
        world, routes = self.world, self.routes
        inputs = world.state, world.lights, world.stop_lines, routes.points, routes.progress
        sight_m = FAR_M if self.settings.speed_limits else NEAR_M
        update_signals(indices, *inputs, self.signals, CAR_LENGTH_M / 2, STEP_S, sight_m)

    def _update_limits(self) -> None:
        world, signals, limits = self.world, self.signals, self._limits
        if self.settings.reward == "valeo":
            limits.speed_mps[:] = desired_speeds(world, signals)
        if self.rules == "training":
            touches_walker = world.actors.is_walker[self._all_envs, find_collisions(world.actors, 0.0, True)]
            is_moving = world.actors.speed[:, 0] > reward.STALL_SPEED_MPS
            faults = {
                Ending.COLLISION: world.state.collided,
                Ending.RED_LIGHT: signals.ran_light,
                Ending.STOP_SIGN: signals.ran_sign,
                Ending.NEAR_WALKER: touches_walker & is_moving & (self.settings.reward == "valeo"),
            }
            limits.fault[:] = np.select(list(faults.values()), list(faults))
        else:
            seconds = leaderboard.allowed_seconds(self.rules, self.routes.length_m(), self._farthest_m)
            limits.max_steps[:] = np.round(np.minimum(seconds, self.settings.time_limit or np.inf) / STEP_S)

    def measures(self, index: int) -> dict[str, Any]:
        ending = Ending(self.stats.ending[index])
        completion = 1.0 if ending is Ending.COMPLETED else self.routes.completion(index)
        measures = {
            "success": ending is Ending.COMPLETED and not self.infractions.has_collided(index),
            "route_completion": completion,
            "mean_speed": float(self.stats.driven_m[index] / (self.stats.steps[index] * STEP_S)),
            "ending": ending.name.lower(),
        }
        if self.tracks_infractions:
            measures |= self.infractions.measures(index, completion, float(self.routes.length_m()[index]))
        return measures

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {"tally": copy_arrays(self.stats)}
        if self.tracks_infractions:
            state |= {"signs": copy_arrays(self.signals), "carl": copy_arrays(self._carl)}
            state |= {"scoreboard": self.infractions.state_dict(), "farthest_m": self._farthest_m.copy()}
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_arrays(self.stats, state["tally"])
        if self.tracks_infractions:
            restore_arrays(self.signals, state["signs"])
            restore_arrays(self._carl, state["carl"])
            self.infractions.load_state_dict(state["scoreboard"])
            self._farthest_m[:] = state["farthest_m"]
