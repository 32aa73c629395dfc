"""sb3-contrib's RecurrentPPO, with its loop and loss unchanged, our policies and minibatches, and a search first."""

import logging
import math
from contextlib import nullcontext
from typing import Any, ClassVar, cast

import numpy as np
import sb3_contrib
import torch as th
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv

from ...common.migration import MigratesOnLoad
from ...common.spaces import members
from ...common.success import reported_success
from ...common.updates import optimizer_step
from .buffers import ChunkBuffer, ChunkDictBuffer
from .plays import MAX_EPISODE_STEPS, PlaySearch
from .policy import CnnLstmPolicy, MlpLstmPolicy, MultiInputLstmPolicy, is_mask_for
from .skipping import SkipLstmPolicy

log = logging.getLogger(__name__)

DEFAULT_MASK_KEY = "action_mask"
IMITATION_SHARE = 0.06  # of the search's steps, at their end: the best play is played, and the policy imitates it
IMITATION_EPOCHS = 20


class RecurrentPPO(MigratesOnLoad, sb3_contrib.RecurrentPPO):
    """sb3-contrib's RecurrentPPO, with action masks and, given `action_tree` in `policy_kwargs`, conditional heads.

    :param chunk_length: the length of backpropagation through time. It must divide `n_steps`; by default it is the
        divisor that is nearest to `batch_size`.
    :param mask_key: the observation key of the action mask, which applies in acting and in the loss. The default is
        "action_mask"; without that key, the environment's `action_masks()` is used if it exists.
    :param search_share: the share of the run, at its start, that goes to a search for a sequence of actions that
        succeeds, which the policy then imitates. It is for short episodes that start alike and report success.
        An environment that varies its starts may have a method `start_alike(flag)`, which is true during the search.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        policy.__name__: policy for policy in (MlpLstmPolicy, CnnLstmPolicy, MultiInputLstmPolicy, SkipLstmPolicy)
    }

    def __init__(
        self,
        policy: Any,
        env: Any,
        *,
        chunk_length: int | None = None,
        mask_key: str | None = None,
        search_share: float = 0.0,
        **kwargs: Any,
    ) -> None:
        if not 0 <= search_share < 1:
            raise ValueError(f"search_share is {search_share}. Give a share of the run from 0 to under 1.")
        self.chunk_length, self.search_share = chunk_length, search_share
        self.search: PlaySearch | None = None  # until the policy has imitated its result
        self.search_steps = 0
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
        if self.search_share and not self.num_timesteps:
            if not (isinstance(self.policy, MlpLstmPolicy) and isinstance(self.action_space, spaces.Discrete)):
                raise ValueError("search_share needs Discrete actions and one of manege's policies. Set it to 0.")
            prior = self.policy.action_prior or [1.0] * int(self.action_space.n)
            self.search = PlaySearch(prior, self.n_envs, self.seed)

    def learn(self, total_timesteps: int, *args: Any, searches: bool = True, **kwargs: Any) -> Any:
        """:param searches: false skips the search, as for a policy that has been trained before."""
        self.search = self.search if searches else None
        return super().learn(total_timesteps, *args, **kwargs)

    def _setup_learn(self, *args: Any, **kwargs: Any) -> Any:
        total_timesteps, callback = super()._setup_learn(*args, **kwargs)
        self.search_steps = math.ceil(self.search_share * total_timesteps)
        return total_timesteps, callback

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
        if self.search_share and env.has_attr("start_alike"):
            env.env_method("start_alike", self.search is not None)
        with policy.register_forward_hook(self._with_searched_actions) if self.search else nullcontext():
            is_complete = super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)
        if self._rollout_masks is not None:
            rollout_buffer.action_masks, rollout_buffer.set_masks = np.stack(self._rollout_masks), policy.set_masks
        self._rollout_masks = None
        return is_complete

    def _with_searched_actions(self, policy: Any, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> Any:
        if self.search is None:
            return outputs
        self.search.progress = self.num_timesteps / ((1 - IMITATION_SHARE) * self.search_steps)
        legal = policy.legal_actions(inputs[0])
        actions = self.search.act(None if legal is None else legal.cpu().numpy())
        return th.as_tensor(actions, device=self.device), *outputs[1:]

    def train(self) -> None:
        if self.search is None:
            return super().train()
        if best := self.search.best:
            self.logger.record("search/plays", len(self.search.plays))
            self.logger.record("search/best_success", best.wins / best.trials)
            self.logger.record("search/best_trials", best.trials)
            if self.search.progress >= 1:
                self._imitate()
        if self.search.has_long_episodes:
            log.warning(f"The search for a play stops, since an episode has lasted over {MAX_EPISODE_STEPS} steps.")
        elif best is None and self.num_timesteps >= self.search_steps:
            log.warning("The search found no play that succeeds, so PPO starts untrained. Set search_share to 0.")
        if self.search.has_long_episodes or self.num_timesteps >= self.search_steps:
            self.search = None

    def _imitate(self) -> None:
        """PPO's update, with the likelihood of the rollout's actions in the place of the clipped objective."""
        policy: Any = self.policy
        policy.set_training_mode(True)
        self._update_learning_rate(policy.optimizer)
        for _ in range(IMITATION_EPOCHS):
            batch: Any
            for batch in self.rollout_buffer.get(self.batch_size):
                values, log_probs, entropy = policy.evaluate_actions(
                    batch.observations, batch.actions.long().flatten(), batch.lstm_states, batch.episode_starts
                )
                value_loss = th.nn.functional.mse_loss(values.flatten(), batch.returns)
                loss = self.vf_coef * value_loss - log_probs.mean() - self.ent_coef * entropy.mean()
                optimizer_step(policy.optimizer, loss, self.max_grad_norm)
        self.logger.record("search/imitation_loss", -log_probs.mean().item())

    def state_dict(self) -> dict[str, Any]:
        return {"search": self.search and self.search.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.search and state["search"]:
            self.search.load_state_dict(state["search"])
        else:
            self.search = None

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "search"]

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: np.ndarray | None = None) -> None:
        """sb3-contrib's loop calls this between two steps, which is when the next masks must be fetched."""
        super()._update_info_buffer(infos, dones)
        if self.search and dones is not None:
            for env in dones.nonzero()[0].tolist():
                if (is_success := reported_success(infos[env])) is None:
                    raise ValueError('search_share needs episodes that end with info["is_success"]. Set it to 0.')
                self.search.end_episode(env, is_success)
        if self._rollout_masks is not None:
            self._fetch_masks()

    def _fetch_masks(self) -> None:
        assert self.env is not None and self._rollout_masks is not None
        self._rollout_masks.append(np.stack(self.env.env_method("action_masks")).reshape(self.n_envs, -1))
        cast(MlpLstmPolicy, self.policy).set_masks(self._rollout_masks[-1])

    def predict(self, *args: Any, **kwargs: Any) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """sb3-contrib's `predict`, which here also takes `action_masks=`, like MaskablePPO's."""
        return self.policy.predict(*args, **kwargs)
