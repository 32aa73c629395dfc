"""Football from the command line, on the real engine."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
from commands import ROOT, evaluate, final_state, learned, place, read_json, train
from gymnasium.wrappers import TimeLimit
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.vec_env import DummyVecEnv

import manege
from manege.envs.football.definitions import ACTIONS, BALL_OFFSET, OWN_POSITION

SHIPPED = ROOT / "pretrained" / "recurrent_ppo-football"
SMALL = (
    "--algo recurrent_ppo --env football --n-envs 2 --workers 0 --set run.threads=1 run.eval_every=0 run.video_every=0 "
    "algo.n_steps=16 algo.chunk_length=8 algo.batch_size=32 algo.n_epochs=1"
)


@pytest.fixture
def _engine():
    pytest.importorskip("gfootball")


def test_without_the_engine_the_error_gives_the_command(monkeypatch, capsys):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *more: None if name == "gfootball" else find(name, *more)
    )
    assert train(f"{SMALL} --run-dir run") == 2
    assert "make football" in capsys.readouterr().err and not Path("run").exists()


@pytest.mark.usefixtures("_engine")
def test_the_shipped_policy_scores_and_is_filmed():
    assert evaluate(f"{SHIPPED} --episodes 16 --seed 1 --json test.json --video goal.mp4") == 0
    result = read_json("test.json")
    assert result["simulator"] == "gfootball" and result["summary"]["success"]["mean"] > 0.8
    assert Path("goal.mp4").stat().st_size > 1000


@pytest.mark.usefixtures("_engine")
@pytest.mark.slow
def test_the_shipped_policy_has_more_than_one_play():
    result = manege.run_evaluation(SHIPPED, changes={"env.random_openings": 1}, episodes=64, seed=1)
    assert result["summary"]["success"]["mean"] > 0.5  # a policy that knows one play scores in about 0.3


@pytest.mark.usefixtures("_engine")
def test_openings_wait_for_the_end_of_the_search_and_stay_out_of_tests(monkeypatch):
    from manege.envs.football.football import FootballEnv

    openings = []
    monkeypatch.setattr(FootballEnv, "_play_opening", lambda env: openings.append(env) or True)
    venv = manege.make_vec_env("football", 1, seed=0, observation="egocentric", random_openings=1, stall_limit=0.3)
    model = manege.RecurrentPPO("SkipLstmPolicy", venv, search_share=0.5, n_steps=16, batch_size=16, n_epochs=1)
    counts = []
    model.learn(32, callback=lambda *_: counts.append(len(openings)) or True)
    assert counts[0] == counts[15] < counts[-1]
    venv.close()
    assert manege.run_evaluation(SHIPPED, episodes=1)["env_settings"]["random_openings"] == 0


@pytest.mark.usefixtures("_engine")
@pytest.mark.slow
def test_its_exports_act_alike_with_their_memory():
    onnxruntime, policy = pytest.importorskip("onnxruntime"), manege.load_policy(SHIPPED)
    for name in ("model.zip", "model.onnx"):
        manege.export_policy(policy, name)
    model, session = RecurrentPPO.load("model.zip"), onnxruntime.InferenceSession("model.onnx")
    venv, ours, theirs = (
        manege.make_vec_env("football", 1, seed=0, observation="egocentric", action_repeat=3),
        None,
        None,
    )
    seen, memory = venv.reset(), [np.zeros((1, 1, 64), np.float32)] * 2
    for _ in range(15):
        actions, ours = policy.predict(seen, ours, deterministic=True)
        from_zip, theirs = model.predict(seen, theirs, deterministic=True)
        from_onnx, *memory = session.run(None, seen | dict(zip(("hidden", "cell"), memory)))
        assert from_zip.tolist() == from_onnx.tolist() == actions.tolist()
        seen = venv.step(actions)[0]
    venv.close()


@pytest.mark.usefixtures("_engine")
@pytest.mark.slow
@pytest.mark.parametrize("preset", ["1_vs_1_easy", "11_vs_11_kaggle", "paper"])
def test_a_self_play_preset_resumes_exactly_in_the_middle_of_a_match(preset):
    flags = f"{SMALL} algo.league.snapshot_every=32 run.checkpoint_every=64 --preset {preset}"
    assert train(f"{flags} -n 96 --run-dir run") == 0
    assert train(f"--resume {place(64)} --run-dir copy") == 0
    np.testing.assert_equal(final_state("copy"), final_state("run"))
    assert learned("run")[-1]["league/snapshots"] == 3


@pytest.mark.usefixtures("_engine")
def test_the_right_sides_goal_is_its_win_even_if_a_wrapper_ends_the_match():
    keys = {"scenario": "1_vs_1_easy", "seats": 2, "mask_rules": []}
    games = DummyVecEnv([lambda: TimeLimit(manege.make_env("football", **keys), 250)])
    venv = manege.SeatedVecEnv(games, lambda *_: np.array([ACTIONS.index("top")]))
    venv.seed(1)
    seen, done, total = venv.reset(), False, 0
    while not done:  # to the ball, and with it to the goal
        x, y = seen["ball"][0, BALL_OFFSET] if not seen["ball"][0, -1] else (1, 0) - seen["player"][0, OWN_POSITION]
        seen, (reward,), (done,), (info,) = venv.step(np.array([1 + round(4 + 4 * np.arctan2(y, x) / np.pi) % 8]))
        total += reward
    assert (info["measures"]["seat"], info["outcome"]) == ("second", 1) and total > 4
    venv.close()


@pytest.mark.usefixtures("_engine")
def test_a_match_is_between_equal_teams_or_says_that_it_is_not(caplog):
    short = "algo.env_wrapper=[{TimeLimit: {max_episode_steps: 8}}]"
    flags = f"-n 32 --run-dir run --preset 11_vs_11_kaggle {SMALL} run.eval_every=32 run.eval_episodes=1"
    assert train(flags, short) == 0
    assert {"eval/return", "league/draws"} <= {key for row in learned("run") for key in row}
    for preset in (None, "11_vs_11_kaggle"):
        match = manege.run_evaluation("run", opponent="run", episodes=2, preset=preset)
        assert match["env_settings"]["scenario"] == "11_vs_11_kaggle" and "not equal" not in caplog.text
        assert [episode["seat"] for episode in match["episodes"]] == ["first", "second"]
    manege.run_evaluation("run", opponent="run", episodes=1, changes={"env.scenario": "academy_corner"})
    assert "not equal" in caplog.text
