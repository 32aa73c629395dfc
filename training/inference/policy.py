"""A trained policy, whole: it takes the environment's raw observations."""

import inspect
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.utils import is_vectorized_observation
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from stable_baselines3.common.vec_env.stacked_observations import StackedObservations

from ...agents.common.model_spaces import space_map_of
from ...agents.common.spaces import as_parts, build_space, describe_space, from_parts, members
from ...wrappers.masks import (
    MaskedActions,
    checked_masks,
    choice_counts,
    has_action_masks,
    next_legal,
    observation_has_mask,
)
from ..build.envs import WrapperConfig, make_task_env, with_masks
from ..build.model_state import load_policy_state, policy_state
from ..build.models import build_model
from ..build.preprocessing import preprocess
from ..common.errors import as_input_error
from ..common.machine import find_device
from ..common.seeds import preserved_rng_state
from ..config.evaluating import Purpose, env_keys_for, for_acting
from ..config.migration import had_action_masks
from ..config.plan import Plan
from ..config.tasks import check_env
from ..registry import TASK_NAMES
from ..runs.folder import RunFolder
from ..tracking.locate import locate
from ..trust.gate import TrustCheck
from .missing_arguments import MadeEnvs, StateCheck


class Policy:
    """Frame stacking, normalisation, recurrence and masks travel with it, so SB3's `evaluate_policy` works on it.

    `model` is the SB3 algorithm, and `model.policy` the torch module.
    """

    uses_masks = True  # `play_episodes` passes them

    def __init__(self, model: Any, plan: Plan, folder: RunFolder | None, gate: TrustCheck | None = None) -> None:
        self.model, self.plan, self.settings, self.folder = model, plan, plan.settings, folder
        self._gate = gate  # decides what a stored run may name; a run in training has passed it already
        self._trained = plan  # as it was before any `changed`
        self.observation_space: spaces.Space = model.env.unwrapped.observation_space
        self.action_space: spaces.Space = model.env.unwrapped.action_space
        self.n_frames: int = plan.frame_stack
        network = model.policy
        # A policy may need less than the environment gives, as when it generates one part from others.
        self.needed_keys: list[str] = getattr(network, "needed_keys", list(members(self.observation_space)))
        key = WrapperConfig.of(plan).mask_key
        self.mask_part = key if observation_has_mask(self.observation_space, self.action_space, key) else None
        self._network_accepts_masks = "action_masks" in inspect.signature(network.predict).parameters
        self._space_map, self._made_envs = space_map_of(model), MadeEnvs()
        self._check_state = StateCheck()

    @property
    def takes_masks(self) -> bool:
        """Whether the network gets masks beside its observations. A recurrent one may read them there instead."""
        network = self.model.policy
        if hasattr(network, "mask_key"):
            return self._network_accepts_masks and network.mask_key is None and has_action_masks(self.model.env)
        return self._network_accepts_masks

    @property
    def is_mask_aware(self) -> bool:
        """Whether the network itself chooses among the legal actions."""
        return self._network_accepts_masks or hasattr(self.model.policy, "mask_key")

    def describe_spaces(self) -> dict[str, Any]:
        """What a checkpoint must say of the task, for the policy to be built again without it."""
        return {
            "observation_space": describe_space(self.observation_space),
            "action_space": describe_space(self.action_space),
            "action_masks": has_action_masks(self.model.env),
        }

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: np.ndarray | Literal[True] | None = None,
    ) -> tuple[np.ndarray, Any]:
        """As SB3's, for one observation or a batch. Pass the state that it returns to the next call.

        It takes no masked action. With no `action_masks`, they are those in the observation, or those of the
        environment from `make_env` that gave it. True says that the task has no others.
        """
        if isinstance(self.observation_space, spaces.Dict) and isinstance(observation, dict):
            if missing := [key for key in self.needed_keys if key not in observation]:
                raise ValueError(f"The observation lacks {', '.join(missing)}. Build the environment with make_env().")
            observation = {key: observation[key] for key in self.needed_keys}
        given, masks = (observation, state, episode_start), self._masks(observation, action_masks)
        if episode_start is not None:
            episode_start = np.atleast_1d(episode_start)
        if self._space_map is not None:
            observation = self._space_map.observations(observation)
        if self.n_frames > 1:
            frames, state = state or (None, None)
            observation = frames = self._stacked(observation, frames, episode_start)
        normaliser = self.model.get_vec_normalize_env()
        if normaliser is not None:
            observation = normaliser.normalize_obs(observation)
        options = {"action_masks": masks} if masks is not None and self._network_accepts_masks else {}
        action, state = self.model.policy.predict(observation, state, episode_start, deterministic, **options)
        if self._space_map is not None:
            action = self._space_map.actions_for_task(action)
        if masks is not None and not options:
            action = next_legal(np.asarray(action), masks, self.action_space)
        state = (frames, state) if self.n_frames > 1 else state
        if state is not None:
            self._check_state(*given)
        return action, state

    def _masks(self, observation: Any, given: np.ndarray | Literal[True] | None) -> np.ndarray | None:
        """Bool (batch, flags); None where nothing is masked."""
        if not choice_counts(self.action_space) or (given is True and self.mask_part is None):
            return None
        key, part = next(iter(as_parts(observation).items()))
        n_rows = np.size(part) // int(np.prod(members(self.observation_space)[key].shape or ()))
        if (given is None or given is True) and self.mask_part is not None:
            given = observation[self.mask_part]
        had_masks = has_action_masks(self.model.env)
        if given is None and (had_masks or self._made_envs.have_masks()):
            given = self._made_envs.masks_for(observation, n_rows)
        if given is None and had_masks:
            missing = (
                "This policy was trained with action masks, and got none. Pass action_masks=env.action_masks(), "
                "or play in policy.make_env(), whose masks it finds by itself."
            )
            if self.takes_masks:  # its network has never learned what a masked action is worth
                raise ValueError(missing)
            warnings.warn(missing, stacklevel=3)
        return None if given is None else checked_masks(given, self.action_space, n_rows)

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

    def env_keys(self, purpose: Purpose, given: Mapping[str, Any]) -> dict[str, Any]:
        """The `env.*` keys of its run for this purpose, with the `given` ones in their place. Others may need trust."""
        keys, task = env_keys_for(self.plan, purpose), self.plan.task
        keys = keys if self.folder is None else self.folder.with_inputs(task, keys)
        if self._gate is not None:
            self._gate.check_env({key: value for key, value in keys.items() if key not in given})
        return check_env(task, keys | dict(given))

    def make_env(self, **changes: Any) -> gym.Env:
        """The environment that it was trained for, with its wrappers. The keywords are `env.*` keys.

        If it was trained on servers, this is on the first of them; `server=None` gives the embedded world.
        """
        task, wrapping = self.plan.task, WrapperConfig.of(self.plan)
        no_commands: dict[str, Any] = {key: [] for key in task.command_keys}  # it restarts no server
        drawing = {"render_mode": changes.pop("render_mode")} if "render_mode" in changes else {}
        keys = self.env_keys("training", {**task.single_player, **no_commands, **task.implied_keys(changes), **changes})
        env = make_task_env(task, task.on_servers(keys, slice(1)) | drawing)
        if task.name in TASK_NAMES and not wrapping:  # a built-in task has any mask in its observation
            return env
        if wrapping:
            env = wrapping.around(with_masks(env, wrapping.mask_key), task.name)
        env = with_masks(env, wrapping.mask_key)
        if isinstance(env, MaskedActions):
            self._made_envs.add(env)
        return env

    def changed(self, changes: Mapping[str, Any]) -> "Policy":
        """A copy that acts otherwise, such as a planner with {"algo.horizon": 5}."""
        return self._rebuilt(for_acting(self.plan, changes, self._trained), self.model.device) if changes else self

    def on_cpu(self) -> "Policy":
        """Itself, or a copy that is there."""
        return self if self.model.device.type == "cpu" else self._rebuilt(self.plan, find_device("cpu"))

    def _rebuilt(self, plan: Plan, device: th.device) -> "Policy":
        model = _acting_model(plan, self.model.env, device)
        _restore(model, policy_state(self.model), self.model.num_timesteps)
        policy = Policy(model, plan, self.folder, self._gate)
        policy._trained = self._trained
        return policy

    def _stacked(self, observation: Any, frames: Any, episode_start: np.ndarray | None) -> Any:
        """As `VecFrameStack`: the newest frame last, and zeros before an episode's first."""
        stacks = {}
        for key, space in members((self._space_map or self).observation_space).items():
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
        if had_action_masks(manifest):
            self.action_masks = None
        self.observation_space = build_space(manifest["observation_space"])
        self.action_space = build_space(manifest["action_space"])


