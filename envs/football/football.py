"""The football environment."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from .definitions import ACTIONS
from .engine import Engine
from .features import feature_space, features, simple115, simple115_space
from .picture import draw
from .reward import outcome, reward_terms
from .scene import Scene
from .settings import FootballSettings


class FootballEnv(gym.Env):
    """The agent controls the left side's active player, whom the engine chooses. A step is 0.1 s.

    Observation: a Dict of `FEATURE_SHAPES` and "action_mask"; or the engine's 115 floats.
    Action: an index into `ACTIONS`. The engine accepts masked actions too.
    Reward: see `reward_terms`.
    A match terminates at the final whistle. A drill terminates on a goal and, if its scenario says so, on a stoppage or
    a lost ball; it is truncated at its time limit. `success` means leading at the end.

    With two seats, observations and actions gain a first axis of 2. The second seat plays the right side, mirrored so
    that it observes and acts as the left. The reward is the first seat's.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012 (Gymnasium's)

    def __init__(self, settings: FootballSettings, render_mode: str | None = None) -> None:
        self.settings, self.render_mode = settings, render_mode
        self.engine = Engine(settings.scenario, settings.seats)
        self.observation_space = feature_space() if settings.observation == "features" else simple115_space()
        self.action_space = spaces.Discrete(len(ACTIONS))
        if settings.seats == 2:
            self.seat_spaces = self.observation_space, self.action_space
            self.observation_space, self.action_space = (batch_space(space, 2) for space in self.seat_spaces)
        self._is_running = False

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.engine.reset(int(self.np_random.integers(2**31)))
        self._is_running = True
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        engine, actions = self.engine, np.ravel(action).tolist()
        if not self._is_running:
            raise gym.error.ResetNeeded("No episode is running. Call reset().")
        if len(actions) != engine.n_seats or not all(choice in range(len(ACTIONS)) for choice in actions):
            raise ValueError(f"{action!r} is not an action. Give each seat one integer from 0 to {len(ACTIONS) - 1}.")
        before = engine.scene
        is_over = engine.step([int(choice) for choice in actions])
        is_out_of_time = engine.scene.steps_left <= 0
        is_final_whistle = is_out_of_time and not engine.ends_on_goal
        terminated = is_over or is_final_whistle
        self._is_running = not (is_over or is_out_of_time)
        reward = sum(reward_terms(before, engine.scene, is_final_whistle, self.settings))
        info = {} if self._is_running else self._final_info()
        if engine.n_seats == 2:  # at every step, since a wrapper may cut the match short
            info["outcome"] = outcome(engine.scene)
        return self._observation(), reward, terminated, is_out_of_time and not terminated, info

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
        left = self._seat_observation(self.engine.scene)
        if self.engine.n_seats == 1:
            return left
        right = self._seat_observation(self.engine.scene.mirrored())
        if isinstance(left, dict):
            return {key: np.array((left[key], right[key])) for key in left}
        return np.array((left, right))

    def _seat_observation(self, scene: Scene) -> Any:
        if self.settings.observation == "simple115":
            return simple115(scene)
        return features(scene, self.engine.n_steps, self.settings.mask_rules)

    def render(self) -> Any:
        return draw(self.engine.scene, self.engine.n_steps)

    def state_dict(self) -> dict[str, Any]:
        return {"engine": self.engine.state_dict(), "generator": self.np_random.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.engine.load_state_dict(state["engine"])
        self.np_random.bit_generator.state, self._is_running = state["generator"], True

    def close(self) -> None:
        self.engine.close()
        self._is_running = False
