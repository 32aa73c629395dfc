"""`DrivingState`: what a user's reward or observation reads."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np

from ..scoring.outside_lanes import LanePosition
from ..scoring.reward import Ending
from ..task import DrivingTask
from ..world import STEP_S
from .last_step import LastStep
from .nearby import NearestActors, nearest_actors, route_ahead

ENDINGS = {ending.name.lower(): ending.value for ending in Ending if ending is not Ending.NONE}


class _Field:
    """An array that is copied when it is first read. A field that nothing reads therefore costs nothing."""

    def __init__(self, read: Callable[["DrivingState"], np.ndarray], of_last_step: bool = False) -> None:
        self._read, self._of_last_step = read, of_last_step

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, state: "DrivingState | None", owner: type) -> np.ndarray:
        if state is None:
            return self  # type: ignore[return-value]
        values = self._read(state)
        copy = state._unless_starting(values) if self._of_last_step else _read_only(np.array(values))
        vars(state)[self._name] = copy  # later reads find this, and not the descriptor
        return copy


def _of_last_step(read: Callable[["DrivingState"], np.ndarray]) -> _Field:
    return _Field(read, of_last_step=True)


def _read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


class DrivingState:
    """The driving task's whole batch at one moment, as a user's reward or observation gets it, in either world.

    Every array has a row for each environment, and is a read-only copy that you may keep. What describes the last step
    is 0 or False at an episode's start. The manual's page on driving extensions lists each field with its unit.
    """

    step_s = STEP_S
    steps = _Field(lambda state: state._task.scorer.stats.steps)

    position_m = _Field(lambda state: state._task.world.state.position)
    yaw_rad = _Field(lambda state: state._task.world.state.yaw)
    velocity_mps = _Field(lambda state: state._task.world.state.velocity)
    speed_mps = _Field(lambda state: np.hypot(*state._task.world.state.velocity.T))
    size_m = _Field(lambda state: 2 * state._task.world.actors.extent[:, 0])
    control = _Field(lambda state: state._task.world.state.control)
    previous_control = _of_last_step(lambda state: state._last.control_before)

    route_offset_m = _Field(lambda state: state._task.routes.progress.offset_m)
    heading_error_rad = _Field(lambda state: state._task.routes.progress.heading_error)
    route_covered_m = _Field(lambda state: state._task.routes.covered_m())
    route_length_m = _Field(lambda state: state._task.routes.length_m())
    progress_m = _of_last_step(lambda state: state._task.routes.covered_m() - state._last.covered_before_m)
    lane_width_m = _Field(lambda state: state._lane().width_m)
    in_junction = _Field(lambda state: state._lane().in_junction)
    outside_lanes = _Field(lambda state: state._lane().is_outside)

    speed_limit_mps = _Field(lambda state: state._task.world.speed_limit_mps)
    light_m = _Field(lambda state: state._task.scorer.signals.light_m)
    light_is_yellow = _Field(lambda state: state._task.scorer.signals.is_yellow & np.isfinite(state.light_m))
    stop_sign_m = _Field(lambda state: state._task.scorer.signals.sign_m)

    collided = _of_last_step(lambda state: state._task.world.state.collided)
    hit_vehicle = _of_last_step(lambda state: state._task.world.state.hit_vehicle)
    hit_walker = _of_last_step(lambda state: state._task.world.state.hit_walker)
    ran_red_light = _of_last_step(lambda state: state._task.scorer.signals.ran_light)
    ran_stop_sign = _of_last_step(lambda state: state._task.scorer.signals.ran_sign)
    terminated = _of_last_step(lambda state: state._last.terminated)
    truncated = _of_last_step(lambda state: state._last.truncated)
    reward = _of_last_step(lambda state: state._last.reward)

    n_envs: int  # the size of the batch, which differs between training, validation and videos

    def __init__(self, task: DrivingTask, last_step: LastStep) -> None:
        self._sources: tuple[DrivingTask, LastStep] | None
        vars(self).update(n_envs=task.n_envs, _sources=(task, last_step))

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise ValueError(f"the state is read-only, so state.{name} cannot be set")

    @property
    def reward_terms(self) -> Mapping[str, np.ndarray]:
        """The terms of the built-in `reward` by name, each (n_envs,). They add up to it."""
        terms = self._task.scorer.reward_terms()
        return MappingProxyType({name: self._unless_starting(term) for name, term in terms.items()})

    def ended_by(self, *endings: str) -> np.ndarray:
        """Return whether the last step ended each episode in one of these ways, such as "completed" or "collision"."""
        if not endings or not set(endings) <= ENDINGS.keys():
            raise ValueError(f"ended_by() got {list(endings)}, but it takes some of {', '.join(ENDINGS)}")
        is_named = np.zeros(max(ENDINGS.values()) + 1, np.bool_)
        is_named[[ENDINGS[name] for name in endings]] = True
        return _read_only(is_named[self._task.scorer.stats.ending])

    def route_ahead(self, distances_m: Sequence[float] | np.ndarray) -> np.ndarray:
        """Return the route's points at these distances ahead of the car, (n_envs, len(distances_m), 3).

        A point is m forwards, m to the right, and the route's heading to the right of the car's in rad. A distance
        beyond the route's end gives its last point.
        """
        distances = np.array(distances_m, float)
        if distances.ndim != 1 or not (distances >= 0).all():
            raise ValueError(f"route_ahead() got {distances_m}, but it takes a list of distances of 0 m or more")
        return _read_only(route_ahead(self._task.routes, self._task.world.state, distances))

    def nearest_actors(self, count: int, within_m: float = 50.0) -> NearestActors:
        """Return the `count` actors whose centres are nearest to each car's, in the car's frame."""
        if not (count >= 1 and within_m > 0):
            raise ValueError(f"nearest_actors() got {count} and {within_m} m, but both must be above 0")
        return NearestActors(*map(_read_only, nearest_actors(self._task.world, int(count), float(within_m))))

    def uniform(self, count: int) -> np.ndarray:
        """Return (n_envs, count) random numbers in [0, 1), which the episode's seed and its step decide."""
        return _read_only(self._last.uniform(self.steps, count))

    def expire(self) -> None:
        """The task calls this before it moves on, so that a state that was kept never shows a later moment."""
        vars(self).update(_sources=None)

    @property
    def _task(self) -> DrivingTask:
        return self._current_sources()[0]

    @property
    def _last(self) -> LastStep:
        return self._current_sources()[1]

    def _current_sources(self) -> tuple[DrivingTask, LastStep]:
        if (sources := self._sources) is None:
            raise ValueError("this state is from an earlier call; keep the arrays that you need, and not the state")
        return sources

    def _lane(self) -> LanePosition:
        locator = self._task.scorer.locator
        locator.update(np.arange(self.n_envs))
        return locator.position

    def _unless_starting(self, values: np.ndarray) -> np.ndarray:
        copy = np.array(values)
        copy[self.steps == 0] = 0
        return _read_only(copy)
