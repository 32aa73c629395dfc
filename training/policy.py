"""A trained policy, whole: it takes the environment's raw observations."""

import inspect
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.utils import is_vectorized_observation
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from stable_baselines3.common.vec_env.stacked_observations import StackedObservations

from ..agents.spaces import as_parts, build_space, from_parts, members
from .environments import find_environment
from .errors import as_input_error
from .machine import find_device
from .model_state import load_policy_state, policy_state
from .models import build_model
from .preprocessing import preprocess
from .runs.folder import RunFolder
from .runs.locate import locate
from .seeds import generators_untouched
from .settings.evaluating import for_acting
from .settings.run import Settings
from .vec_envs import build_env


class Policy:
    """Frame stacking, normalisation and recurrence travel with it, so SB3's `evaluate_policy` works on it.

    `model` is the SB3 algorithm, and `model.policy` the torch module.
    """

    def __init__(self, model: Any, settings: Settings, folder: RunFolder | None) -> None:
        self.model, self.settings, self.folder = model, settings, folder
        self._trained = settings  # as they were before any `changed`
        self.observation_space: spaces.Space = model.env.unwrapped.observation_space
        self.action_space: spaces.Space = model.env.unwrapped.action_space
        self.n_frames: int = settings.algo.get("frame_stack", 1)
        self.takes_masks = "action_masks" in inspect.signature(model.policy.predict).parameters
        # A policy may need less than the environment gives: one that generates its birdview never reads the true one.
        self.needed_keys: list[str] = getattr(model.policy, "needed_keys", list(members(self.observation_space)))

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, Any]:
        """As SB3's, for one observation or a batch. Pass the state that it returns to the next call.

        `action_masks` is for `maskable_ppo`, as in sb3-contrib.
        """
        if isinstance(self.observation_space, spaces.Dict) and isinstance(observation, dict):
            if missing := [key for key in self.needed_keys if key not in observation]:
                raise ValueError(f"The observation lacks {', '.join(missing)}. Build the environment with make_env().")
            observation = {key: observation[key] for key in self.needed_keys}
        if self.n_frames > 1:
            frames, state = state or (None, None)
            observation = frames = self._stacked(observation, frames, episode_start)
        normaliser = self.model.get_vec_normalize_env()
        if normaliser is not None:
            observation = normaliser.normalize_obs(observation)
        if self.takes_masks and action_masks is None:
            warnings.warn("This policy takes action_masks, and got none: every action is allowed.", stacklevel=2)
        masks = {} if action_masks is None else {"action_masks": action_masks}
        action, state = self.model.policy.predict(observation, state, episode_start, deterministic, **masks)
        return action, (frames, state) if self.n_frames > 1 else state

    def ratios(self, observations: Any) -> dict[str, np.ndarray]:
        """The policy's own measures of the batch that it has just acted on: (n, 2) numerators and denominators."""
        return self.model.policy.ratios(observations) if hasattr(self.model.policy, "ratios") else {}

    def illustrate(self, picture: np.ndarray, observation: Any) -> np.ndarray:
        """The environment's picture, with whatever the policy has to add to it."""
        network = self.model.policy
        return network.illustrate(picture, observation) if hasattr(network, "illustrate") else picture

    def observation_moments(self) -> dict[str, tuple[np.ndarray, np.ndarray, float]]:
        """For each part of the observation that is normalised: its mean, its deviation and where it is clipped."""
        normaliser = self.model.get_vec_normalize_env()
        if normaliser is None or not normaliser.norm_obs:
            return {}
        return {
            key: (moments.mean, np.sqrt(moments.var + normaliser.epsilon), normaliser.clip_obs)
            for key, moments in as_parts(normaliser.obs_rms).items()
        }

    def env_keys(self, *changes: dict[str, Any]) -> dict[str, Any]:
        """The `env.*` keys that it was trained with, after these changes."""
        keys = dict(self.settings.env)
        for change in changes:
            keys |= change
        return keys if self.folder is None else self.folder.with_inputs(self.settings.environment, keys)

    def make_env(self, **changes: Any) -> gym.Env:
        """The environment that it was trained for. The keywords are `env.*` keys.

        If it was trained on servers, this is on the first of them; `server=None` gives the embedded world.
        """
        environment = find_environment(self.settings.environment)
        keys = {**environment.on_servers(self.env_keys(), slice(1)), **environment.for_one, **changes}
        return build_env(self.settings.environment, keys, self.settings.algo["env_wrapper"])

    def changed(self, changes: Mapping[str, Any]) -> "Policy":
        """A copy that acts otherwise, such as a planner with {"algo.horizon": 5}."""
        return self._rebuilt(for_acting(self.settings, changes, self._trained), self.model.device) if changes else self

    def on_cpu(self) -> "Policy":
        """Itself, or a copy that is there."""
        return self if self.model.device.type == "cpu" else self._rebuilt(self.settings, find_device("cpu"))

    def _rebuilt(self, settings: Settings, device: th.device) -> "Policy":
        model = _acting_model(settings, self.model.env, device)
        _restore(model, policy_state(self.model), self.model.num_timesteps)
        policy = Policy(model, settings, self.folder)
        policy._trained = self._trained
        return policy

    def _stacked(self, observation: Any, frames: Any, episode_start: np.ndarray | None) -> Any:
        """As `VecFrameStack`: the newest frame last, and zeros before an episode's first."""
        stacks = {}
        for key, space in members(self.observation_space).items():
            assert isinstance(space, spaces.Box)
            newest = np.asarray(as_parts(observation)[key])
            axis = -len(space.shape) if StackedObservations.compute_stacking(self.n_frames, space)[0] else -1
            if frames is None:
                older = np.concatenate([np.zeros_like(newest)] * (self.n_frames - 1), axis)
            else:
                older = np.split(as_parts(frames)[key], [newest.shape[axis]], axis)[1].copy()
                if episode_start is not None:
                    starts = np.asarray(episode_start, bool)
                    older[starts if is_vectorized_observation(newest, space) else starts.any()] = 0
            stacks[key] = np.concatenate([older, newest], axis)
        return from_parts(stacks)


