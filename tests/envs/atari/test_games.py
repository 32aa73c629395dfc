from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from commands import SMALL_ENVS, evaluate, learned, read_json, train
from gymnasium.utils.env_checker import check_env

import manege
from manege.training.config.resolve import resolve

pytest.importorskip("ale_py")


def play(venv, n_steps):
    actions = np.random.default_rng(0).integers(venv.action_space.n, size=n_steps)
    venv.reset()
    return [venv.step(np.full(venv.num_envs, action)) for action in actions]


def test_clipping_and_lives_change_what_is_learned_from_but_neither_the_game_nor_its_score():
    plain, shaped = (
        play(
            manege.make_vec_env("atari", 1, seed=0, game="SpaceInvaders", clip_rewards=on, lives_end_episodes=on), 1100
        )
        for on in (False, True)
    )
    rewards, ends = np.array([step[1][0] for step in plain]), np.flatnonzero([step[2][0] for step in plain])
    np.testing.assert_equal([step[0] for step in shaped], [step[0] for step in plain])
    np.testing.assert_equal([step[1][0] for step in shaped], rewards.clip(-1, 1))
    assert rewards.max() >= 5 and rewards.dtype == np.float32
    assert sum(step[2][0] for step in shaped[: ends[0] + 1]) == 3  # its lives
    games = [(part.sum(), len(part)) for part in np.split(rewards, ends + 1)[:-1]]
    for steps in (plain, shaped):
        assert [(info["episode"]["r"], info["episode"]["l"]) for *_, (info,) in steps if "episode" in info] == games


def test_a_batch_plays_as_single_games_do_and_its_time_limit_is_no_terminal_state():
    keys = {"max_frames": 200, "random_actions": 0.3, "colour": True}
    steps, env = play(manege.make_vec_env("atari", 2, seed=6, **keys), 60), manege.make_env("atari", **keys)
    env.reset(seed=7)
    for action, (frames, _, dones, infos) in zip(np.random.default_rng(0).integers(4, size=60), steps):
        last, _, terminated, truncated, _ = env.step(action)
        assert dones[1] == truncated == infos[1].get("TimeLimit.truncated", False) and not terminated
        if truncated:
            np.testing.assert_equal(infos[1]["terminal_observation"], last)
        np.testing.assert_equal(frames[1], env.reset()[0] if truncated else last)
    assert sum(step[2][1] for step in steps) == 1 and last.shape == (12, 84, 84)
    np.testing.assert_equal(env.render()[::4, ::4], np.moveaxis(last[-3:], 0, -1))


def test_games_in_workers_have_no_state_to_save():
    with closing(manege.make_vec_env("atari", 1, workers=1)) as venv:
        assert venv.state_dict() is None


def test_gymnasiums_checker_passes():
    check_env(manege.make_env("atari"), skip_render_check=True)


def test_a_gymnasium_id_names_the_game():
    keys = resolve("ba3c", "ALE/MsPacman-v5").env
    assert (keys["game"], keys["sticky_actions"], keys["clip_rewards"]) == ("mspacman", 0.25, True)
    assert manege.make_env("PongNoFrameskip-v4").action_space.n == 6


def test_a_run_logs_whole_games_resumes_with_new_ones_and_is_tested_on_raw_scores(caplog):
    assert train(f"--algo ba3c {SMALL_ENVS['atari']} run.eval_every=512 --n-envs 2 -n 256 --run-dir run") == 0
    assert train("--resume run -n 320") == 0 and "the episodes restart" in caplog.text
    assert learned("run")[-1]["rollout/ep_len_mean"] > 85  # a life lasts about 35 steps
    assert evaluate("run --episodes 1 --json out.json --video game.mp4") == 0
    keys = read_json("out.json")["env_settings"]
    assert not keys["clip_rewards"] and not keys["lives_end_episodes"] and Path("game.mp4").exists()


def test_a_mistyped_game_is_refused(capsys):
    assert train("--algo ba3c --env atari --set env.game=brekout") == 2
    assert "Did you mean breakout" in capsys.readouterr().err and not Path("runs").exists()
