"""Dou Dizhu's policies, and the wrapper that lets a league play it."""

from collections import defaultdict

import numpy as np
import pytest
import torch as th

import manege
from manege.agents.algorithms.recurrent.listed import ActionTree, ListedDistribution
from manege.agents.algorithms.recurrent.unrolling import PerSeatLSTM
from manege.agents.common.choices import LegalActions
from manege.agents.tasks.doudizhu.actor_critic import CardsLstmPolicy
from manege.agents.tasks.doudizhu.networks import CardFeatures
from manege.envs.doudizhu.moves import N_MOVES, all_moves, thermometer
from manege.envs.doudizhu.notation import read_cards
from manege.training.evaluation.predictors import OpponentPolicy

MOVES = all_moves()


def tables(n_envs=8, **keys):
    return manege.make_vec_env("doudizhu", n_envs, seed=0, **{"opponent": "self"} | keys)


def actor_critic(venv, **keys):
    options = {"n_steps": 32, "chunk_length": 8, "batch_size": 64, "n_epochs": 1, "seed": 0}
    return manege.RecurrentPPO(CardsLstmPolicy, venv, policy_kwargs=keys, **options)


def test_the_sub_actions_reach_every_legal_move_and_no_other_with_the_product_of_their_chances():
    venv, tree = tables(), ActionTree(MOVES.paths)
    logits, lists = th.randn(len(tree.parents), generator=th.manual_seed(0)), [venv.reset()["legal_moves"]]
    lists += [venv.step(np.stack(venv.env_method("expert_action")))[0]["legal_moves"] for _ in range(4)]
    everything = [np.arange(N_MOVES)]
    for batch in (np.concatenate(lists), np.array(everything)):
        found = ListedDistribution(tree, LegalActions.from_lists(th.tensor(batch)), lambda _, nodes: logits[nodes])
        for row, listed in enumerate(batch):
            legal, forks = listed[listed >= 0].tolist(), defaultdict(dict)
            paths = [[choice for choice in path if choice >= 0] for path in MOVES.paths[legal].tolist()]
            for path, odds in zip(paths, logits[tree.nodes[legal]].exp().tolist()):
                for head, choice in enumerate(path):
                    forks[tuple(path[:head])][choice] = odds[head]
            steps = [[(forks[tuple(path[:head])], choice) for head, choice in enumerate(path)] for path in paths]
            chances = np.array([np.prod([fork[choice] / sum(fork.values()) for fork, choice in s]) for s in steps])
            assert chances.min() > 0 and chances.sum() == pytest.approx(1)
            np.testing.assert_allclose(found.distribution.probs[row, : len(legal)], chances, rtol=1e-3)
            assert found.entropy()[row] == pytest.approx(-(chances * np.log(chances)).sum(), abs=1e-3)
            greedy = [move for move, s in zip(legal, steps) if all(fork[c] == max(fork.values()) for fork, c in s)]
            assert [found.get_actions(deterministic=True)[row]] == greedy and found.get_actions()[row].item() in legal


def test_a_move_comes_with_the_hand_that_it_leaves():
    def code(text):
        return th.tensor(thermometer(read_cards(text))).float()

    features = CardFeatures(np.int8([read_cards("88"), read_cards("34567 88 9 KK")]))
    first, second = features(code("34567 88 9 KK R")[None], th.tensor([0, 0]), th.tensor([0, 1]))
    taken, left, chains, lone, sizes = first.split([54, 54, 18, 54, 4])
    assert th.equal(taken, code("88")) and th.equal(left, code("34567 9 KK R")) and not sizes.any()
    assert chains.tolist() == [1] + [0] * 17 and th.equal(lone, code("9 KK R") - code("K"))
    assert second[-4:].tolist() == [0, 1, 1, 1]


