"""Conditional heads over a list of legal actions, for tasks with too many actions to give each a flag."""

from collections.abc import Callable

import numpy as np
import torch as th
from torch import Tensor, nn
from torch.distributions import Categorical

from ...common.choices import Choices
from .tree import ILLEGAL_LOGIT

ROOT = 0


class ActionTree(nn.Module):
    """A node is the start of a path: the choices made so far. All but the root are numbered head by head.

    :param paths: (n_actions, heads): what each head must choose, and -1 once the action is complete.
    """

    nodes: Tensor  # (n_actions, heads) where each action stands after each head; ROOT once it is complete
    parents: Tensor  # (n_nodes,)

    def __init__(self, paths: np.ndarray) -> None:
        super().__init__()
        nodes, parents, before = np.full(paths.shape, ROOT), [np.array([ROOT])], np.full(len(paths), ROOT)
        for head, choices in enumerate(paths.T.astype(np.int64)):
            goes_on, width = choices >= 0, choices.max() + 1
            keys, inverse = np.unique((before * width + choices)[goes_on], return_inverse=True)
            nodes[goes_on, head] = sum(map(len, parents)) + inverse
            parents.append(keys // width)
            before = nodes[:, head]
        self.register_buffer("nodes", th.tensor(nodes), persistent=False)
        self.register_buffer("parents", th.tensor(np.concatenate(parents)), persistent=False)


class ListedDistribution:
    """As `TreeDistribution`: an action's chance is the product of those of its choices, among the ones that are open.

    A head may depend on all the choices before it, and is asked only where more than one is open.

    :param score: from rows of the batch and nodes, to the logit of the choice that leads to each node.
    """

    def __init__(self, tree: ActionTree, choices: Choices, score: Callable[[Tensor, Tensor], Tensor]) -> None:
        n_nodes = len(tree.parents)
        keys, self._paths = (choices.rows[:, None] * n_nodes + tree.nodes[choices.actions]).unique(return_inverse=True)
        rows, nodes = keys // n_nodes, keys % n_nodes
        # Siblings are numbered in a row. The root stands for a complete action, and has none.
        forks = rows * (n_nodes + 1) + th.where(nodes == ROOT, 0, tree.parents[nodes] + 1)
        _, forks, sizes = forks.unique_consecutive(return_inverse=True, return_counts=True)
        asked = (sizes[forks] > 1).nonzero().flatten()
        logits = th.zeros(len(keys), device=keys.device).index_copy(0, asked, score(rows[asked], nodes[asked]))
        highest = logits.new_full((len(sizes),), -th.inf).scatter_reduce(0, forks, logits.detach(), "amax")
        self._shortfalls = logits - highest[forks]
        totals = th.zeros_like(highest).index_add(0, forks, self._shortfalls.exp())
        log_probs = self._shortfalls - totals.log().index_select(0, forks)
        of_actions = log_probs.index_select(0, self._paths.flatten()).view(self._paths.shape).sum(dim=1)
        self.choices, self.distribution = choices, Categorical(logits=choices.table(of_actions, ILLEGAL_LOGIT))

    def get_actions(self, deterministic: bool = False) -> Tensor:
        """A deterministic policy takes the likeliest choice at each head."""
        if not deterministic:
            return self.choices.action_at(self.distribution.sample())
        agreements = (self._shortfalls == 0)[self._paths].sum(dim=1)
        return self.choices.action_at(self.choices.table(agreements, -1).argmax(dim=1))

    def log_prob(self, actions: Tensor) -> Tensor:
        is_taken = self.choices.table(self.choices.actions, -1) == actions[:, None]
        return self.distribution.log_prob(is_taken.byte().argmax(dim=1))

    def entropy(self) -> Tensor:
        return self.distribution.entropy()