def load_policy(run: str | Path, device: str = "cpu", *, trust: bool = False) -> Policy:
    """The policy of a checkpoint, or of a run's best one. It leaves the global random generators as they were.

    :param trust: let the code, servers and files that someone else's run names take effect.
    """
    located = locate(run)
    checkpoint, gate = located.policy_checkpoint(), TrustCheck(located.path, located.folder, trust)
    plan, state = Plan.of(gate.policy_settings(checkpoint.settings)), checkpoint.read("policy")
    venv = preprocess(DummyVecEnv([lambda: _SpacesOnly(checkpoint.manifest)]), plan.settings.algo)
    model = _acting_model(plan, venv, find_device(device))
    with as_input_error(
        RuntimeError, lead=f"The weights in {checkpoint.path} do not fit its policy's code as it is now: "
    ):
        _restore(model, state, checkpoint.step)
    return Policy(model, plan, located.folder, gate)


def _acting_model(plan: Plan, venv: VecEnv, device: th.device) -> Any:
    # Acting needs no replay buffer, and that of a large run might not fit this machine.
    if hasattr(plan.algo, "buffer_size"):
        plan = plan.with_algo(plan.settings.algo | {"buffer_size": 2})
    with preserved_rng_state(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # SB3's advice on training, such as on batch sizes for one environment
        return build_model(plan, venv, device, seed=None)


def _restore(model: Any, state: dict[str, Any], step: int) -> None:
    load_policy_state(model, state)
    if model.use_sde:  # the noise of a new model is on the CPU, and is not of the learned size
        with preserved_rng_state(seed=0):
            getattr(model, "actor", model.policy).reset_noise()
    model.num_timesteps = step
