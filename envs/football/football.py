"""The football environment."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from .definitions import ACTIONS, DIRECTIONS
from .egocentric import ORDERS_SIZE, remember_order, view, view_space
from .engine import Engine
from .features import feature_space, features, simple115, simple115_space
from .masks import action_mask, is_ball_far
from .picture import draw
from .reward import advance, outcome, reward_terms
from .scene import Scene
from .settings import FootballSettings
from .zones import X_M

SPRINT = ACTIONS.index("sprint")
OPENING_STEPS, OPENING_SPRINT_SHARE = 18, 0.25  # a random opening lasts at most this many of the engine's steps
STEPS_PER_S = 10
LEAST_GAIN = 1 / X_M  # of `advance`: a ball that gains less than a metre has stalled
SPACES = {"features": feature_space, "egocentric": view_space, "simple115": simple115_space}


class FootballEnv(gym.Env):
    """The agent controls the left side's active player, whom the engine chooses.

    A step is `action_repeat` of the engine's steps, each 0.1 s long.

    Observation: a Dict of "action_mask" and either `FEATURE_SHAPES` or the egocentric "view"; or the engine's 115
        floats. Between glimpses, all of it but "action_mask" is zero.
    Action: an index into `ACTIONS`. The engine accepts masked actions too.
    Reward: see `reward_terms`.
    A match terminates at the final whistle. A drill terminates on a goal and, if its scenario says so, on a stoppage or
    a lost ball; it is truncated at its time limit, or if it stalls. `success` means leading at the end.

    With two seats, observations and actions gain a first axis of 2. The second seat plays the right side, mirrored so
    that it observes and acts as the left. The reward is the first seat's.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012 (Gymnasium's)

    def __init__(self, settings: FootballSettings, render_mode: str | None = None) -> None:
        self.settings, self.render_mode = settings, render_mode
        self.metadata = self.metadata | {"render_fps": round(STEPS_PER_S / settings.action_repeat)}
        self.engine = Engine(settings.scenario, settings.seats)
        self.observation_space = SPACES[settings.observation]()
        self.action_space = spaces.Discrete(len(ACTIONS))
        if settings.seats == 2:
            self.seat_spaces = self.observation_space, self.action_space
            self.observation_space, self.action_space = (batch_space(space, 2) for space in self.seat_spaces)
        self._orders = np.zeros((settings.seats, ORDERS_SIZE), np.float32)
        self._is_running = self._starts_alike = False

    def start_alike(self, flag: bool) -> None:
        """Suspend `random_openings`, or allow them again. A search for a play needs the same start every time."""
        self._starts_alike = flag

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        share = 0 if self._starts_alike else self.settings.random_openings
        has_opening = share > 0 and self.np_random.random() < share
        self._kick_off()
        if has_opening and not self._play_opening():
            self._kick_off()
        self._is_running = True
        return self._observation(), {}

    def _kick_off(self) -> None:
        self.engine.reset(int(self.np_random.integers(2**31)))
        self._orders[:] = 0
        self._farthest = advance(self.engine.scene), self.engine.scene.steps_left

    def _play_opening(self) -> bool:
        """Each seat runs in a random direction for a random time. Return whether the episode goes on."""
        rng, n_seats = self.np_random, self.engine.n_seats
        runs = rng.integers(1, 1 + len(DIRECTIONS), n_seats).tolist()
        paces = [SPRINT if rng.random() < OPENING_SPRINT_SHARE else run for run in runs]
        for step in range(rng.integers(1, 1 + max(OPENING_STEPS // self.settings.action_repeat, 1))):
            self._advance(paces if step == 1 else runs)
            if not self._is_running:
                return False
        return True

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        engine, actions = self.engine, np.ravel(action).tolist()
        if not self._is_running:
            raise gym.error.ResetNeeded("No episode is running. Call reset().")
        if len(actions) != engine.n_seats or not all(choice in range(len(ACTIONS)) for choice in actions):
            raise ValueError(f"{action!r} is not an action. Give each seat one integer from 0 to {len(ACTIONS) - 1}.")
        reward, terminated = self._advance([int(choice) for choice in actions])
        info = {} if self._is_running else self._final_info()
        if engine.n_seats == 2:  # at every step, since a wrapper may cut the match short
            info["outcome"] = outcome(engine.scene)
        return self._observation(), reward, terminated, not (self._is_running or terminated), info

    def _advance(self, choices: list[int]) -> tuple[float, bool]:
        """Play one action of each seat. Return the reward, and whether the episode has terminated."""
        engine, reward = self.engine, 0.0
        for _ in range(self.settings.action_repeat):
            before = engine.scene
            is_over = engine.step(choices)
            is_out_of_time = engine.scene.steps_left <= 0
            is_final_whistle = is_out_of_time and not engine.ends_on_goal
            reward += sum(reward_terms(before, engine.scene, is_final_whistle, self.settings))
            self._is_running = not (is_over or is_out_of_time or self._has_stalled())
            if not self._is_running:
                break
        for orders, choice in zip(self._orders, choices):
            remember_order(orders, choice)
        return reward, is_over or is_final_whistle

    def _has_stalled(self) -> bool:
        """Whether a drill's ball has gone `stall_limit` seconds without coming nearer to the goal than before."""
        scene, limit_s = self.engine.scene, self.settings.stall_limit
        if not (limit_s and self.engine.ends_on_goal):
            return False
        if (now := advance(scene)) > self._farthest[0] + LEAST_GAIN:
            self._farthest = now, scene.steps_left
        return self._farthest[1] - scene.steps_left >= limit_s * STEPS_PER_S

    def _final_info(self) -> dict[str, Any]:
        scene = self.engine.scene
        if self.engine.n_seats == 1:
            return self._result(scene)
        return {"seats": [self._result(scene), self._result(scene.mirrored())]}

    def _result(self, scene: Scene) -> dict[str, Any]:
        measures: dict[str, Any] = {"goals": scene.score[0], "goals_against": scene.score[1]}
        if not self.engine.ends_on_goal:
            measures |= {"win": scene.lead > 0, "draw": scene.lead == 0, "loss": scene.lead < 0}
        return {"is_success": scene.lead > 0, "measures": measures}

    def _observation(self) -> Any:
        left = self._seat_observation(self.engine.scene, 0)
        if self.engine.n_seats == 1:
            return left
        right = self._seat_observation(self.engine.scene.mirrored(), 1)
        if isinstance(left, dict):
            return {key: np.array((left[key], right[key])) for key in left}
        return np.array((left, right))

    def _seat_observation(self, scene: Scene, seat: int) -> Any:
        settings, n_steps = self.settings, self.engine.n_steps
        is_glimpse = (n_steps - scene.steps_left) // settings.action_repeat % settings.glimpse_every == 0
        if settings.observation == "simple115":
            floats = simple115(scene)
            return floats if is_glimpse else np.zeros_like(floats)
        if settings.observation == "features":
            parts = features(scene, n_steps, settings.mask_rules)
        else:
            mask = action_mask(scene, is_ball_far(scene), settings.mask_rules)
            parts = {"view": view(scene, self._orders[seat], n_steps), "action_mask": mask}
        if is_glimpse:
            return parts
        return {key: part if key == "action_mask" else np.zeros_like(part) for key, part in parts.items()}

    def render(self) -> Any:
        return draw(self.engine.scene, self.engine.n_steps)

    def state_dict(self) -> dict[str, Any]:
        return {
            "engine": self.engine.state_dict(),
            "generator": self.np_random.bit_generator.state,
            "orders": self._orders.copy(),
            "farthest": list(self._farthest),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.engine.load_state_dict(state["engine"])
        self._orders[:] = state.get("orders", 0)
        self._farthest = tuple(state.get("farthest", (-1.0, 0)))
        self.np_random.bit_generator.state, self._is_running = state["generator"], True

    def close(self) -> None:
        self.engine.close()
        self._is_running = False
