"""The driving task: follow a route through a town."""

from typing import Any

import numpy as np
from gymnasium import spaces

from ..arrays import copy_arrays, restore_arrays
from ..batch import BatchSimulator, Outcome
from .birdview import N_CHANNELS, draw_birdviews
from .controls import Disturbance, action_space, to_controls
from .embedded import EmbeddedWorld
from .expert import expert_actions
from .picture import draw_picture
from .planner import onward_route, random_route
from .reward import EXPLORATION_PRIORS, Ending, Tally, judge
from .routes import Routes
from .settings import DrivingSettings
from .towns import load_towns, naming
from .world import STEP_S, World

EXTEND_BELOW_M = 200  # an endless route grows when less than this is left
TOP_SPEED_MPS = 100.0  # beyond any car's, to bound the observation space


class DrivingTask(BatchSimulator):
    """A car starts at rest on a random route. A step is 0.1 s.

    Observation:
        "birdview", uint8 (3, size, size): road, route and lane marks; 30.4 m ahead, 8 m behind.
        "state", float32 (6,): last throttle, steer and brake; gear / 5; velocity forwards and to the right, m/s.
    Action: (acceleration, steer) in [-1, 1], where a negative acceleration brakes and a positive steer is right;
        without `acc_as_action`, (throttle, steer, brake).
    Reward: up to 1 a step for driving at 6 m/s on the route's centre; see `reward.py`.
    Terminates on a collision, 3.5 m off the route, or after standing for 90 s.
    Truncates when the route is completed, and at the time limit.
    """

    steps_per_second = round(1 / STEP_S)

    def __init__(self, settings: DrivingSettings, n_envs: int) -> None:
        self.settings, self.n_envs = settings, n_envs
        self.world: World = EmbeddedWorld(load_towns(settings.town), n_envs, settings.vary_dynamics)
        self.routes = Routes(n_envs)
        self.tally = Tally.empty(n_envs)
        self._disturbance = Disturbance(n_envs, settings.pedal_noise, settings.steer_noise)
        self._rngs = [np.random.default_rng() for _ in range(n_envs)]

        size = settings.birdview_size
        low = np.array([0, -1, 0, -1, -TOP_SPEED_MPS, -TOP_SPEED_MPS], np.float32)
        high = np.array([1, 1, 1, 2, TOP_SPEED_MPS, TOP_SPEED_MPS], np.float32)
        birdview = spaces.Box(0, 255, (N_CHANNELS, size, size), np.uint8)
        self.observation_space = spaces.Dict({"birdview": birdview, "state": spaces.Box(low, high)})
        self.action_space = action_space(settings.acc_as_action)

        for town in self.world.towns:  # refuse a town with no route now, not in the middle of a run
            with naming(town.name):
                random_route(town.network, np.random.default_rng(0), settings.route_length, settings.route_junctions)

    def reset(self, index: int, seed: int | None = None) -> None:
        if seed is not None:
            self._rngs[index] = np.random.default_rng(seed)
        rng, settings = self._rngs[index], self.settings
        town = int(rng.integers(len(self.world.towns)))
        with naming(self.world.towns[town].name):
            route = random_route(self.world.towns[town].network, rng, settings.route_length, settings.route_junctions)
        self.routes.start(index, route)
        self.world.place(index, town, route, rng)
        for array in (*self.tally, self._disturbance.pushes):
            array[index] = 0

    def step(self, actions: np.ndarray, outcome: Outcome) -> None:
        expected = (self.n_envs, *(self.action_space.shape or ()))
        if actions.shape != expected or np.isnan(actions).any():
            found = f"have shape {actions.shape}" if actions.shape != expected else "hold NaN"
            raise ValueError(f"The actions {found}. Give each car one action from {self.action_space}.")
        self.world.advance(self._disturbance.apply(to_controls(actions), self._rngs))
        self.routes.track(self.world.state)
        if self.settings.endless:
            self._extend_routes()
        max_steps = round(self.settings.time_limit / STEP_S)
        judge(self.world.state, self.routes.points, self.routes.progress, self.tally, STEP_S, max_steps, outcome)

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
            draw_birdviews(out["birdview"], indices, self.world, self.routes)
        state = self.world.state
        out["state"][indices] = np.column_stack([state.control, state.gear / 5, state.velocity])[indices]

    def final_info(self, index: int) -> dict[str, Any]:
        ending = Ending(self.tally.ending[index])
        success = ending is Ending.COMPLETED
        info: dict[str, Any] = {
            "is_success": success,
            "measures": {
                "success": success,
                "route_completion": 1.0 if success else self.routes.completion(index),
                "mean_speed": float(self.tally.driven_m[index] / (self.tally.steps[index] * STEP_S)),
                "ending": ending.name.lower(),
                "town": self.world.towns[self.world.state.town[index]].name,
            },
        }
        if self.settings.acc_as_action and ending in EXPLORATION_PRIORS:
            info["exploration_prior"] = EXPLORATION_PRIORS[ending]
        return info

    def expert_action(self) -> np.ndarray:
        actions = expert_actions(self.world.state, self.routes.points, self.routes.progress, self.settings.expert_speed)
        return actions if self.settings.acc_as_action else to_controls(actions).astype(np.float32)

    def render(self, index: int) -> np.ndarray:
        observations = self.empty_observations()
        self.observe(np.array([index]), observations)
        return draw_picture(index, self.world, self.routes, observations["birdview"][index])

    def state_dict(self) -> dict[str, Any]:
        return {
            "world": self.world.state_dict(),
            "routes": self.routes.state_dict(),
            "tally": copy_arrays(self.tally),
            "pushes": self._disturbance.pushes.copy(),
            "generators": [rng.bit_generator.state for rng in self._rngs],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.world.load_state_dict(state["world"])
        self.routes.load_state_dict(state["routes"])
        restore_arrays(self.tally, state["tally"])
        self._disturbance.pushes[:] = state["pushes"]
        for rng, saved in zip(self._rngs, state["generators"]):
            rng.bit_generator.state = saved
