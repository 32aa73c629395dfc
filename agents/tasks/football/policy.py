"""football-paris's policy: one LSTM under three heads, for the kind of action, its direction and the value."""

from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from ....envs.football.definitions import ACTION_TREE
from ...algorithms.recurrent.policy import MultiInputLstmPolicy
from ...algorithms.recurrent.tree import TreeDistribution
from ...networks import mlp
from .networks import PooledExtractor


class _Heads(nn.ModuleList):
    def forward(self, latent: Tensor) -> Tensor:
        return th.cat([head(latent) for head in self], dim=1)


class FootballPolicy(MultiInputLstmPolicy):
    """Each head has one hidden layer of its own, which is `head_width` wide."""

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
