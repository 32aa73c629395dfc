import multiprocessing
import os
import select
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from commands import CUE, read_json, train
from stable_baselines3.common import vec_env as sb3
from toys import Fragile

from manege import SubprocVecEnv
from manege.training.runs.metrics import read_rows
from manege.wrappers.vec.subproc import memory
from manege.wrappers.vec.subproc.handle import WorkerError

RAISE, DIE, HANG = 1, 2, 3


@pytest.fixture
def make():
    """Forked, which is quick; the tests of the commands use spawn, the default."""
    made = []

    def build(n_envs=3, start_method="fork", env=Fragile, **options):
        made.append(SubprocVecEnv([env] * n_envs, start_method, **{"workers": 2} | options))
        made[-1].seed(0)
        made[-1].reset()
        return made[-1]

    yield build
    for venv in made:
        venv.close()
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(
    "env", [Fragile, partial(gym.make, "Blackjack-v1"), partial(gym.make, "toys:Cue-v0", shown="image")]
)
def test_it_gives_what_sb3s_gives_and_never_writes_over_it(make, env):
    outcomes = []
    for venv in (make(env=env), sb3.DummyVecEnv([env] * 3)):
        venv.seed(4)
        venv.set_options({"start": 1})
        outcomes.append([venv.reset(), list(venv.reset_infos), *(venv.step(np.zeros(3, int)) for _ in range(12))])
    np.testing.assert_equal(*outcomes)


@pytest.mark.parametrize(
    "hold", [lambda rows: rows[1:].T[0], th.from_numpy, memoryview], ids=["view", "tensor", "buffer"]
)
def test_whatever_shares_an_observations_memory_keeps_it_from_being_written(make, hold):
    venv = make()
    held = hold(venv.step(np.zeros(3, int))[0]["count"])
    addresses = set()
    for _ in range(12):
        addresses.add(venv.step(np.zeros(3, int))[0]["count"].ctypes.data)
        assert (np.asarray(held) == 1).all()
    assert len(addresses) == 2  # the others are not copied, and take turns
    venv.close()
    assert (np.asarray(held) == 1).all()


def test_attributes_and_methods_reach_the_right_environments(make):
    venv = make()
    assert isinstance(venv, sb3.SubprocVecEnv) and len(venv.processes) == 2
    venv.set_attr("count", 3, indices=[2])
    venv.set_attr("count", 1, indices=1)
    assert venv.get_attr("count") == [0, 1, 3] and venv.get_attr("count", [2, 0, 1]) == [3, 0, 1]
    assert [observation["count"][0] for observation in venv.env_method("_observation", indices=[2, 1])] == [3, 1]
    assert venv.has_attr("count") and not venv.has_attr("colour") and venv.env_is_wrapped(gym.Wrapper) == [False] * 3
    with pytest.raises(AttributeError, match="colour"):
        venv.get_attr("colour")


def test_an_error_arrives_with_the_workers_own_traceback(make):
    venv = make()
    with pytest.raises(WorkerError, match=r"(?s)toys\.py.*in step.*the simulator's own complaint"):
        venv.step(np.array([RAISE, 0, 0]))
    assert venv.get_attr("count", 2) == [1]  # the other worker's reply was not left in the pipe


@pytest.mark.parametrize("fault", ["dies", "hangs", "is killed", "is frozen", "is killed before a question"])
def test_a_lost_worker_costs_only_its_episodes_which_count_as_truncated(make, fault):
    venv = make(timeout_s=1)
    before = venv.step(np.zeros(3, int))[0]
    if fault.startswith("is"):
        os.kill(venv.processes[0].pid, signal.SIGSTOP if "frozen" in fault else signal.SIGKILL)
    if "question" in fault:
        assert venv.get_attr("count") == [0, 0, 1]
    observations, rewards, dones, infos = venv.step(np.array([0, {"dies": DIE, "hangs": HANG}.get(fault, 0), 0]))
    assert (observations["count"][:, 0].tolist(), rewards.tolist(), dones.tolist()) == (
        [0, 0, 2],
        [0, 0, 1],
        [True, True, False],
    )
    assert infos[0]["TimeLimit.truncated"] and infos[1]["worker_restarted"]
    np.testing.assert_equal(infos[0]["terminal_observation"], {key: rows[0] for key, rows in before.items()})
    assert venv.step(np.zeros(3, int))[0]["count"][:, 0].tolist() == [1, 1, 3]


def test_a_large_message_to_a_frozen_worker_meets_its_deadline_too(make):
    venv = make(timeout_s=1)
    os.kill(venv.processes[0].pid, signal.SIGSTOP)
    venv.set_attr("ballast", bytes(5_000_000), indices=0)
    assert venv.step(np.zeros(3, int))[3][0]["worker_restarted"]