class _SpacesOnly(gym.Env):
    """Lets a model be built with no simulator at hand."""

    def __init__(self, manifest: dict[str, Any]) -> None:
        self.observation_space = build_space(manifest["observation_space"])
        self.action_space = build_space(manifest["action_space"])


def load_policy(run: str | Path, device: str = "cpu") -> Policy:
    """The policy of a checkpoint, or of a run's best one. It leaves the global random generators as they were."""
    located = locate(run)
    checkpoint = located.policy_checkpoint()
    settings, state = checkpoint.settings, checkpoint.read("policy")
    venv = preprocess(DummyVecEnv([lambda: _SpacesOnly(checkpoint.manifest)]), settings.algo)
    model = _acting_model(settings, venv, find_device(device))
    with as_input_error(
        RuntimeError, lead=f"The weights in {checkpoint.path} do not fit its policy's code as it is now: "
    ):
        _restore(model, state, checkpoint.step)
    return Policy(model, settings, located.folder)


def _acting_model(settings: Settings, venv: VecEnv, device: th.device) -> Any:
    # Acting needs no replay buffer, and that of a large run might not fit this machine.
    small = {"buffer_size": 2} if "buffer_size" in settings.algo else {}
    with generators_untouched(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # SB3's advice on training, such as on batch sizes for one environment
        return build_model(settings.model_copy(update={"algo": settings.algo | small}), venv, device, seed=None)


def _restore(model: Any, state: dict[str, Any], step: int) -> None:
    load_policy_state(model, state)
    if model.use_sde:  # the noise of a new model is on the CPU, and is not of the learned size
        with generators_untouched(seed=0):
            getattr(model, "actor", model.policy).reset_noise()
    model.num_timesteps = step
