"""sb3-contrib's RecurrentPPO, with its loop and loss unchanged, but with our policies and minibatches."""

import math
from typing import Any, ClassVar, cast

import numpy as np
import sb3_contrib
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv

from ...common.migration import MigratesOnLoad
from ...common.spaces import members
from .buffers import ChunkBuffer, ChunkDictBuffer
from .policy import CnnLstmPolicy, MlpLstmPolicy, MultiInputLstmPolicy, is_mask_for

DEFAULT_MASK_KEY = "action_mask"


class RecurrentPPO(MigratesOnLoad, sb3_contrib.RecurrentPPO):
    """sb3-contrib's RecurrentPPO, with action masks and, given `action_tree` in `policy_kwargs`, conditional heads.

    :param chunk_length: the length of backpropagation through time. It must divide `n_steps`; by default it is the
        divisor that is nearest to `batch_size`.
    :param mask_key: the observation key of the action mask, which applies in acting and in the loss. The default is
        "action_mask"; without that key, the environment's `action_masks()` is used if it exists.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        policy.__name__: policy for policy in (MlpLstmPolicy, CnnLstmPolicy, MultiInputLstmPolicy)
    }

    def __init__(
        self, policy: Any, env: Any, *, chunk_length: int | None = None, mask_key: str | None = None, **kwargs: Any
    ) -> None:
        self.chunk_length = chunk_length
        self._rollout_masks: list[np.ndarray] | None = None  # the `action_masks()` of this rollout's steps
        if mask_key is not None:
            kwargs["policy_kwargs"] = (kwargs.get("policy_kwargs") or {}) | {"mask_key": mask_key}
        super().__init__(policy, env, **kwargs)

    def _setup_model(self) -> None:
        divisors = [length for length in range(1, self.n_steps + 1) if self.n_steps % length == 0]
        nearest = min(divisors, key=lambda length: abs(math.log(length / (self.batch_size or self.n_steps))))
        if self.chunk_length not in (None, *divisors):
            raise ValueError(f"chunk_length {self.chunk_length} does not divide n_steps {self.n_steps}. Try {nearest}.")
        can_mask = issubclass(self.policy_class, MlpLstmPolicy) and self.policy_kwargs.get("mask_key") is None
        if can_mask and self._has_default_mask() and not self._normalises(DEFAULT_MASK_KEY):
            self.policy_kwargs = self.policy_kwargs | {"mask_key": DEFAULT_MASK_KEY}
        super()._setup_model()
        buffer_class = ChunkDictBuffer if isinstance(self.observation_space, spaces.Dict) else ChunkBuffer
        sizes = (self.n_steps, self.observation_space, self.action_space, self.rollout_buffer.hidden_state_shape)  # type: ignore[attr-defined]
        buffer = buffer_class(*sizes, self.device, gamma=self.gamma, gae_lambda=self.gae_lambda, n_envs=self.n_envs)
        buffer.chunk_length, self.rollout_buffer = self.chunk_length or nearest, buffer

    def _has_default_mask(self) -> bool:
        return is_mask_for(self.action_space, members(self.observation_space).get(DEFAULT_MASK_KEY))

    def _normalises(self, key: str) -> bool:
        normaliser = self.get_vec_normalize_env()
        return normaliser is not None and normaliser.norm_obs and key in (normaliser.norm_obs_keys or ())

    def collect_rollouts(self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int) -> bool:
        policy: Any = self.policy
        has_no_mask_key = isinstance(policy, MlpLstmPolicy) and policy.mask_key is None
        self._rollout_masks = None
        if has_no_mask_key and not isinstance(self.action_space, spaces.Box) and env.has_attr("action_masks"):
            self._rollout_masks = []
            self._fetch_masks()
        elif has_no_mask_key and self._has_default_mask():
            raise ValueError(
                f"VecNormalize changes the observation's {DEFAULT_MASK_KEY}. Leave it out of norm_obs_keys."
            )
        is_complete = super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)
        if self._rollout_masks is not None:
            rollout_buffer.action_masks, rollout_buffer.set_masks = np.stack(self._rollout_masks), policy.set_masks
        self._rollout_masks = None
        return is_complete

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: np.ndarray | None = None) -> None:
        """sb3-contrib's loop calls this between two steps, which is when the next masks must be fetched."""
        super()._update_info_buffer(infos, dones)
        if self._rollout_masks is not None:
            self._fetch_masks()

    def _fetch_masks(self) -> None:
        assert self.env is not None and self._rollout_masks is not None
        self._rollout_masks.append(np.stack(self.env.env_method("action_masks")).reshape(self.n_envs, -1))
        cast(MlpLstmPolicy, self.policy).set_masks(self._rollout_masks[-1])

    def predict(self, *args: Any, **kwargs: Any) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """sb3-contrib's `predict`, which here also takes `action_masks=`, like MaskablePPO's."""
        return self.policy.predict(*args, **kwargs)
