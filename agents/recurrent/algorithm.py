"""sb3-contrib's RecurrentPPO, with its own loop and loss, on other policies and other minibatches."""

import math
import warnings
from typing import Any, ClassVar

import sb3_contrib
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy

from ..spaces import members
from .buffers import ChunkBuffer, ChunkDictBuffer
from .policy import CnnLstmPolicy, MlpLstmPolicy, MultiInputLstmPolicy


class RecurrentPPO(sb3_contrib.RecurrentPPO):
    """With no mask and no `action_tree` among its `policy_kwargs`, it is plain recurrent PPO.

    :param chunk_length: the steps through which a gradient flows back. It divides `n_steps`; by default it is the
        divisor that is nearest to `batch_size`.
    :param mask_key: the part of the observation that masks the actions, in acting and in the loss.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        policy.__name__: policy for policy in (MlpLstmPolicy, CnnLstmPolicy, MultiInputLstmPolicy)
    }

    def __init__(
        self, policy: Any, env: Any, *, chunk_length: int | None = None, mask_key: str | None = None, **kwargs: Any
    ) -> None:
        self.chunk_length = chunk_length
        if mask_key is not None:
            kwargs["policy_kwargs"] = (kwargs.get("policy_kwargs") or {}) | {"mask_key": mask_key}
        super().__init__(policy, env, **kwargs)

    def _setup_model(self) -> None:
        divisors = [length for length in range(1, self.n_steps + 1) if self.n_steps % length == 0]
        usual = min(divisors, key=lambda length: abs(math.log(length / (self.batch_size or self.n_steps))))
        if self.chunk_length not in (None, *divisors):
            raise ValueError(f"chunk_length {self.chunk_length} does not divide n_steps {self.n_steps}. Try {usual}.")
        if "action_mask" in members(self.observation_space) and "mask_key" not in self.policy_kwargs:
            warnings.warn("The observation's action_mask masks nothing. Set mask_key to its name.", stacklevel=1)
        super()._setup_model()
        kind = ChunkDictBuffer if isinstance(self.observation_space, spaces.Dict) else ChunkBuffer
        sizes = (self.n_steps, self.observation_space, self.action_space, self.rollout_buffer.hidden_state_shape)  # type: ignore[attr-defined]
        buffer = kind(*sizes, self.device, gamma=self.gamma, gae_lambda=self.gae_lambda, n_envs=self.n_envs)
        buffer.chunk_length, self.rollout_buffer = self.chunk_length or usual, buffer
