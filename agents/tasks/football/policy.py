"""Policies for football. Each has a head for the kind of action, and one for a move's direction."""

from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from ....envs.football.definitions import ACTION_TREE, ACTIONS
from ...algorithms.recurrent.policy import MultiInputLstmPolicy
from ...algorithms.recurrent.skipping import SkipLstmPolicy
from ...algorithms.recurrent.tree import TreeDistribution
from ...common.soap import SOAP
from ...networks import mlp
from .networks import PooledExtractor

# A direction is held while the policy idles, and a pass cannot be taken back. A policy that gives all actions equal
# chances never runs straight, and passes within a second.
PRIOR = {
    "idle": 10.0,
    **dict.fromkeys(("top_right", "right", "bottom_right"), 1.6),
    **dict.fromkeys(("top", "bottom"), 1.0),
    **dict.fromkeys(("top_left", "left", "bottom_left"), 0.1),
    "long_pass": 0.15,
    "high_pass": 0.05,
    "short_pass": 0.1,
    "shot": 4.0,
    "sprint": 3.0,
    "release_direction": 0.05,
    "release_sprint": 0.2,
    "sliding": 0.02,
    "dribble": 0.05,
    "release_dribble": 0.3,
}


class EgocentricPolicy(SkipLstmPolicy):
    """For `env.observation=egocentric`. It explores by `PRIOR`."""

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, lr_schedule: Schedule, **kwargs: Any
    ) -> None:
        prior = [PRIOR[action] for action in ACTIONS]
        defaults: dict[str, Any] = {"action_tree": ACTION_TREE, "action_prior": prior, "optimizer_class": SOAP}
        super().__init__(observation_space, action_space, lr_schedule, **defaults | kwargs)


class _Heads(nn.ModuleList):
    def forward(self, latent: Tensor) -> Tensor:
        return th.cat([head(latent) for head in self], dim=1)


class FootballPolicy(MultiInputLstmPolicy):
    """football-paris's policy: one LSTM under the heads and the value, each with a hidden layer of `head_width`."""

    critic_trains_shared_lstm = True

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        *,
        head_width: int = 64,
        **kwargs: Any,
    ) -> None:
        if kwargs.get("action_prior") is not None:
            raise ValueError("FootballPolicy takes no action_prior. Leave it out, or use EgocentricPolicy.")
        self.head_width = head_width
        defaults: dict[str, Any] = {
            "features_extractor_class": PooledExtractor,
            "action_tree": ACTION_TREE,
            "lstm_hidden_size": 128,
            "shared_lstm": True,
            "enable_critic_lstm": False,
            "net_arch": [],
            "ortho_init": False,
        }
        super().__init__(observation_space, action_space, lr_schedule, **defaults | kwargs)

    def _build(self, lr_schedule: Schedule) -> None:
        """sb3-contrib makes the optimiser after this, once it has added the LSTM."""
        super()._build(lr_schedule)
        is_tree = isinstance(self.action_dist, TreeDistribution)
        widths = self.action_dist.widths if is_tree else [len(ACTION_TREE)]  # type: ignore[attr-defined]
        self.action_net = _Heads(self._head(self.mlp_extractor.latent_dim_pi, width) for width in widths)
        self.value_net = self._head(self.mlp_extractor.latent_dim_vf, 1, bias=False)  # type: ignore[assignment]

    def _head(self, n_inputs: int, n_outputs: int, bias: bool = True) -> nn.Sequential:
        hidden = mlp(n_inputs, [self.head_width], layer_norm=True)
        return nn.Sequential(*hidden, nn.Linear(self.head_width, n_outputs, bias))
