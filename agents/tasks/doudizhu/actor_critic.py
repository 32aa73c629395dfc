"""Dou Dizhu's policy for `recurrent_ppo`. It chooses whole moves, or builds them from sub-actions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch as th
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from sb3_contrib.ppo_recurrent import MultiInputLstmPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from ....envs.doudizhu.moves import CODE_SIZE, DECK, N_MOVES, Category, all_moves
from ....envs.doudizhu.observations import LEGAL_KEY
from ....envs.doudizhu.rules import N_SEATS
from ...algorithms.recurrent.listed import ActionTree, ListedDistribution
from ...algorithms.recurrent.unrolling import PerSeatLSTM
from ...common.choices import LegalActions, Scorer
from ...networks import mlp
from .networks import TABLE_KEYS, TABLE_SIZE, CardFeatures, TableExtractor, concatenate, without_other_hands

HEADS = ("category", "rank", "length", "kicker")


class CardsLstmPolicy(MultiInputLstmPolicy):
    """The actor sees only what its seat may see, with an LSTM state for each seat. The critic also sees "other_hands".

    A choice is encoded by the cards that it commits to playing, so that learning generalises between similar moves.

    :param sub_actions: choose the category, the rank, the length and then each kicker, in place of a whole move.
    :param head_widths: the hidden layers that give a choice its logit.
    :param critic_widths: the critic's hidden layers.
    """

    labels: Tensor
    lstm_actor: PerSeatLSTM  # type: ignore[assignment]

    def __init__(
        self,
        *args: Any,
        sub_actions: bool = False,
        head_widths: Sequence[int] = (128, 64),
        critic_widths: Sequence[int] = (256, 128),
        **kwargs: Any,
    ) -> None:
        self.sub_actions, self.head_widths, self.critic_widths = sub_actions, head_widths, critic_widths
        defaults: dict[str, Any] = {"features_extractor_class": TableExtractor, "lstm_hidden_size": 64}
        kwargs.update(shared_lstm=True, enable_critic_lstm=False)  # so that sb3-contrib adds no layers for a critic
        super().__init__(*args, **defaults | kwargs)
        self.lstm_actor = PerSeatLSTM(self.lstm_actor, N_SEATS)  # type: ignore[arg-type]
        self.lstm_hidden_state_shape = (N_SEATS, 1, self.lstm_actor.hidden_size)

    def _build(self, lr_schedule: Schedule) -> None:
        """sb3-contrib adds the LSTM and the optimiser after this."""
        moves = all_moves()
        self.tree = ActionTree(moves.paths if self.sub_actions else np.arange(N_MOVES)[:, None])
        committed = np.tile(DECK, (len(self.tree.parents), 1))
        labels = np.zeros((len(committed), len(Category) + len(HEADS)), np.int8)
        for head, nodes in enumerate(self.tree.nodes.numpy().T):
            np.minimum.at(committed, nodes, moves.cards)
            labels[nodes, moves.paths[:, 0]] = labels[nodes, len(Category) + min(head, len(HEADS) - 1)] = 1
        self.cards = CardFeatures(committed)
        self.register_buffer("labels", th.tensor(labels), persistent=False)
        state_size = self.features_dim + self.lstm_output_dim
        self.scorer = Scorer(state_size, self.cards.size + labels.shape[1], self.head_widths)
        widths = (TABLE_SIZE + 2 * CODE_SIZE, *self.critic_widths)
        self.value_net = nn.Sequential(*mlp(widths[0], widths[1:]), nn.Linear(widths[-1], 1))  # type: ignore[assignment]

    def _distribution(self, obs: Any, features: Tensor, lstm_output: Tensor) -> ListedDistribution:
        def score(rows: Tensor, nodes: Tensor) -> Tensor:
            choices = th.cat([self.cards(obs["hand"], rows, nodes), self.labels.index_select(0, nodes)], dim=1)
            return self.scorer(th.cat([features, lstm_output], dim=1), rows, choices)

        return ListedDistribution(self.tree, LegalActions.from_lists(obs[LEGAL_KEY]), score)

    def get_distribution(self, obs: Any, lstm_states: Any, episode_starts: Tensor) -> Any:  # type: ignore[override]
        features = self.features_extractor(without_other_hands(obs)).float()
        lstm_output, states = self.lstm_actor.step(features, obs["seat"].argmax(dim=1), lstm_states, episode_starts)
        return self._distribution(obs, features, lstm_output), states

    def predict_values(self, obs: Any, *_: Any) -> Tensor:
        return self.value_net(concatenate(obs, (*TABLE_KEYS, "other_hands")))

    def forward(self, obs: Any, lstm_states: RNNStates, episode_starts: Tensor, deterministic: bool = False) -> Any:  # type: ignore[override]
        distribution, states = self.get_distribution(obs, lstm_states.pi, episode_starts)
        actions = distribution.get_actions(deterministic)
        return actions, self.predict_values(obs), distribution.log_prob(actions), RNNStates(states, states)

    def evaluate_actions(self, obs: Any, actions: Tensor, lstm_states: RNNStates, episode_starts: Tensor) -> Any:  # type: ignore[override]
        features = self.features_extractor(without_other_hands(obs)).float()
        lstm_output = self.lstm_actor.unroll(features, obs["seat"].argmax(dim=1), lstm_states.pi, episode_starts)
        distribution = self._distribution(obs, features, lstm_output)
        return self.predict_values(obs), distribution.log_prob(actions), distribution.entropy()
