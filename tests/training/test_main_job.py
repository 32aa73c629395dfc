"""What a user sees of a driving run."""

import json
import shutil
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import torch as th
from commands import DRIVE, GAIL, evaluate, files_under, final_state, read_json, train
from PIL import Image
from stable_baselines3.common.evaluation import evaluate_policy

import manege
from manege.agents.common import batches
from manege.agents.common.checksums import checksum
from manege.envs.driving.map.towns import town_opendrive
from manege.training.runs.checkpoint import Checkpoint
from manege.training.runs.metrics import read_rows


def test_a_run_says_what_it_does_and_leaves_the_whole_folder(capsys):
    assert train(f"{GAIL} -n 640 --set run.eval_every=128 run.video_every=1000") == 0
    lines, run = capsys.readouterr().out.splitlines(), Path("runs/ppo_gail-carla-1")
    assert "embedded" in lines[0] and "not mirrored" in lines[2] and "recording 3 episodes" in lines[3]
    assert any("steps/s" in line and "left" in line for line in lines)
    assert read_json(run / "status.json") == {"status": "finished", "cause": None, "step": 640, "simulator": "embedded"}
    assert Image.open(run / "curves.png").width > 600 and len(list(run.glob("videos/*.mp4"))) == 1

    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    assert [row["global_step"] for row in rows] == list(range(64, 641, 64))
    assert {"gail/reward", "train/bc_loss", "rollout/ep_rew_mean", "eval/success"} <= rows[-1].keys()
    best = max((row for row in rows if "eval/likeness" in row), key=lambda row: row["eval/likeness"])
    assert [Checkpoint(run / "checkpoints" / name).step for name in ("best", "latest")] == [best["global_step"], 640]
    assert {Checkpoint(path).step for path in run.glob("checkpoints/step-*")} == {384, 512, 640, best["global_step"]}
    assert {path.suffix for path in run.glob("checkpoints/step-*/*")} == {".json", ".safetensors"}


@pytest.mark.slow
def test_a_short_run_learns_to_drive_a_town_that_it_never_saw():
    keys = {"env.town": ["train-0", "train-1", "train-2"], "eval_env.town": "validation-0", "algo.bc_decay": 1}
    keys |= {"run.steps": 60_000, "run.demo_episodes": 24, "run.eval_every": 0, "run.video_every": 0}
    run = manege.run_training("ppo_gail", "carla", changes=keys)
    result = manege.run_evaluation(run, changes={"env.town": "test-0"}, episodes=20)
    assert result["summary"]["route_completion"]["mean"] > 0.7  # a random policy gets under 0.1


def test_with_no_cloning_weight_no_cloning_is_done_and_ppo_needs_no_demonstrations(monkeypatch):
    monkeypatch.setattr("manege.agents.algorithms.ppo.algorithm.cloning_loss", None)
    assert train(f"{GAIL} -n 64 --set algo.bc_weight=0 --run-dir gail") == 0
    assert train(f"--algo ppo {DRIVE} --n-envs 8 -n 64 --run-dir ppo") == 0
    assert Path("gail/demos").exists() and not Path("ppo/demos").exists()
    assert "train/bc_loss" not in read_rows(Path("gail/metrics.jsonl"))[-1]


def test_recorded_demonstrations_come_from_training_towns_and_feed_a_run(capsys):
    assert (
        evaluate(
            "expert --env carla --episodes 6 --set env.time_limit=5 --record demos --json out.json --video demos/a.mp4"
        )
        == 0
    )
    assert all(episode["town"].startswith("train-") for episode in read_json("out.json")["episodes"])
    assert train(f"--algo bc {DRIVE} algo.batch_size=8 -n 256 --demos demos") == 0
    printed = capsys.readouterr()
    assert "Demonstrations: 300 steps in 6 episodes" in printed.out and "env.time_limit=5.0, unlike" in printed.out


def test_given_demonstrations_are_checksummed_once_where_they_are_and_once_in_the_run(monkeypatch):
    assert evaluate("expert --env carla --town train-0 --episodes 1 --set env.time_limit=2 --record demos") == 0
    checked = []
    monkeypatch.setattr("manege.agents.demos.store.checksum", lambda path: checked.append(path) or checksum(path))
    assert train(f"{GAIL} run.eval_every=0 -n 64 --demos demos --run-dir run") == 0
    assert [path.absolute() for path in checked] == [Path.cwd() / run / "demos/data.mdb" for run in (".", "run")]


def test_demonstrations_from_the_cache_train_alike(capsys):
    for run, news in (("first", "recording 3 episodes"), ("second", "from the cache")):
        assert train(f"{GAIL} run.eval_every=0 -n 128 --run-dir {run}") == 0
        assert news in capsys.readouterr().out
    first, second = (sorted(files_under(f"{run}/demos").values()) for run in ("first", "second"))
    assert first == second
    np.testing.assert_equal(final_state("first"), final_state("second"))


