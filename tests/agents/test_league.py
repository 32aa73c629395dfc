"""The league and the seats, on a game for two with a known answer."""

import numpy as np
import pytest
import torch as th
from gymnasium.wrappers import TimeLimit
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from toys import Duel

import manege
from manege.agents.methods.selfplay.frozen import FrozenPolicy
from manege.agents.methods.selfplay.pool import Snapshot, index_to_evict, opponent_probabilities
from manege.agents.methods.selfplay.ratings import expected_score, rating_gain


def seated(n_envs=4, opponent=None):
    return manege.SeatedVecEnv(make_vec_env(Duel, n_envs, seed=0), opponent)


def test_ratings_follow_elos_table():
    assert [expected_score(1000 + lead, 1000) for lead in (0, 200, -400)] == pytest.approx(
        [0.5, 0.76, 1 / 11], abs=1e-3
    )
    assert [rating_gain(1400, 1000, score, 22) for score in (1, 0.5, 0)] == pytest.approx([2, -9, -20])


def test_half_of_the_matches_are_against_the_newest_ten_or_most_against_the_unbeaten():
    pool = [Snapshot(step, None, 1000) for step in range(20)]
    assert opponent_probabilities(pool, "recent") == pytest.approx([0.025] * 10 + [0.075] * 10)
    assert opponent_probabilities(pool[:4], "recent") == pytest.approx([0.125, 0.125, 0.125, 0.625])
    pool[0].learner_score, pool[2].learner_score = 1.0, 0.0
    assert opponent_probabilities(pool[:3], "win_rate") == pytest.approx(np.array([0.01, 0.26, 1.01]) / 1.28)


@given(st.integers(2, 40), st.integers(41, 200))
def test_a_full_pool_keeps_the_first_the_newest_and_an_even_spread(size, count):
    steps = []
    for step in range(count):
        steps.append(step)
        if len(steps) > size:
            steps.pop(index_to_evict(steps, size, ()))
    n_newest = min(10, size // 2)
    assert len(steps) == size and steps[0] == 0 and steps[-n_newest:] == list(range(count - n_newest, count))
    assert np.diff(steps).max() <= 2.5 * count / (size - n_newest)
    assert index_to_evict(steps, size, steps) is None


def test_the_player_changes_seats_and_is_paid_and_judged_from_its_own():
    venv = seated(opponent=lambda seen, _: (seen.argmax(axis=1) + 1) % 3)
    seen, seats = venv.reset(), []
    for _ in range(8):
        seen, rewards, dones, infos = venv.step(seen.argmax(axis=1))
        assert rewards.tolist() == [1] * 4
        if dones.all():
            assert all(info["outcome"] == 1 and info["terminal_observation"].shape == (3,) for info in infos)
            assert [info["episode"]["r"] for info in infos] == [4] * 4
            seats.append([info["measures"]["seat"] for info in infos])
    assert seats == [["first", "second"] * 2, ["second", "first"] * 2]


def test_with_no_outcome_a_game_that_is_cut_short_is_a_draw():
    games = make_vec_env(lambda: TimeLimit(Duel(), 1), 2, seed=0)
    venv = manege.SeatedVecEnv(games, lambda seen, _: (seen.argmax(axis=1) + 1) % 3)
    _, rewards, _, infos = venv.step(venv.reset().argmax(axis=1))
    assert rewards.tolist() == [1, 1] and [info["outcome"] for info in infos] == [0, 0]


def test_a_snapshot_keeps_its_weights_and_its_normaliser_while_the_model_learns():
    venv = VecNormalize(seated(opponent=lambda seen, _: seen.argmax(axis=1)))
    model = PPO("MlpPolicy", venv, n_steps=16, learning_rate=0.05, seed=0).learn(64)
    players, seen = [FrozenPolicy(model)], np.eye(3, dtype=np.float32).repeat(30, axis=0)

    def actions(player):
        th.manual_seed(0)
        return player.predict(seen, None, None)[0].tolist()

    before = actions(players[0])
    later = FrozenPolicy(model.learn(256))
    assert actions(players[0]) == before != actions(later)
    later.load_state_dict(players[0].state_dict())
    assert actions(later) == before and later.normaliser.obs_rms.count < venv.obs_rms.count


def test_each_opponent_in_a_batch_remembers_its_own_match_alone():
    model = manege.RecurrentPPO("MlpLstmPolicy", seated(6), n_steps=8, batch_size=48, learning_rate=0.05, seed=0)
    league = manege.League(model, snapshot_every=48, at_once=3)
    model.learn(192, league)
    rng, alone, met = np.random.default_rng(0), [None] * 6, []
    for step in range(12):
        seen, are_new = rng.random((6, 3), np.float32), (rng.random(6) < 0.3) | (step == 0)
        model.env.opponent(seen, are_new)
        for env, snapshot in enumerate(map(league._snapshot, league._opponents)):
            alone[env] = snapshot.player.predict(seen[[env]], None if are_new[env] else alone[env], None)[1]
            np.testing.assert_allclose(np.array(league._memory)[:, :, [env]], alone[env], atol=1e-5)
        met.append(len(set(league._opponents)))
    assert 1 < max(met) < 6


@pytest.mark.parametrize("sampling", ["recent", "win_rate"])
def test_in_self_play_it_outgrows_its_first_snapshot_and_counts_every_match(sampling):
    model = PPO("MlpPolicy", seated(8), n_steps=16, n_epochs=4, learning_rate=3e-3, gamma=0.5, seed=0)
    league = manege.League(model, snapshot_every=256, size=20, sampling=sampling)
    model.learn(3072, league)
    players = league.table()["players"]
    matches = [match for player in players for match in player["matches"]]
    assert sum(match["wins"] + match["draws"] + match["losses"] for match in matches) == 3072 / 4
    first = [match for player in players[2:] for match in player["matches"] if match["against"] == 0]
    assert sum(match["wins"] for match in first) > 3 * (1 + sum(match["losses"] for match in first))
    assert model.predict(np.eye(3), deterministic=True)[0].tolist() == [0, 1, 2]
    assert players[0]["elo"] == 1000 and players[-1]["elo"] > 1150


def test_what_cannot_be_played_is_refused():
    with pytest.raises(ValueError, match="Wrap it in SeatedVecEnv"):
        manege.League(PPO("MlpPolicy", "CartPole-v1"))
    with pytest.raises(RuntimeError, match="other seat is empty"):
        PPO("MlpPolicy", seated()).learn(1)
