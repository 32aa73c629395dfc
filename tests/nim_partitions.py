"""A policy with which combination_q plays `toys.Nim`."""

import torch as th

from manege.agents.algorithms.combination_q.policy import CombinationQPolicy, Partitions


class NimPolicy(CombinationQPolicy):
    """One partition offers to take one stick or two, and the other one or three. Neither has every winning move."""

    def build(self):
        super().build()
        self.build_head(state_size=11, group_size=3)

    def partitions(self, observations):
        rows = th.arange(observations["sticks"].shape[0]).repeat_interleave(2)
        return Partitions(rows, th.tensor([[0, 1, -1], [-1, 2, 0]]).repeat(observations["sticks"].shape[0], 1))

    def state_features(self, observations):
        return observations["sticks"]

    def group_features(self, actions):
        return th.eye(3)[actions]
