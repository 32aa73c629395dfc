import numpy as np
import pytest
import torch as th
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.env_util import make_vec_env
from toys import Cue, Nim

import manege
from manege.agents.algorithms.dmc.buffer import EpisodeBuffer

STEPS = st.tuples(st.integers(-2, 2), st.booleans(), st.integers(0, 1), st.booleans())  # reward, done, side, forced


@given(st.lists(st.tuples(STEPS, STEPS), min_size=12, max_size=12), st.sampled_from([1, 3, 4]))
def test_each_choice_gets_its_own_sides_rewards_to_the_end_whatever_the_rollouts_length(steps, n_steps):
    rewards, dones, sides, forced = np.moveaxis(np.array(steps), 2, 0)
    dones, expected = dones.astype(bool), {}
    for time, env in np.argwhere(forced == 0).tolist():
        if dones[time:, env].any():
            rest = range(time, time + dones[time:, env].argmax() + 1)
            expected[time, env] = sum(rewards[t, env] * (1 if sides[t, env] == sides[time, env] else -1) for t in rest)

    buffer, starts, found = EpisodeBuffer(), np.ones(2, bool), []
    buffer.side_key = "side"
    for time in range(12):
        seen = {"side": sides[time], "time": np.full(2, time)}
        buffer.add(seen, np.zeros(2), np.float32(rewards[time]), starts, None, th.tensor(forced[time] - 1))
        starts = dones[time]
        if (time + 1) % n_steps == 0:
            buffer.compute_returns_and_advantage(None, starts)
            ready = buffer.finished
            found += zip(zip(ready["observations"]["time"].tolist(), ready["envs"].tolist()), ready["returns"].tolist())
            buffer.reset()
    assert sorted(found) == sorted(expected.items())


def test_with_three_sides_each_choice_gets_its_own_sides_reward_from_the_info():
    buffer = EpisodeBuffer()
    buffer.side_key, buffer.n_sides = "side", 3
    for time, side in enumerate([2, 0, 1, 2]):
        buffer.infos = [{"seat_rewards": [-3, -3, 6]} if time == 3 else {}]
        reward = np.float32([6 * (time == 3)])
        buffer.add({"side": np.int8([side])}, np.zeros(1), reward, np.array([time == 0]), None, -th.ones(1))
    buffer.compute_returns_and_advantage(None, np.ones(1, bool))
    assert buffer.finished["returns"].tolist() == [6, -3, -3, 6]


def best_moves(model):
    return [int(model.predict(Nim.observation(sticks, 0), deterministic=True)[0]) + 1 for sticks in (2, 3, 5, 6, 7, 9)]


def test_playing_both_sides_it_solves_nim():
    model = manege.DMC("MultiInputPolicy", make_vec_env(Nim, 16), side_key="side", epsilon=0.2, n_steps=8, seed=0)
    assert best_moves(model.learn(12_000)) == [2, 3, 1, 2, 3, 1]


def test_it_solves_nim_in_a_league_too():
    venv = manege.TurnsVecEnv(make_vec_env(Nim, 16))
    model = manege.DMC("MultiInputPolicy", venv, epsilon=0.2, n_steps=8, seed=0)
    league = manege.League(model, snapshot_every=1000, at_once=1)
    assert best_moves(model.learn(8_000, league)) == [2, 3, 1, 2, 3, 1] and league.rating > 1050


def test_it_explores_among_the_legal_actions_alone():
    model = manege.DMC("MultiInputPolicy", Nim(), side_key="side", epsilon=1.0, seed=0)
    seen = {key: np.stack([part] * 600) for key, part in Nim.observation(2, 0).items()}
    assert np.bincount(model.predict(seen)[0], minlength=3) == pytest.approx([300, 300, 0], rel=0.15)


def test_a_task_with_no_features_is_refused():
    with pytest.raises(ValueError, match="'action_features', a row for each"):
        manege.DMC("MlpPolicy", Cue())
    with pytest.raises(ValueError, match="Pass side_key='side'"):
        manege.DMC("MultiInputPolicy", Nim())
