"""An expert's failed episodes are never taught."""

import shutil
from pathlib import Path

import maps
import pytest
from commands import ROOT, evaluate, read_json, train

import manege
from manege.envs.driving.spec import CARLA

pytestmark = pytest.mark.usefixtures("no_curves")

SMALL = "--set run.eval_every=0 run.threads=1 run.demo_episodes=12 algo.batch_size=32 algo.policy_kwargs.net_arch=[]"
SLIPPERY = f"--env misleading_toys:SLIPPERY {SMALL}"
ROLLOUT = "-n 32 --n-envs 1 --set algo.n_steps=32"


def episodes_in(folder):
    return manege.Demonstrations(folder).episodes


def record(folder, n_episodes=12, env="misleading_toys:SLIPPERY", **options):
    return manege.run_evaluation("expert", env, episodes=n_episodes, record=folder, **options)["episodes"]


@pytest.mark.parametrize("flags", ["--algo bc -n 32", "--algo dagger -n 32", f"--algo ppo_gail {ROLLOUT}"])
def test_a_run_replaces_them_and_says_so(flags, capsys):
    assert train(f"{flags} {SLIPPERY} --run-dir run") == 0
    assert [(each["length"], each["terminated"]) for each in episodes_in("run/demos")] == [(10, False)] * 12
    assert "episodes failed (fell: " in "".join(capsys.readouterr())


def test_a_trained_experts_are_replaced_too(capsys):
    assert train(f"--algo bc -n 32 {SLIPPERY} --run-dir teacher") == 0
    capsys.readouterr()
    assert train(f"--algo dagger -n 32 {SLIPPERY} algo.expert=teacher --run-dir run") == 0
    assert [each["terminated"] for each in episodes_in("run/demos")] == [False] * 12
    assert "episodes failed (fell: " in "".join(capsys.readouterr())


def test_a_recording_keeps_the_first_good_episodes_and_reports_all_that_it_played(capsys):
    played = record("demos", 40)
    good = [each["return"] for each in played if each["length"] == 10]
    assert sorted(each["return"] for each in episodes_in("demos")) == pytest.approx(sorted(good))
    assert len(set(good)) == 40 < len(played) and played[-1]["length"] == 10
    capsys.readouterr()
    assert evaluate("expert --env misleading_toys:SLIPPERY --episodes 40 --record again") == 0
    assert f"{len(played) - 40} of {len(played)} episodes failed" in "".join(capsys.readouterr())


def test_a_task_that_declares_no_failure_keeps_every_episode():
    assert len(record("demos", env="misleading_toys:Slippery-v0")) == 12
    assert {each["terminated"] for each in episodes_in("demos")} == {True, False}


def test_given_demonstrations_lose_them(capsys):
    n_good = sum(each["length"] == 10 for each in record("demos", env="misleading_toys:Slippery-v0"))
    assert train(f"--algo bc -n 32 {SLIPPERY} --demos demos --run-dir run") == 0
    assert [each["length"] for each in episodes_in("run/demos")] == [10] * n_good
    assert f"{12 - n_good} of 12 episodes failed" in "".join(capsys.readouterr())
    assert len(episodes_in("demos")) == 12

    # A run that an earlier release started with them resumes as it was.
    shutil.rmtree("run/demos")
    shutil.copytree("demos", "run/demos")
    assert train("--resume run -n 2048") == 0 and len(episodes_in("run/demos")) == 12


def test_an_expert_that_nearly_always_fails_is_refused(capsys):
    record("falls", env="misleading_toys:Slippery-v0", changes={"env.chance": 1})
    for command, flags, words in (
        (train, f"--algo bc {SLIPPERY} env.chance=0.99 --run-dir out", "nearly always fails"),
        (evaluate, "expert --env misleading_toys:SLIPPERY --set env.chance=1 --record out", "32 of 32 episodes failed"),
        (train, f"--algo bc {SLIPPERY} --demos falls --run-dir out", "12 of 12 episodes failed"),
    ):
        assert command(flags) == 2 and words in capsys.readouterr().err
        assert [path.name for path in Path().iterdir()] == ["falls"]


@pytest.mark.parametrize("rules", ["training", "1.0"])
def test_drives_that_the_noise_wrecks_are_replaced_and_those_that_reach_the_time_limit_are_kept(rules):
    keys = f"env.rules={rules} env.time_limit=8 env.steer_noise=1 env.expert_speed=9 env.vehicles=100"
    assert evaluate(f"expert --env carla --town train-0 --episodes 12 --record demos --json out.json --set {keys}") == 0
    played = read_json("out.json")["episodes"]
    clean = [each for each in played if each["ending"] == "timed_out" and not each["infractions"]]
    assert len(clean) == 12 < len(played)
    assert sorted(each["return"] for each in episodes_in("demos")) == pytest.approx(sorted(e["return"] for e in clean))


def test_a_failed_route_of_a_file_is_not_replaced_by_a_second_drive_of_another():
    Path("street.xodr").write_text(maps.SIGNALLED.replace("KIND", "206"))
    routes = [(0, 1.75, 0), (40, 1.75, 0)], [(0, 1.75, 0), (100, 1.75, 0)]  # only the second meets the stop sign
    Path("street.xml").write_text(maps.route_file(*routes))
    flags = "--town street.xodr --routes street.xml --record demos --json out.json"
    assert evaluate(flags, ROOT / "pretrained" / "ppo_gail-carla") == 0  # it knows no stop signs
    assert [each["route"] for each in read_json("out.json")["episodes"]] == ["a", "b"]
    assert len(episodes_in("demos")) == 1


def test_a_stored_drive_with_no_measures_failed_if_it_terminated():
    assert CARLA.failure({"length": 9, "terminated": True, "success": False})
    assert not CARLA.failure({"length": 9, "terminated": False, "success": False}) and not CARLA.failure({"length": 9})
