"""A batch simulator as an SB3 `VecEnv`."""

from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvObs, VecEnvStepReturn

from ..envs.batch import BatchSimulator, Outcome


class BatchVecEnv(VecEnv):
    """Attributes and methods are the simulator's, so they belong to all its environments at once."""

    def __init__(self, simulator: BatchSimulator) -> None:
        self.simulator = simulator
        super().__init__(simulator.n_envs, simulator.observation_space, simulator.action_space)
        self._everyone = np.arange(self.num_envs)
        self._outcome = Outcome.empty(self.num_envs)
        self._actions = np.empty(0)

    def reset(self) -> VecEnvObs:
        for index, seed in enumerate(self._seeds):
            self.simulator.reset(index, seed)
        self._reset_seeds()
        self._reset_options()
        return self._observations()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = np.asarray(actions)

    def step_wait(self) -> VecEnvStepReturn:
        self.simulator.step(self._actions, self._outcome)
        rewards, terminated, truncated = self._outcome
        observations, dones = self._observations(), terminated | truncated
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        ended = np.flatnonzero(dones)
        for index in ended.tolist():
            infos[index] = self.simulator.final_info(index) | {
                "terminal_observation": {key: rows[index].copy() for key, rows in observations.items()},
                "TimeLimit.truncated": not terminated[index],
            }
            self.simulator.reset(index)
        if len(ended):
            self.simulator.observe(ended, observations)
        return observations, rewards.copy(), dones, infos

    def _observations(self) -> dict[str, np.ndarray]:
        # SB3 stores an observation after the next step, so each step gets arrays of its own.
        observations = self.simulator.empty_observations()
        self.simulator.observe(self._everyone, observations)
        return observations

    def get_images(self) -> list[np.ndarray]:
        return [self.simulator.render(index) for index in range(self.num_envs)]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        fps = self.simulator.steps_per_second // self.simulator.slow_motion
        mine = {"render_mode": "rgb_array", "metadata": {"render_fps": fps}}
        value = mine[attr_name] if attr_name in mine else getattr(self.simulator, attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if len(set(self._get_indices(indices))) < self.num_envs:
            raise ValueError(f"The environments of a batch share {attr_name}. Set it with indices=None.")
        setattr(self.simulator, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        """Call the simulator's method once. It returns a row for each environment, or None."""
        if method_name == "render":
            return [self.simulator.render(index) for index in self._get_indices(indices)]
        rows = getattr(self.simulator, method_name)(*args, **kwargs)
        return [None if rows is None else rows[index] for index in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def state_dict(self) -> dict[str, Any] | None:
        return self.simulator.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.simulator.load_state_dict(state)

    def close(self) -> None:
        self.simulator.close()