@pytest.mark.parametrize(
    "changes",
    [
        ["", "run.seed=1", "run.demo_episodes=2", "env.expert_speed=4", "demo_env.steer_noise=0"],
        ["--town mine.xodr"] * 2,
        ["algo.env_wrapper=[OrderEnforcing]"] * 2,
    ],
    ids=["other keys", "a town file", "a wrapper"],
)
@pytest.mark.slow
def test_the_expert_is_recorded_again_when_it_might_drive_otherwise(changes, capsys):
    Path("mine.xodr").write_bytes(town_opendrive("train-0"))
    for change in changes:
        flags = GAIL.replace("--town train-0", change) if change.startswith("--") else f"{GAIL} {change}"
        assert train(f"{flags} run.eval_every=0 -n 64") == 0
        assert "given: recording" in capsys.readouterr().out


def test_training_in_a_test_town_is_warned_of(caplog):
    assert train(f"{GAIL} -n 64") == 0 and "flatter" not in caplog.text
    assert train(f"{GAIL} -n 64 --town test-0") == 0 and "flatter" in caplog.text


def test_a_run_outlives_its_town_file_and_its_demonstrations_and_can_be_moved():
    Path("mine.xodr").write_bytes(town_opendrive("train-5"))
    assert evaluate("expert --env carla --town mine.xodr --episodes 1 --record demos") == 0
    assert train(f"{GAIL} -n 64 --town mine.xodr --demos demos --run-dir run") == 0
    Path("mine.xodr").unlink()
    shutil.rmtree("demos")
    shutil.move("run", "moved")
    assert train("--resume moved --steps 128") == 0
    assert [town.name for town in manege.load_policy("moved").make_env().simulator.world.towns] == ["mine.xodr"]


def test_data_that_is_copied_whole_as_for_a_gpu_trains_alike(monkeypatch):
    copies, pairs = set(), batches.DeviceCopy.pairs
    monkeypatch.setattr(
        batches.DeviceCopy, "pairs", lambda copy, rows: copies.add(len(copy.actions)) or pairs(copy, rows)
    )
    monkeypatch.setattr(batches, "COPY_ROWS", 7)
    for run, room in (("sent", 0), ("kept", 10**9)):
        monkeypatch.setattr(batches, "free_bytes", lambda _, room=room: room)
        assert train(f"{GAIL} run.eval_every=0 -n 128 --run-dir {run}") == 0
        assert len(copies) == (2 if room else 0)  # the rollouts and the demonstrations
    np.testing.assert_equal(final_state("kept"), final_state("sent"))


@pytest.fixture
def pretrained(root):
    return root / "pretrained" / "ppo_gail-carla"


@pytest.mark.slow
def test_the_shipped_policy_drives_test_towns_by_its_birdview(pretrained, capsys):
    assert evaluate("--episodes 30 --seed 1 --json out.json", pretrained) == 0
    table, result = capsys.readouterr().out, read_json("out.json")
    assert "embedded" in table and "success" in table and "95%" in table
    assert (result["env"], result["simulator"], result["seed"], len(result["episodes"])) == ("carla", "embedded", 1, 30)
    assert all(episode["town"].startswith("test-") for episode in result["episodes"])
    assert result["summary"]["success"]["mean"] >= 0.9 and result["summary"]["mean_speed"]["mean"] > 4.5
    blind = manege.run_evaluation(pretrained, changes={"env.blank_birdview": True, "env.time_limit": 200}, episodes=30)
    assert blind["summary"]["success"]["mean"] == 0
    assert sum(file.stat().st_size for file in pretrained.rglob("*")) < 3e6


@pytest.mark.slow
def test_the_shipped_traffic_policy_heeds_traffic_and_the_one_of_empty_streets_does_not(root, pretrained):
    traffic = root / "pretrained" / "ppo_gail-carla-traffic"
    keys = {"env.town": "test-0", "env.vehicles": 40, "env.walkers": 70, "env.rules": "1.0"}
    heeding, blind = (manege.run_evaluation(run, changes=keys, episodes=16)["summary"] for run in (traffic, pretrained))
    assert heeding["driving_score"]["mean"] > 65 > 45 > blind["driving_score"]["mean"]
    assert sum(file.stat().st_size for file in traffic.rglob("*")) < 3e6


def test_a_loaded_policy_works_with_sb3s_tools_and_leaves_the_generators_alone(pretrained):
    before = th.get_rng_state(), np.random.get_state()
    policy = manege.load_policy(pretrained / "checkpoints" / "best")
    np.testing.assert_equal((th.get_rng_state().numpy(), np.random.get_state()), (before[0].numpy(), before[1]))
    action, state = policy.predict(policy.make_env(town="test-0").reset(seed=0)[0], deterministic=True)
    assert action.shape == (2,) and action[0] > 0.3 and state is None
    assert evaluate_policy(policy, manege.make_vec_env("carla", n_envs=4, seed=0, town="test-0"), 4)[0] > 300


@pytest.mark.parametrize("name", ["drive.mp4", "a folder/drive.GIF", "-drive.webm"])
def test_a_video_shows_the_car_moving(name):
    assert evaluate("expert --env carla --town test-0 --episodes 1 --set env.time_limit=3", f"--video={name}") == 0
    reader = imageio_ffmpeg.read_frames(str(Path(name).absolute()))
    facts, *frames = reader
    assert facts["size"] == (480, 320) and len(frames) == 30
    assert np.abs(np.frombuffer(frames[0], np.uint8).astype(int) - np.frombuffer(frames[-1], np.uint8)).mean() > 0.5
