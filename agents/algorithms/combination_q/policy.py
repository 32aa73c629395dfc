"""A policy that acts in two stages: it picks a partition of its hand into groups, and then one of those groups."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch as th
from torch import Tensor, nn

from ...common.choices import LegalActions, Scorer
from ...networks import mlp
from ..dmc.policy import DMCPolicy, Observations

PADDING = -1


class Partitions(NamedTuple):
    """Partitions of a batch of observations, sorted by row. Each observation has at least one."""

    rows: Tensor  # (n,) the observation that each belongs to
    groups: Tensor  # (n, width) actions, or PADDING. The second stage chooses among those that are legal.


class CombinationQPolicy(DMCPolicy):
    """A partition and a group each have a score, and the two stages' Q-values are:

        Q2(state, partition, group) = the partition's score + the group's score, which is `DMCPolicy.q_values`
        Q1(state, partition) = the greatest Q2 of the partition's legal groups

    A learned Q1 would only approximate that maximum, and so pick partitions that lack the best move.
    A task's subclass defines `partitions`, `state_features` and `group_features`, and its `build` calls `build_head`.

    :param group_widths: the layers that embed a group.
    :param head_widths: the hidden layers that score a partition, from the state and the sum of its embeddings.
    """

    n_stages = 2
    unused_keys: tuple[str, ...] = ()  # parts of the observation that the replay buffer may leave out

    def __init__(
        self, *args: Any, group_widths: Sequence[int] = (64, 32), head_widths: Sequence[int] = (64, 32), **kwargs: Any
    ) -> None:
        if not (group_widths and head_widths):
            raise ValueError("group_widths and head_widths each need a layer. Give a list such as [64, 32].")
        self.group_widths, self.head_widths = group_widths, head_widths
        super().__init__(*args, **kwargs)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {"group_widths": self.group_widths, "head_widths": self.head_widths}
        return super()._get_constructor_parameters() | own

    def partitions(self, observations: Observations) -> Partitions:
        """The partitions to choose from. Each needs a legal action, and every legal action must be in one."""
        raise NotImplementedError

    def state_features(self, observations: Observations) -> Tensor:
        """The (batch, state_size) input of the partitions' head."""
        raise NotImplementedError

    def group_features(self, actions: Tensor) -> Tensor:
        """The (len(actions), group_size) features of some groups."""
        raise NotImplementedError

    def players(self, observations: Observations) -> Tensor | None:
        """Who is to move, (batch,), if one side has several players. None means that each side is one player."""
        return None

    def build_head(self, state_size: int, group_size: int) -> None:
        self.embedding = mlp(group_size, self.group_widths)
        self.partition_head = Scorer(state_size, self.group_widths[-1], self.head_widths)
        nn.init.zeros_(self.partition_head.rest[-1].get_parameter("weight"))  # no partition starts with an edge

    def values(self, observations: Observations, groups: Tensor, actions: Tensor) -> Tensor:
        """Q2, (batch,), of one partition, (batch, width), and one action for each observation."""
        rows, (distinct, (places,)) = th.arange(len(actions), device=self.device), self._distinct(groups)
        return self._partition_scores(observations, rows, distinct, places) + self.q_values(observations, rows, actions)

    @th.no_grad()
    def best_partitions(self, observations: Observations, actions: Tensor) -> Tensor:
        """Of each observation's partitions that hold its action, the one with the highest score, (batch, width).

        The game never sees the partition, so a stored move may be replayed with any that holds it. This one gives the
        value by which the policy now ranks the move.
        """
        rows, groups = self.partitions(observations)
        holds = (groups == actions[rows, None]).any(dim=1)
        rows, groups = rows[holds], groups[holds]
        options, (distinct, (places,)) = LegalActions.from_rows(rows, len(actions)), self._distinct(groups)
        scores = self._partition_scores(observations, rows, distinct, places)
        return groups[options.action_at(self.pick(options, scores, 0.0))]

    def choose_stages(self, observations: Observations, epsilon: float) -> tuple[Tensor, Tensor]:
        """A partition for each observation, (batch, width), and then an action of it, (batch,)."""
        (rows, groups), legal = self.partitions(observations), self.choices(observations)
        distinct, (places, legal_places) = self._distinct(groups, legal.actions)
        scores = self.q_values(observations, legal.rows, legal.actions)
        table = scores.new_full((legal.counts.shape[0], distinct.shape[0]), -th.inf)
        scores = table.index_put((legal.rows, legal_places), scores)[rows[:, None], places]  # -inf unless legal

        partitions = LegalActions.from_rows(rows, legal.counts.shape[0])
        values = self._partition_scores(observations, rows, distinct, places) + scores.amax(dim=1)
        chosen = partitions.action_at(self.pick(partitions, values, epsilon))
        groups, scores = groups[chosen], scores[chosen]

        options = LegalActions.from_mask(scores > -th.inf)
        chances = epsilon and self.exploration_rates(observations, epsilon)
        columns = options.action_at(self.pick(options, scores[options.rows, options.actions], chances))
        return groups, groups.gather(1, columns[:, None])[:, 0]

    def _distinct(self, *arrays: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Like `torch.unique` with its inverse, for several arrays of actions, but with no sorting."""
        flat = th.cat([array.flatten() for array in arrays]) - PADDING
        is_used = flat.new_zeros(int(self.action_space.n) - PADDING).scatter(0, flat, th.ones_like(flat))  # type: ignore[attr-defined]
        places = is_used.cumsum(0) - 1
        return is_used.nonzero()[:, 0] + PADDING, [places[array - PADDING] for array in arrays]

    def _partition_scores(self, observations: Observations, rows: Tensor, distinct: Tensor, places: Tensor) -> Tensor:
        """The head's output for the partitions `distinct[places]`. Each group is embedded once for the whole batch."""
        embeddings = self.embedding(self.group_features(distinct.clamp(min=0))) * (distinct != PADDING)[:, None]
        if th.compiler.is_exporting():  # ONNX has no bag of embeddings, which is several times faster
            sums = embeddings[places].sum(dim=1)
        else:
            sums = nn.functional.embedding_bag(places, embeddings, mode="sum")
        return self.partition_head(self.state_features(observations), rows, sums)

    def _choose(self, observations: Observations, choices: LegalActions, epsilon: float) -> Tensor:
        """Outside an exported graph, it does no work for an observation that allows one action."""
        if th.compiler.is_exporting():
            return self.choose_stages(observations, epsilon)[1]
        has_choice, actions = choices.counts > 1, choices.action_at(th.zeros_like(choices.counts))
        if has_choice.any():
            seen = {key: part[has_choice] for key, part in observations.items()}
            actions[has_choice] = self.choose_stages(seen, epsilon)[1]
        return actions
