"""Autoregressive heads over a list of legal actions, for tasks with too many actions for a mask."""

from collections.abc import Callable

import numpy as np
import torch as th
from torch import Tensor, nn
from torch.distributions import Categorical

from ...common.choices import LegalActions
from .tree import ILLEGAL_LOGIT

ROOT = 0


class ActionTree(nn.Module):
    """A node is a prefix of a path: the choices made so far. After the root, nodes are numbered head by head.

    :param paths: (n_actions, heads): each action's choice at each head, and -1 once the action is complete.
    """

    nodes: Tensor  # (n_actions, heads) each action's node after each head; ROOT once it is complete
    parents: Tensor  # (n_nodes,)

    def __init__(self, paths: np.ndarray) -> None:
        super().__init__()
        nodes, parents, before = np.full(paths.shape, ROOT), [np.array([ROOT])], np.full(len(paths), ROOT)
        for head, choices in enumerate(paths.T.astype(np.int64)):
            continues, width = choices >= 0, choices.max() + 1
            keys, inverse = np.unique((before * width + choices)[continues], return_inverse=True)
            nodes[continues, head] = sum(map(len, parents)) + inverse
            parents.append(keys // width)
            before = nodes[:, head]
        self.register_buffer("nodes", th.tensor(nodes), persistent=False)
        self.register_buffer("parents", th.tensor(np.concatenate(parents)), persistent=False)


class ListedDistribution:
    """Like `TreeDistribution`, but only legal choices are scored, and a head may depend on all earlier choices.

    :param score: maps rows of the batch and nodes to the logit of the choice that leads to each node. It is not called
        for a node that has no legal sibling.
    """

    def __init__(self, tree: ActionTree, choices: LegalActions, score: Callable[[Tensor, Tensor], Tensor]) -> None:
        n_nodes = len(tree.parents)
        keys, self._paths = (choices.rows[:, None] * n_nodes + tree.nodes[choices.actions]).unique(return_inverse=True)
        rows, nodes = keys // n_nodes, keys % n_nodes
        # A softmax over each group of siblings, which have consecutive numbers. ROOT, a complete action, has none.
        groups = rows * (n_nodes + 1) + th.where(nodes == ROOT, 0, tree.parents[nodes] + 1)
        _, groups, sizes = groups.unique_consecutive(return_inverse=True, return_counts=True)
        scored = (sizes[groups] > 1).nonzero().flatten()
        logits = th.zeros(len(keys), device=keys.device).index_copy(0, scored, score(rows[scored], nodes[scored]))
        highest = logits.new_full((len(sizes),), -th.inf).scatter_reduce(0, groups, logits.detach(), "amax")
        self._shifted_logits = logits - highest[groups]
        totals = th.zeros_like(highest).index_add(0, groups, self._shifted_logits.exp())
        log_probs = self._shifted_logits - totals.log().index_select(0, groups)
        action_log_probs = log_probs.index_select(0, self._paths.flatten()).view(self._paths.shape).sum(dim=1)
        self.choices, self.distribution = choices, Categorical(logits=choices.table(action_log_probs, ILLEGAL_LOGIT))

    def get_actions(self, deterministic: bool = False) -> Tensor:
        """A deterministic policy takes the likeliest choice at each head."""
        if not deterministic:
            return self.choices.action_at(self.distribution.sample())
        agreements = (self._shifted_logits == 0)[self._paths].sum(dim=1)
        return self.choices.action_at(self.choices.table(agreements, -1).argmax(dim=1))

    def log_prob(self, actions: Tensor) -> Tensor:
        is_taken = self.choices.table(self.choices.actions, -1) == actions[:, None]
        return self.distribution.log_prob(is_taken.byte().argmax(dim=1))

    def entropy(self) -> Tensor:
        return self.distribution.entropy()