def test_a_restart_that_fails_is_tried_again(make):
    def balky():
        if Path("busy").exists():
            Path("busy").unlink()
            raise ConnectionError("the port is taken")
        return Fragile()

    venv = make(env=balky)
    Path("busy").touch()
    assert venv.step(np.array([0, 0, DIE]))[3][2]["worker_restarted"] and not Path("busy").exists()


def test_a_hung_simulators_own_processes_end_with_it(make):
    reading, writing = os.pipe()

    def with_a_server():
        subprocess.Popen(["sleep", "600"], stdout=writing)
        return Fragile()

    venv = make(env=with_a_server, timeout_s=1)
    venv.step(np.array([0, 0, HANG]))
    venv.close()
    os.close(writing)
    assert select.select([reading], [], [], 10)[0] and os.read(reading, 1) == b""


@pytest.mark.slow
def test_a_crash_in_validation_neither_ends_the_run_nor_counts_as_an_episode():
    Path("crash").touch()
    flags = "env.crash_file=never eval_env.crash_file=crash --env toys:Fragile-v0 --workers 1 -n 32 --run-dir run"
    assert train(f"{CUE} {flags}") == 0
    assert not Path("crash").exists() and read_rows(Path("run/metrics.jsonl"))[-1]["eval/length"] == 5


def test_restarts_are_bounded(make):
    venv = make(max_restarts=2)
    for _ in range(2):
        venv.step(np.array([0, 0, DIE]))
    with pytest.raises(WorkerError, match="Worker 1 died with exit code 1, and has used up its 2 restarts"):
        venv.step(np.array([0, 0, DIE]))


def test_closing_closes_the_environments_and_ends_a_hung_worker(make, monkeypatch):
    monkeypatch.setattr("manege.wrappers.vec.subproc.vec_env.CLOSE_S", 1.0)
    venv = make(env=partial(Fragile, closed_file="closed"))
    venv.step_async(np.array([0, 0, HANG]))
    venv.close()
    assert Path("closed").exists() and not any(process.is_alive() for process in venv.processes)


def test_a_closed_one_says_so(make):
    venv = make()
    venv.close()
    for call in (venv.reset, partial(venv.step_async, np.zeros(3, int)), venv.step_wait):
        with pytest.raises(WorkerError, match="is closed"):
            call()


def test_a_whole_vec_env_that_cannot_save_itself_has_no_state(make):
    assert make(2, env=partial(sb3.DummyVecEnv, [Fragile])).state_dict() is None


def test_without_room_in_shared_memory_it_uses_the_next_folder_and_names_no_file(make, monkeypatch, tmp_path):
    class Full:
        def __init__(self, descriptor):
            os.close(descriptor)

        def __enter__(self):
            raise OSError(28, "No space left on device")

        def __exit__(self, *_):
            pass

    small, spare, fdopen = tmp_path / "small", tmp_path / "spare", os.fdopen
    small.mkdir()
    spare.mkdir()
    monkeypatch.setattr(memory, "FOLDERS", (str(small), str(spare)))
    monkeypatch.setattr(
        os, "fdopen", lambda descriptor, mode: Full(descriptor) if any(small.iterdir()) else fdopen(descriptor, mode)
    )
    assert make().step(np.zeros(3, int))[0]["count"].min() == 1
    assert not any(small.iterdir()) and not any(spare.iterdir())


@pytest.mark.slow
def test_a_killed_parent_takes_even_a_hung_worker_with_it():
    Path("parent.py").write_text(
        "import numpy as np, manege, toys\n"
        "if __name__ == '__main__':\n"
        "    venv = manege.SubprocVecEnv([toys.Fragile] * 2, 'spawn')\n"
        "    venv.reset()\n"
        f"    venv.step_async(np.array([0, {HANG}]))\n"
        "    print('stepping', flush=True)\n"
        "    venv.step_wait()\n"
    )
    parent = subprocess.Popen([sys.executable, "parent.py"], stdout=subprocess.PIPE, text=True)
    assert parent.stdout.readline() == "stepping\n"
    parent.kill()
    assert parent.communicate(timeout=30)[0] == ""  # the pipe closes only when every process that has it is gone
    assert not list(Path("/dev/shm").glob("manege-*"))


def test_training_goes_on_through_a_crash(caplog):
    Path("crash").touch()
    assert (
        train(f"{CUE} env.crash_file=crash run.eval_every=0 --env toys:Fragile-v0 --workers 1 -n 64 --run-dir run") == 0
    )
    assert "Starting it again (1 of 10 times)" in caplog.text and read_json("run/status.json")["status"] == "finished"


def test_bad_input_found_in_a_worker_is_still_bad_input(capsys):
    assert train("--algo ppo --env carla --town nowhere.xodr --workers 1") == 2
    assert "Traceback" not in capsys.readouterr().err
