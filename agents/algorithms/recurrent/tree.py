"""A distribution over discrete actions that is factored into a sequence of heads."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch as th
from stable_baselines3.common.distributions import CategoricalDistribution
from torch import Tensor
from torch.distributions import Categorical
from torch.nn.functional import pad

ILLEGAL_LOGIT = -1e8  # finite, so that an illegal action adds zero to the entropy, and not NaN
MAX_BRANCHES = 10**6  # of one head: the number of nodes before it, times its number of choices

Paths = Sequence[Sequence[int]]


class _Head(NamedTuple):
    """A node is a prefix of a path. A head leads from the nodes of one depth to those of the next."""

    children: Tensor  # (nodes, choices) the node that each choice leads to, or -1
    node: Tensor  # (n_actions,) each action's node before this head
    choice: Tensor  # (n_actions,) each action's choice at this head


def _heads(paths: Paths, n_actions: int) -> list[_Head]:
    def is_path(path: object) -> bool:
        return isinstance(path, list | tuple) and bool(path) and all(type(n) is int and n >= 0 for n in path)

    if not isinstance(paths, list | tuple) or len(paths) != n_actions or not all(map(is_path, paths)):
        raise ValueError(
            f"action_tree needs a path for each of the {n_actions} actions: its choices, as in [[0], [1, 0], [1, 1]]."
        )
    in_order = sorted(map(tuple, paths))
    for path, following in pairwise(in_order):
        if following[: len(path)] == path:
            raise ValueError(f"in action_tree, {list(following)} starts with {list(path)}. Let each end by itself.")
    heads, nodes = [], th.zeros(n_actions, dtype=th.long)
    for depth in range(max(map(len, paths))):
        # A path that has ended is padded with a single choice, whose probability is always 1.
        choices = [path[depth] if depth < len(path) else 0 for path in paths]
        shape = (int(nodes.max()) + 1, max(choices) + 1)
        if shape[0] * shape[1] > MAX_BRANCHES:
            raise ValueError(
                f"head {depth} of action_tree has over {MAX_BRANCHES:,} branches. Number its choices from 0."
            )
        head = _Head(th.full(shape, -1), nodes, th.tensor(choices))
        nodes = (nodes * shape[1] + head.choice).unique(return_inverse=True)[1]
        head.children[head.node, head.choice] = nodes
        heads.append(head)
    heads[-1].children[heads[-1].node, heads[-1].choice] = th.arange(n_actions)  # the last nodes are the actions
    return heads


def prior_logits(paths: Paths, weights: Sequence[float]) -> Tensor:
    """Logits for all heads, concatenated: each choice weighs as much as the actions whose paths take it."""
    logits = []
    for depth in range(max(map(len, paths))):
        taken = [(path[depth], weight) for path, weight in zip(paths, weights) if depth < len(path)]
        choices, shares = map(th.tensor, zip(*taken))
        totals = th.zeros(int(choices.max()) + 1).index_add(0, choices, shares.float())
        logits.append((totals / totals.sum()).log().clamp(min=ILLEGAL_LOGIT))
    return th.cat(logits)


class TreeDistribution(CategoricalDistribution):
    """An action's probability is the product over the choices on its path, so a head counts only where it is reached.

    A choice is legal if it leads to some legal action. The result is a categorical distribution over whole actions,
    with their exact joint probability and entropy.

    :param paths: each action's choice at each head. [[0], [1, 0], [1, 1]] could be: idle; move left; move right.
    """

    def __init__(self, paths: Paths, n_actions: int) -> None:
        self.heads = _heads(paths, n_actions)
        self.widths = [head.children.shape[1] for head in self.heads]
        super().__init__(sum(self.widths))

    def proba_distribution(self, action_logits: Tensor, legal: Tensor | None = None) -> "TreeDistribution":
        """`action_logits` are those of all heads, concatenated. `legal` is bool (batch, n_actions)."""
        if legal is None:
            legal = action_logits.new_ones(1, len(self.heads[0].node), dtype=th.bool)
        self.steps: list[tuple[_Head, Tensor]] = []  # the log-probabilities at each head: (batch, nodes, choices)
        for head, logits in reversed(list(zip(self.heads, action_logits.split(self.widths, dim=1)))):
            head = _Head(*(table.to(logits.device) for table in head))
            is_legal = pad(legal, (1, 0))[:, head.children + 1]
            self.steps.append((head, th.where(is_legal, logits[:, None], ILLEGAL_LOGIT).log_softmax(dim=2)))
            legal = is_legal.any(dim=2)
        terms = [log_probs[:, head.node, head.choice] for head, log_probs in self.steps]
        self.distribution = Categorical(logits=th.stack(terms).sum(dim=0))
        return self

    def mode(self) -> Tensor:
        """The likeliest choice at each head. The likeliest whole action would be biased against wide heads."""
        agrees = [log_probs.argmax(dim=2)[:, head.node] == head.choice for head, log_probs in self.steps]
        return th.stack(agrees).long().sum(dim=0).argmax(dim=1)
