import numpy as np
import pytest
import torch as th
from hypothesis import given
from hypothesis import strategies as st
from nim_partitions import NimPolicy
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.utils import obs_as_tensor
from torch.nn.functional import huber_loss
from toys import Nim

import manege
from manege.agents.algorithms.combination_q.replay import DecisionReplay, Transitions
from manege.agents.tasks.doudizhu.combination_q import CardsCombinationQPolicy

DECISIONS = st.tuples(st.integers(0, 1), st.integers(0, 1), st.integers(0, 2), st.integers(-3, 3))


@given(st.lists(DECISIONS, min_size=1, max_size=30), st.integers(1, 3), st.integers(1, 30))
def test_a_transition_ends_at_the_same_players_later_decision_in_the_same_episode(decisions, n_steps, capacity):
    envs, episodes, players, rewards = np.array(decisions).T
    chains = [[t for t in range(time, len(envs)) if decisions[t][:3] == d[:3]] for time, d in enumerate(decisions)]
    times, returns = np.arange(len(envs)), np.float32([rewards[chain].sum() for chain in chains])
    replay = DecisionReplay(capacity)
    for _ in range(2):
        steps = {"observations": {"time": times}, "actions": times, "returns": returns}
        replay.add(steps | {"envs": envs, "episodes": episodes}, players)
    assert len(replay) == min(capacity, 2 * len(envs))
    batch = replay.transitions(np.arange(len(replay)), n_steps, gamma=0.5)
    own = [chains[time] for time in batch.steps["actions"]]
    assert batch.rewards.tolist() == [sum(0.5**k * rewards[t] for k, t in enumerate(c[:n_steps])) for c in own]
    assert batch.continues.tolist() == [len(chain) > n_steps for chain in own]
    assert batch.next_observations["time"].tolist() == [chain[n_steps] for chain in own if len(chain) > n_steps]


def nim(*sticks):
    return {key: np.stack([Nim.observation(n, 0)[key] for n in sticks]) for key in Nim().observation_space}


def randomised(network, seed):
    generator = th.Generator().manual_seed(seed)
    for weights in network.parameters():
        weights.data.normal_(std=0.3, generator=generator)
    return network


def q_table(policy, sticks):
    """Q2 by partition and action, from the definition, one number at a time."""
    seen, row, embeddings = obs_as_tensor(nim(sticks), "cpu"), th.tensor([0]), policy.embedding(th.eye(3))
    return {
        (partition, action): policy.partition_head(seen["sticks"], row, embeddings[groups].sum(dim=0)[None])
        + policy.q_values(seen, row, th.tensor([action]))
        for partition, groups in enumerate(([0, 1], [0, 2]))
        for action in groups
        if action < sticks
    }


@pytest.mark.parametrize("seed", range(4))
def test_the_loss_is_double_dqns_with_a_discount_between_moves_and_none_between_stages(seed):
    model = manege.CombinationQ(NimPolicy, Nim(), side_key="side", gamma=0.5, return_steps=2)
    online, target = randomised(model.policy, seed), randomised(model.target, 10 + seed)
    steps = {"observations": nim(9, 2), "actions": np.array([2, 0])}  # both partitions hold action 0
    loss = model.loss(Transitions(steps, np.float32([0.25, 1]), np.array([True, False]), nim(5)))

    best = max(q_table(online, 5).items(), key=lambda item: item[1])[0]
    values = th.cat([q_table(online, 9)[1, 2], max(q_table(online, 2)[p, 0] for p in (0, 1))])
    th.testing.assert_close(loss, huber_loss(values, th.cat([0.25 + 0.5**2 * q_table(target, 5)[best], th.ones(1)])))
    assert model.predict(nim(5), deterministic=True)[0] == best[1]


def test_it_solves_nim_where_each_stage_must_choose_well():
    sizes = {"n_steps": 8, "batch_size": 64, "policy_kwargs": {"net_arch": [32]}, "learning_rate": 3e-3}
    model = manege.CombinationQ(NimPolicy, make_vec_env(Nim, 16), side_key="side", seed=0, **sizes).learn(6000)
    assert (model.predict(nim(2, 3, 5, 6, 7, 9), deterministic=True)[0] + 1).tolist() == [2, 3, 1, 2, 3, 1]
    model.save("model.zip")
    assert manege.CombinationQ.load("model.zip").predict(nim(7), deterministic=True)[0] == 2


@pytest.mark.parametrize("bidding", [False, True])
def test_the_partitions_of_the_onnx_graph_are_the_compiled_ones_and_exploration_is_legal(bidding):
    venv = manege.make_vec_env("doudizhu", 3, seed=0, opponent="self", bidding=bidding)
    policy = manege.CombinationQ(CardsCombinationQPolicy, venv, side_key="side", exploration_final_eps=1, seed=0).policy

    def as_sets(partitions):
        return {(row, *sorted(g for g in groups if g >= 0)) for row, groups in zip(*(p.tolist() for p in partitions))}

    observations = venv.reset()
    for _ in range(12):
        seen = obs_as_tensor(observations, "cpu")
        compiled, hands = policy.partitions(seen), (seen["hand"].long() * policy.card_values).sum(dim=1)
        assert as_sets(policy.partitions_in_torch(hands, seen["legal_moves"].long())) == as_sets(compiled)
        observations = venv.step(policy.predict(observations)[0])[0]
