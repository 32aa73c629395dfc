"""Dou Dizhu's policy for `recurrent_ppo`. It chooses whole moves, or builds them from sub-actions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch as th
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from sb3_contrib.ppo_recurrent import MultiInputLstmPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from ....envs.doudizhu.auction import FIRST_BID, HIGHEST_BID
from ....envs.doudizhu.moves import CODE_SIZE, DECK, Category, all_moves
from ....envs.doudizhu.observations import LEGAL_KEY
from ....envs.doudizhu.rules import N_SEATS
from ...algorithms.recurrent.listed import ROOT, ActionTree, ListedDistribution
from ...algorithms.recurrent.unrolling import PerSeatLSTM
from ...common.choices import LegalActions, Scorer
from ...common.lstm_step import lstm_step
from ...networks import mlp
from .networks import (
    CardFeatures,
    TableExtractor,
    concatenate,
    for_all_actions,
    has_bidding,
    players_to_move,
    table_keys,
    table_size,
    without_other_hands,
)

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
        self.has_bidding = has_bidding(self.observation_space)
        cards, paths = (for_all_actions(table, self.has_bidding) for table in (all_moves().cards, all_moves().paths))
        n_categories = len(Category) + (HIGHEST_BID if self.has_bidding else 0)  # each bid is a category of its own
        paths = paths.copy()
        paths[FIRST_BID:, 0], paths[FIRST_BID:, 1:] = np.arange(len(Category), n_categories), -1
        self.tree = ActionTree(paths if self.sub_actions else np.arange(len(paths))[:, None])
        committed = np.tile(DECK, (len(self.tree.parents), 1))
        labels = np.zeros((len(committed), n_categories + len(HEADS)), np.int8)
        for head, nodes in enumerate(self.tree.nodes.numpy().T):
            np.minimum.at(committed, nodes, cards)
            labels[nodes, paths[:, 0]] = labels[nodes, n_categories + min(head, len(HEADS) - 1)] = 1
        self.cards = CardFeatures(committed)
        self.register_buffer("labels", th.tensor(labels), persistent=False)
        state_size = self.features_dim + self.lstm_output_dim
        self.scorer = Scorer(state_size, self.cards.size + labels.shape[1], self.head_widths)
        widths = (table_size(self.has_bidding) + 2 * CODE_SIZE, *self.critic_widths)
        self.value_net = nn.Sequential(*mlp(widths[0], widths[1:]), nn.Linear(widths[-1], 1))  # type: ignore[assignment]

    def _logits(self, obs: Any, features: Tensor, lstm_output: Tensor, rows: Tensor, nodes: Tensor) -> Tensor:
        choices = th.cat([self.cards(obs["hand"], rows, nodes), self.labels.index_select(0, nodes)], dim=1)
        return self.scorer(th.cat([features, lstm_output], dim=1), rows, choices)

    def _distribution(self, obs: Any, features: Tensor, lstm_output: Tensor) -> ListedDistribution:
        score = partial(self._logits, obs, features, lstm_output)
        return ListedDistribution(self.tree, LegalActions.from_lists(obs[LEGAL_KEY]), score)

    def get_distribution(self, obs: Any, lstm_states: Any, episode_starts: Tensor) -> Any:  # type: ignore[override]
        features = self.features_extractor(without_other_hands(obs)).float()
        lstm_output, states = self.lstm_actor.step(features, players_to_move(obs), lstm_states, episode_starts)
        return self._distribution(obs, features, lstm_output), states

    def predict_values(self, obs: Any, *_: Any) -> Tensor:
        return self.value_net(concatenate(obs, (*table_keys(self.has_bidding), "other_hands")))

    def exported_step(self, obs: Any, hidden: Tensor, cell: Tensor) -> list[Tensor]:
        """The deterministic actions and the next states, for an ONNX graph. States are (batch, players, size)."""
        features = self.features_extractor(without_other_hands(obs)).float()
        is_mover = (players_to_move(obs)[:, None] == th.arange(N_SEATS, device=self.device))[..., None]
        own_hidden, own_cell = ((state * is_mover).sum(dim=1, keepdim=True) for state in (hidden, cell))
        lstm_output, own_hidden, own_cell = lstm_step(self.lstm_actor.lstm, features, own_hidden, own_cell)
        legal = LegalActions.from_lists(obs[LEGAL_KEY])
        nodes = self.tree.nodes[legal.actions]  # (n_legal, heads)
        logits = self._logits(
            obs, features, lstm_output, legal.rows[:, None].expand_as(nodes).flatten(), nodes.flatten()
        )
        logits = logits.view_as(nodes).masked_fill(nodes == ROOT, 0)
        for head in range(nodes.shape[1]):  # take the likeliest choice, and rule out the actions that make another
            best = legal.counts.cumsum(0) - legal.counts + legal.table(logits[:, head], -th.inf).argmax(dim=1)
            logits = logits.masked_fill((nodes[:, head] != nodes[best, head][legal.rows])[:, None], -th.inf)
        return [legal.actions[best], th.where(is_mover, own_hidden, hidden), th.where(is_mover, own_cell, cell)]

    def forward(self, obs: Any, lstm_states: RNNStates, episode_starts: Tensor, deterministic: bool = False) -> Any:  # type: ignore[override]
        distribution, states = self.get_distribution(obs, lstm_states.pi, episode_starts)
        actions = distribution.get_actions(deterministic)
        return actions, self.predict_values(obs), distribution.log_prob(actions), RNNStates(states, states)

    def evaluate_actions(self, obs: Any, actions: Tensor, lstm_states: RNNStates, episode_starts: Tensor) -> Any:  # type: ignore[override]
        features = self.features_extractor(without_other_hands(obs)).float()
        lstm_output = self.lstm_actor.unroll(features, players_to_move(obs), lstm_states.pi, episode_starts)
        distribution = self._distribution(obs, features, lstm_output)
        return self.predict_values(obs), distribution.log_prob(actions), distribution.entropy()
