"""Scoring each step: its reward, its infractions, and whether the episode ends."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...common.arrays import copy_arrays, restore_arrays
from ...common.batch import Outcome
from ..routing.tracker import RouteTracker
from ..settings import DEFAULT_TIME_LIMIT_S, DrivingSettings
from ..world import STEP_S, World
from . import leaderboard, reward
from .carl import CARL_TERMS, CarlState, carl_rewards
from .comfort import comfort_weights
from .desired_speed import desired_speeds
from .faults import FaultRules, Gain, find_faults
from .infractions import InfractionLog
from .limit_speed import desired_speeds_at_limit
from .outside_lanes import LaneLocator
from .reward import VALEO_TERMS, Ending, EpisodeStats, StepLimits, score_step
from .signals import FAR_M, NEAR_M, LineRule, SignalStatus, build_line_grid, update_signals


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
        may_stray = not is_training or settings.reward == "carl"  # as far as a leaderboard allows
        self.tracks_infractions = settings.has_traffic or may_stray
        self.stats, self.signals, self._carl = EpisodeStats.empty(n), SignalStatus.empty(n), CarlState.empty(n)
        self.infractions = InfractionLog(n, "1.0" if is_training else rules)
        scored_by = leaderboard.RULES[self.infractions.rules]
        self._gain, self._sums = Gain(*np.zeros((3, n))), ProgressSums(*np.zeros((2, n)))
        self._terms = np.zeros((n, len(VALEO_TERMS)))
        self._fault_rules = FaultRules(may_stray, is_training, near_walkers=settings.reward == "valeo")
        self._limits = StepLimits(
            speed_mps=np.full(n, reward.MAX_SPEED_MPS),
            fault=np.zeros(n, np.int64),
            max_steps=np.full(n, round((settings.time_limit or DEFAULT_TIME_LIMIT_S) / STEP_S)),
            off_route_m=np.inf if may_stray else reward.OFF_ROUTE_M,
            stall_steps=round((reward.STALL_LIMIT_S if is_training else scored_by.blocked_s) / STEP_S),
        )
        if self.tracks_infractions:
            self._lane = self.locator.position
            self._line_rule = LineRule() if is_training else scored_by.lines
            self._sight_m = FAR_M if settings.speed_limits else NEAR_M
            self._line_grid = build_line_grid(world.stop_lines, self._sight_m)

    @cached_property
    def locator(self) -> LaneLocator:
        """Each step updates it, but only if infractions are tracked."""
        return LaneLocator(self.world, leaderboard.RULES[self.infractions.rules].lane_margin_m)

    def reward_terms(self) -> dict[str, np.ndarray]:
        """Return the terms that add up to the last step's reward: (n,) views, which the next step overwrites."""
        return dict(zip(CARL_TERMS if self.settings.reward == "carl" else VALEO_TERMS, self._terms.T))

    def start(self, index: int) -> None:
        """Start scoring an episode. Call it after the world has placed the car."""
        for array in (*self.stats, *self._sums, self._gain.total_m):
            array[index] = 0
        if self.tracks_infractions:
            self.signals.settled[index] = self.signals.excused[index] = -1
            self._update_signals(np.array([index]))
            self.infractions.start(index)
        if self.settings.reward == "carl":
            self._carl.start(index, self.world.state.yaw[index])

    def step(self, envs: np.ndarray, outcome: Outcome) -> None:
        """Score a step of these environments. Threads may each score some; call `log_infractions` after them all."""
        world, routes, limits, signals = self.world, self.routes, self._limits, self.signals
        if self.tracks_infractions:
            self._update_signals(envs)
            self.locator.update(envs)
            inputs = world.state, world.actors, routes.points, routes.progress, signals, self._fault_rules
            find_faults(envs, *inputs, self._gain, self._sums.astray_m, limits.fault)
        else:
            limits.fault[envs] = world.state.collided[envs] * Ending.COLLISION.value
        if self.rules != "training":
            self._update_time_limits(envs)
        if self.settings.reward == "valeo" and self.settings.speed_limits:
            desired_speeds_at_limit(envs, world, routes, signals, limits.speed_mps)
        elif self.settings.reward == "valeo" and self.tracks_infractions:
            desired_speeds(envs, world, signals, limits.speed_mps)
        score_step(envs, world.state, routes.points, routes.progress, self.stats, limits, self._terms, outcome)
        if self.settings.reward == "carl":
            facts = world.speed_limit_mps, self._lane, self._gain, signals.ran_light
            carl_rewards(envs, world.state, world.actors, *facts, comfort_weights(), self._carl, self._terms, outcome)

    def log_infractions(self) -> None:
        if self.tracks_infractions:
            self.infractions.record(self.world, self.signals, self._lane.is_outside, self._gain, self.stats.steps)

    def _update_signals(self, envs: np.ndarray) -> None:
        world, routes = self.world, self.routes
        scene = routes.points, routes.progress, world.state, world.lights, world.stop_lines, self._line_grid
        update_signals(envs, *scene, self._line_rule, world.car.length_m / 2, self._sight_m, self.signals)

    def _update_time_limits(self, envs: np.ndarray) -> None:
        self._sums.at_limit_s[envs] += self._gain.step_m[envs] / self.world.speed_limit_mps[envs]
        seconds = leaderboard.allowed_seconds(self.rules, self._gain.length_m[envs], self._sums.at_limit_s[envs])
        self._limits.max_steps[envs] = np.ceil(np.minimum(seconds, self.settings.time_limit or np.inf) / STEP_S - 1e-6)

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
            progress_m, length_m = float(self._gain.total_m[index]), float(self.routes.length_m()[index])
            measures |= self.infractions.measures(index, completion, progress_m, length_m)
        return measures

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {"tally": copy_arrays(self.stats)}
        if self.tracks_infractions:
            state |= {"signs": copy_arrays(self.signals), "progress_sums": copy_arrays(self._sums)}
            state |= {"scoreboard": self.infractions.state_dict(), "farthest_m": self._gain.total_m.copy()}
        if self.settings.reward == "carl":
            state["carl"] = copy_arrays(self._carl)
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_arrays(self.stats, state["tally"])
        if self.tracks_infractions:
            restore_arrays(self.signals, state["signs"])
            restore_arrays(self._sums, state.get("progress_sums", {}))
            self.infractions.load_state_dict(state["scoreboard"])
            self._gain.total_m[:] = state["farthest_m"]
        if self.settings.reward == "carl":
            restore_arrays(self._carl, state["carl"])
