"""sb3-contrib's LSTM policies, with action masks and conditional heads."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from sb3_contrib import ppo_recurrent as contrib
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor

from .tree import ILLEGAL_LOGIT, Paths, TreeDistribution, prior_logits
from .unrolling import unroll


class MlpLstmPolicy(contrib.MlpLstmPolicy):
    """The other keywords, and the names of the weights, are sb3-contrib's.

    :param mask_key: the observation key of the action mask. For `MultiDiscrete` actions, the masks of all dimensions
        are concatenated.
    :param action_tree: for `Discrete` actions, the paths of a `TreeDistribution`.
    :param action_prior: for `Discrete` actions, how often the untrained policy takes each, as positive weights.
        The entropy bonus then pulls towards these shares, and not towards equal ones.
    """

    critic_trains_shared_lstm = False  # as in sb3-contrib

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        *,
        mask_key: str | None = None,
        action_tree: Paths | None = None,
        action_prior: Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        if action_tree is not None and not isinstance(action_space, spaces.Discrete):
            raise ValueError(f"action_tree needs Discrete actions, not {action_space}. Leave it out.")
        if action_prior is not None:
            _check_prior(action_prior, action_space)
        self.mask_sizes = [] if mask_key is None else _mask_sizes(observation_space, action_space, mask_key)
        self.mask_key, self.action_tree, self.action_prior = mask_key, action_tree, action_prior
        self._legal: Tensor | None = None  # the current batch's mask: sb3-contrib passes only latents to the heads
        self.given_masks: Tensor | None = None  # bool (batch, flags), from `set_masks`
        super().__init__(observation_space, action_space, lr_schedule, **kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        if self.action_tree is not None and isinstance(self.action_space, spaces.Discrete):
            self.action_dist = TreeDistribution(self.action_tree, int(self.action_space.n))
        super()._build(lr_schedule)
        if self.action_prior is not None:
            paths = self.action_tree or [[action] for action in range(len(self.action_prior))]
            self.action_net.bias.data.copy_(prior_logits(paths, self.action_prior))  # type: ignore[operator]

    def distribution_of(self, latent: Tensor, legal: Tensor | None) -> Distribution:
        if isinstance(self.action_dist, TreeDistribution):
            return self.action_dist.proba_distribution(self.action_net(latent), legal)
        if legal is None:
            return super()._get_action_dist_from_latent(latent)
        logits = self.action_net(latent)
        if isinstance(self.action_space, spaces.MultiBinary):  # a logit and two flags, off and on, for each dimension
            logits = logits.masked_fill(~legal[:, 1::2], ILLEGAL_LOGIT).masked_fill(~legal[:, ::2], -ILLEGAL_LOGIT)
            return self.action_dist.proba_distribution(logits)
        return self.action_dist.proba_distribution(logits.masked_fill(~legal, ILLEGAL_LOGIT))

    def legal_actions(self, observations: Any) -> Tensor | None:
        return self.given_masks if self.mask_key is None else observations[self.mask_key] != 0

    def set_masks(self, masks: np.ndarray | None) -> None:
        """Set the next batch's masks, if they are not in its observations: (batch, flags), or (flags,) for one."""
        self.given_masks = None if masks is None else th.as_tensor(np.atleast_2d(masks) != 0, device=self.device)

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """`action_masks` are as in sb3-contrib's MaskablePPO. With a `mask_key`, they are not needed."""
        before = self.given_masks
        self.set_masks(action_masks)
        try:
            return super().predict(observation, state, episode_start, deterministic)
        finally:
            self.given_masks = before  # a callback may predict in the middle of a rollout

    def _take_mask(self, observations: Any) -> None:
        self._legal = legal = self.legal_actions(observations)
        if legal is None:
            return
        choices = legal.split(self.mask_sizes or _flag_counts(self.action_space), dim=1)
        if not all(part.any(dim=1).all() for part in choices):
            name = f"An observation's {self.mask_key}" if self.mask_key else "An action mask"
            raise ValueError(f"{name} allows no action. Always allow one, such as waiting.")

    def _get_action_dist_from_latent(self, latent_pi: Tensor) -> Distribution:
        return self.distribution_of(latent_pi, self._legal)

    def forward(self, obs: Any, *args: Any, **kwargs: Any) -> Any:
        self._take_mask(obs)
        return super().forward(obs, *args, **kwargs)

    def get_distribution(self, obs: Any, *args: Any, **kwargs: Any) -> Any:
        self._take_mask(obs)
        return super().get_distribution(obs, *args, **kwargs)

    def evaluate_actions(  # type: ignore[override]
        self, obs: Any, actions: Tensor, lstm_states: RNNStates, episode_starts: Tensor
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """sb3-contrib's result, but faster: it loops over time in Python if any episode starts within the batch."""
        features = self.extract_features(obs)
        latent_pi, latent_vf = features if isinstance(features, tuple) else (features, features)
        latent_pi = unroll(self.lstm_actor, latent_pi, lstm_states.pi, episode_starts)
        if self.lstm_critic is not None:
            latent_vf = unroll(self.lstm_critic, latent_vf, lstm_states.vf, episode_starts)
        elif self.critic is not None:
            latent_vf = self.critic(latent_vf)
        else:
            latent_vf = latent_pi if self.critic_trains_shared_lstm else latent_pi.detach()
        legal = self.legal_actions(obs)
        distribution = self.distribution_of(self.mlp_extractor.forward_actor(latent_pi), legal)
        values = self.value_net(self.mlp_extractor.forward_critic(latent_vf))
        return values, distribution.log_prob(actions), self._entropy(distribution, legal)

    def _entropy(self, distribution: Any, legal: Tensor | None) -> Tensor | None:
        """With a prior, the entropy relative to it: minus the KL divergence from the prior over the legal actions."""
        if self.action_prior is None:
            return distribution.entropy()
        probs = distribution.distribution.probs
        logits = probs.new_tensor(self.action_prior).log()
        logits = logits if legal is None else th.where(legal, logits, ILLEGAL_LOGIT)
        return distribution.entropy() + (probs * logits.log_softmax(dim=-1)).sum(dim=1)


class CnnLstmPolicy(MlpLstmPolicy, contrib.CnnLstmPolicy):
    pass


class MultiInputLstmPolicy(MlpLstmPolicy, contrib.MultiInputLstmPolicy):
    pass


def _check_prior(weights: Any, action_space: spaces.Space) -> None:
    if not isinstance(action_space, spaces.Discrete):
        raise ValueError(f"action_prior needs Discrete actions, not {action_space}. Leave it out.")
    is_list = isinstance(weights, list | tuple) and len(weights) == action_space.n
    if not is_list or not all(isinstance(weight, int | float) and 0 < weight < math.inf for weight in weights):
        raise ValueError(f"action_prior needs a weight above 0 for each of the {action_space.n} actions, as a list.")


def _flag_counts(space: Any) -> list[int]:
    if isinstance(space, spaces.MultiBinary):
        return [2] * space.shape[0]
    return space.nvec.tolist() if isinstance(space, spaces.MultiDiscrete) else [int(space.n)]


def is_mask_for(action_space: spaces.Space, part: spaces.Space | None) -> bool:
    """Whether this observation space has one flag for each action."""
    if not isinstance(action_space, spaces.Discrete | spaces.MultiDiscrete):
        return False
    return isinstance(part, spaces.Box | spaces.MultiBinary) and part.shape == (sum(_flag_counts(action_space)),)


def _mask_sizes(observation_space: spaces.Space, action_space: spaces.Space, key: str) -> list[int]:
    if not isinstance(observation_space, spaces.Dict) or key not in observation_space.spaces:
        raise ValueError(f"the observation has no part {key!r}. Name its action mask in mask_key, or set that to null.")
    if not isinstance(action_space, spaces.Discrete | spaces.MultiDiscrete):
        raise ValueError(f"masks need Discrete or MultiDiscrete actions, not {action_space}. Set mask_key to null.")
    sizes = _flag_counts(action_space)
    mask = observation_space[key]
    if not is_mask_for(action_space, mask):
        raise ValueError(
            f"{key!r} is {mask}, and should be MultiBinary({sum(sizes)}): a flag for each action, and not stacked. "
            "Change it, or set mask_key to null."
        )
    return sizes