def test_each_seat_remembers_its_own_turns_alone_in_steps_and_in_chunks():
    th.manual_seed(0)
    memories, inputs, seats = PerSeatLSTM(th.nn.LSTM(3, 4), 3), th.randn(2, 12, 3), th.randint(3, (2, 12))
    starts, states, outputs = th.zeros(2, 12), tuple(th.randn(2, 3, 2, 4)), []
    starts[0, 5] = starts[1, 0] = 1
    unrolled = memories.unroll(inputs.flatten(0, 1), seats.flatten(), states, starts.flatten())
    for time in range(12):
        output, states = memories.step(inputs[:, time], seats[:, time], states, starts[:, time])
        outputs.append(output)
    th.testing.assert_close(unrolled, th.stack(outputs, dim=1).flatten(0, 1))
    th.testing.assert_close(unrolled[12:][seats[1] == 2], memories.lstm(inputs[1, seats[1] == 2])[0])


@pytest.mark.parametrize("sub_actions", [False, True])
def test_the_ratio_is_one_before_an_update_and_only_the_critic_sees_the_other_hands(sub_actions):
    model = actor_critic(manege.TurnsVecEnv(tables(open_hands=True)), sub_actions=sub_actions)
    model.train = lambda: None
    model.learn(512, manege.League(model))
    (batch,) = model.rollout_buffer.get()
    rest = batch.actions.long().flatten(), batch.lstm_states, batch.episode_starts
    values, log_probs, _ = model.policy.evaluate_actions(batch.observations, *rest)
    th.testing.assert_close((values.flatten(), log_probs), (batch.old_values, batch.old_log_prob))
    hidden = batch.observations | {"other_hands": 0 * batch.observations["other_hands"]}
    blind_values, blind_log_probs, _ = model.policy.evaluate_actions(hidden, *rest)
    assert th.equal(blind_log_probs, log_probs) and (blind_values != values).all() and batch.episode_starts.any()


@pytest.mark.parametrize("bidding", [False, True])
def test_an_opponent_in_the_wrapper_gives_the_games_of_the_same_one_in_the_engine(bidding):
    inside, inner = (tables(opponent=opponent, score="doubling", bidding=bidding) for opponent in ("expert", "self"))
    outside = manege.TurnsVecEnv(inner, lambda *_: np.stack(inner.env_method("expert_action")))
    outside.seed(0)
    np.testing.assert_equal(outside.reset(), inside.reset())
    endings = set()
    for _ in range(150):
        actions = np.stack(inside.env_method("expert_action"))
        *ours, our_infos = outside.step(actions)
        *theirs, their_infos = inside.step(actions)
        np.testing.assert_equal(ours, theirs)
        for env in np.flatnonzero(ours[2]):
            mine, other = ((i[env]["is_success"], i[env]["measures"].get("side")) for i in (our_infos, their_infos))
            assert mine == other and our_infos[env]["outcome"] == np.sign(ours[1][env])
            endings.add(mine)
    assert len(endings - {(False, None)}) == 4  # a deal in which all pass has no sides


def test_a_league_credits_each_game_to_the_snapshot_that_played_it():
    venv = manege.TurnsVecEnv(tables())
    model, played, counted = actor_critic(venv), [], []
    league = manege.League(model, snapshot_every=256, at_once=8)
    step, count = venv.venv.step, league._record_match

    def noting(actions):
        result = step(actions)
        played.extend(league._opponents[result[2]].tolist())
        return result

    venv.venv.step, league._record_match = (
        noting,
        lambda other, outcome: (counted.append(other.step), count(other, outcome)),
    )
    model.learn(1536, league)
    assert sorted(counted) == sorted(played) and len(set(played)) > 3


def test_a_player_keeps_its_own_memory_when_the_auction_changes_its_seat():
    venv, state = tables(1, bidding=True), None
    model, seen = actor_critic(venv), venv.reset()
    for action in (0, N_MOVES + 2, None):  # the second bidder becomes the landlord, in the opener's seat
        before = np.zeros((3, 1, 64)) if state is None else state[0]
        state = model.predict(seen, state, np.array([False]))[1]
        assert np.flatnonzero((state[0] != before).any(axis=(1, 2))).tolist() == seen["side"][0].tolist()
        seen = seen if action is None else venv.step(np.array([action]))[0]


def test_an_opponent_in_a_match_remembers_nothing_of_the_other_sides_turns():
    venv = tables(2)
    seat = OpponentPolicy(actor_critic(venv), deterministic=True)
    seat(venv.reset(), np.array([True, False]), np.array([True, False]))
    assert seat.state[0][:, 0].any() and not seat.state[0][:, 1].any()
