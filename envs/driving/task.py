"""The driving task: follow a route through a town."""

from typing import Any

import numpy as np
from gymnasium import spaces

from ..batch import BatchSimulator, Outcome
from .birdview import draw_birdviews
from .controls import Disturbance, action_space, to_controls
from .expert import expert_actions
from .itinerary import Itinerary
from .picture import draw_picture
from .planner import onward_route
from .referee import Referee
from .reward import EXPLORATION_PRIORS, Ending
from .routes import Routes
from .settings import DrivingSettings, most
from .sightings import Sightings
from .world import STEP_S, StartOccupied, World

EXTEND_BELOW_M = 200  # an endless route grows when less than this is left
START_TRIES = 5
TOP_SPEED_MPS = 100.0  # beyond any car's, to bound the observation space


class DrivingTask(BatchSimulator):
    """A car starts at rest on a route. A step is 0.1 s.

    Observation:
        "birdview", uint8 (3 or 15, size, size): road, route and lane marks; then four moments each of vehicles, of
            walkers and of lights. 30.4 m ahead, 8 m behind.
        "state", float32 (6,): last throttle, steer and brake; gear / 5; velocity forwards and to the right, m/s.
    Action: (acceleration, steer) in [-1, 1], where a negative acceleration brakes and a positive steer is right;
        without `acc_as_action`, (throttle, steer, brake).
    Reward: up to 1 a step for driving on the route's centre at 6 m/s, or less near a hazard; see `reward.py`.
    Terminates on a collision, a red light or stop sign that is run, 3.5 m off the route, or after standing for 90 s.
        Under a leaderboard's rules: only 30 m off the route, or after standing for 180 s.
    Truncates when the route is completed, and at the time limit.
    """

    steps_per_second = round(1 / STEP_S)

    def __init__(self, settings: DrivingSettings, world: World) -> None:
        self.settings, self.world, self.n_envs = settings, world, len(world.state.town)
        self.routes, self.itinerary = Routes(self.n_envs), Itinerary(settings, world)
        rules, course = settings.rules, self.itinerary.course
        if course is not None:
            self.n_fixed_episodes, self.remark = len(course.legs), course.remark
            if not (most(settings.vehicles) or most(settings.walkers)):
                self.remark += " The streets are empty: set env.vehicles and env.walkers for traffic."
        usual_rules = "training" if course is None else course.rules
        self.referee = Referee(settings, usual_rules if rules == "auto" else rules, world, self.routes)
        self._sightings = Sightings(self.n_envs, world) if settings.birdview_channels > 3 else None
        self._disturbance = Disturbance(self.n_envs, settings.pedal_noise, settings.steer_noise)
        self._rngs = [np.random.default_rng() for _ in range(self.n_envs)]

        size = settings.birdview_size
        low = np.array([0, -1, 0, -1, -TOP_SPEED_MPS, -TOP_SPEED_MPS], np.float32)
        high = np.array([1, 1, 1, 2, TOP_SPEED_MPS, TOP_SPEED_MPS], np.float32)
        birdview = spaces.Box(0, 255, (settings.birdview_channels, size, size), np.uint8)
        self.observation_space = spaces.Dict({"birdview": birdview, "state": spaces.Box(low, high)})
        self.action_space = action_space(settings.acc_as_action)

    def reset(self, index: int, seed: int | None = None) -> None:
        if seed is not None:
            self._rngs[index] = np.random.default_rng(seed)
        for tries_left in reversed(range(START_TRIES)):
            town, route = self.itinerary.choose(index, seed, self._rngs[index])
            self.routes.start(index, route)
            try:
                self.world.place(index, town, route, self._rngs[index])
                break
            except StartOccupied:
                if not tries_left:
                    raise
        self.referee.start(index)
        self._disturbance.pushes[index] = 0
        self._remember(np.array([index]))

    def step(self, actions: np.ndarray, outcome: Outcome) -> None:
        expected = (self.n_envs, *(self.action_space.shape or ()))
        if actions.shape != expected or np.isnan(actions).any():
            found = f"have shape {actions.shape}" if actions.shape != expected else "hold NaN"
            raise ValueError(f"The actions {found}. Give each car one action from {self.action_space}.")
        self.world.advance(self._disturbance.apply(to_controls(actions), self._rngs))
        self.routes.track(self.world.state)
        if self.settings.endless:
            self._extend_routes()
        self.referee.judge(outcome)
        self._remember(np.arange(self.n_envs))

    def _remember(self, indices: np.ndarray) -> None:
        if self._sightings is not None:
            self._sightings.record(indices, self.referee.tally.steps, self.world, self.referee.signs)

    def _extend_routes(self) -> None:
        progress = self.routes.progress
        for index in np.flatnonzero(progress.last_point - progress.point < EXTEND_BELOW_M):
            network = self.world.towns[self.world.state.town[index]].network
            onward = onward_route(network, int(progress.goal[index]), self._rngs[index], EXTEND_BELOW_M, 0)
            if onward is not None:  # before a dead end, the route ends like any other
                self.routes.extend(int(index), onward)

    def observe(self, indices: np.ndarray, out: dict[str, np.ndarray]) -> None:
        if self.settings.blank_birdview:
            out["birdview"][indices] = 0
        else:
            draw_birdviews(out["birdview"], indices, self.world, self.routes, self._sightings, self.referee.tally.steps)
        state = self.world.state
        out["state"][indices] = np.column_stack([state.control, state.gear / 5, state.velocity])[indices]
        if self.settings.blank_pedals:
            out["state"][indices, 0] = out["state"][indices, 2] = 0

    def final_info(self, index: int) -> dict[str, Any]:
        measures = self.referee.measures(index) | {"town": self.world.towns[self.world.state.town[index]].name}
        if self.itinerary.course is not None:
            measures["route"] = self.itinerary.course.legs[self.itinerary.leg[index]].id
        info: dict[str, Any] = {"is_success": measures["success"], "measures": measures}
        ending = Ending(self.referee.tally.ending[index])
        if self.settings.acc_as_action and ending in EXPLORATION_PRIORS:
            info["exploration_prior"] = EXPLORATION_PRIORS[ending]
        return info

    def expert_action(self) -> np.ndarray:
        signs = self.referee.signs if self.settings.has_traffic else None
        actions = expert_actions(self.world, self.routes, signs, self.settings.expert_speed)
        return actions if self.settings.acc_as_action else to_controls(actions).astype(np.float32)

    def render(self, index: int) -> np.ndarray:
        observations = self.empty_observations()
        self.observe(np.array([index]), observations)
        return draw_picture(index, self.referee, observations["birdview"][index])

    def state_dict(self) -> dict[str, Any] | None:
        world = self.world.state_dict()
        if world is None:
            return None
        return self.referee.state_dict() | {
            "world": world,
            "routes": self.routes.state_dict(),
            "legs": self.itinerary.leg.copy(),
            "sightings": None if self._sightings is None else self._sightings.state_dict(),
            "pushes": self._disturbance.pushes.copy(),
            "generators": [rng.bit_generator.state for rng in self._rngs],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.world.load_state_dict(state["world"])
        self.routes.load_state_dict(state["routes"])
        self.referee.load_state_dict(state)
        if self.itinerary.course is not None:
            self.itinerary.leg[:] = state["legs"]
        if self._sightings is not None:
            self._sightings.load_state_dict(state["sightings"])
        self._disturbance.pushes[:] = state["pushes"]
        for rng, saved in zip(self._rngs, state["generators"]):
            rng.bit_generator.state = saved

    def close(self) -> None:
        self.world.close()


def open_task(settings: DrivingSettings, n_envs: int) -> DrivingTask:
    """In the world that the settings name."""
    if not settings.server:
        from .embedded import EmbeddedWorld

        return DrivingTask(settings, EmbeddedWorld(settings, n_envs))
    from .server.world import CarlaWorld

    return DrivingTask(settings, CarlaWorld(settings))
