"""Two gloo ranks on loopback."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch as th
from commands import CUE, GAIL, final_state, learned, place, read_json, train, wait_for
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from two_ranks import Ranks, assert_the_ranks_end_equal, errors

import manege
from manege.agents.common import ranks
from manege.training.common.process_group import join_process_group
from manege.training.common.tree import load_tree, save_tree
from manege.training.loop.data_parallel.rank_plan import DataParallelCallback
from manege.training.runs.metrics import read_rows

ENDLESS = (
    f"{CUE} algo.learning_rate=1e-3 run.eval_every=0 run.checkpoint_every=64 run.log_every=32 -n 1e9 --run-dir run"
)


def _update(envs):
    """From a rollout that is the same however it is shared out, and in one minibatch an epoch."""
    venv = VecNormalize(make_vec_env("Pendulum-v1", len(envs), env_kwargs={"max_episode_steps": 6}))
    model = manege.PPO("MlpPolicy", venv, n_steps=16, batch_size=16 * len(envs), n_epochs=3, target_kl=1, seed=envs[0])
    venv.seed(envs[0])
    model.policy.action_dist.sample = model.policy.action_dist.mode
    model.learn(64, DataParallelCallback(model) if ranks.n_ranks() > 1 else None)
    moments = [vars(venv.obs_rms), vars(venv.ret_rms)]
    return {"weights": model.policy.state_dict(), "moments": moments, "steps": model.num_timesteps}


def _update_as_a_rank():
    with join_process_group():
        save_tree(Path(f"rank-{ranks.rank()}"), _update(range(2 * ranks.rank(), 2 * ranks.rank() + 2)))


def test_an_update_matches_one_process_on_the_joined_batch():
    assert Ranks(_update_as_a_rank).statuses() == [0, 0]
    first, second, alone = load_tree(Path("rank-0")), load_tree(Path("rank-1")), _update(range(4))
    th.testing.assert_close(first, second, rtol=0, atol=0)
    th.testing.assert_close(first, alone, rtol=1e-4, atol=1e-6, check_dtype=False)
    assert not th.allclose(alone["weights"]["value_net.weight"], _update(range(2))["weights"]["value_net.weight"])


def _join_and_look_at_the_threads():
    before = os.sched_getscheduler(0)
    with join_process_group():
        policies = [os.sched_getscheduler(int(thread.name)) for thread in Path("/proc/self/task").iterdir()]
        assert os.sched_getscheduler(0) == before
        assert (os.SCHED_BATCH if before == os.SCHED_OTHER else before) in policies


@pytest.mark.skipif(sys.platform != "linux", reason="the scheduling policy is Linux's")
def test_only_the_threads_of_gloo_wait_their_turn():
    assert Ranks(_join_and_look_at_the_threads).statuses() == [0, 0], errors(0)


CAMERAS = "--preset cameras --set env.camera_width=32 env.camera_height=18 algo.gan.widths=[4] algo.gan.batch_size=16"
STAGES = "algo.curriculum: {test_every: 20, stages: [{until: {measure: return, at_least: -1}}, {networks: false}]}"


@pytest.mark.parametrize(
    "flags",
    [
        f"{GAIL} {CAMERAS} demo_env.time_limit=2 eval_env.time_limit=2",
        f"--config stages.yaml {CUE} algo.normalize=true run.eval_episodes=3",
        "--algo recurrent_ppo --env doudizhu --n-envs 4 --set algo.n_steps=16 algo.batch_size=32 run.eval_episodes=1",
        CUE.replace("--algo ppo", "--algo maskable_ppo") + " algo.normalize=true",
    ],
    ids=["gail and gan", "curriculum", "league", "masks"],
)
@pytest.mark.slow
def test_the_ranks_stay_equal_and_resume_exactly(flags):
    Path("stages.yaml").write_text(STAGES)
    flags += " run.checkpoint_every=128 run.eval_every=128 run.keep_checkpoints=9 -n 256 --run-dir run"
    assert_the_ranks_end_equal(flags)
    first = final_state("run")["training"]
    (second,) = first["other_ranks"]
    for state in (first, second):
        state["parts"].pop("callback/league", None)
        state["parts"].get("callback/curriculum", {}).get("own", {}).pop("stragglers", None)
        for scaler in ("imitation_scaler", "task_scaler"):
            state["parts"].get("callback/gail", {}).get(scaler, {}).pop("returns", None)
    np.testing.assert_equal(first["parts"], second["parts"])
    assert str(first["episodes"]) != str(second["episodes"]) and first["counters"]["num_timesteps"] == 256

    assert Ranks(train, f"--resume {place(128)} --run-dir copy").statuses() == [0, 0], errors(0) + errors(1)
    np.testing.assert_equal(final_state("copy"), final_state("run"))
    assert learned("copy") == learned("run")


def test_validation_is_shared_out_and_comes_to_what_one_process_finds(capsys):
    flags = f"{CUE} run.eval_episodes=5 algo.learning_rate=1e-12 -n 32"
    assert Ranks(train, f"{flags} --run-dir two").statuses() == [0, 0] and train(f"{flags} --run-dir one") == 0
    assert learned("two")[-1]["eval/return"] == learned("one")[-1]["eval/return"]
    assert train("--resume two -n 64") == 2 and "with torchrun, on 2 in all" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("victim", "number", "statuses", "status"),
    [
        (1, signal.SIGKILL, [1, -9], "failed"),
        (0, signal.SIGKILL, [-9, 1], "running"),
        (1, signal.SIGTERM, [143, 143], "interrupted"),
    ],
)
@pytest.mark.slow
def test_when_a_rank_ends_the_other_does_too_and_the_run_resumes(victim, number, statuses, status):
    running = Ranks(train, ENDLESS)
    wait_for(lambda: len(read_rows(Path("run/metrics.jsonl"))) > 4)
    os.kill(running.processes[victim].pid, number)
    assert running.statuses() == statuses and "Traceback" not in errors(1 - victim)
    assert read_json("run/status.json")["status"] == status
    total = final_state("run")["step"] + 64
    assert Ranks(train, f"--resume run -n {total}").statuses() == [0, 0] and final_state("run")["step"] == total


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--algo sac --env Pendulum-v1", "sac cannot spread"),
        (f"{CUE} --n-envs 3", "2 ranks cannot share evenly"),
        (f"{CUE} algo.gama=1", "Did you mean algo.gamma"),
    ],
)
def test_what_cannot_spread_says_so_and_writes_nothing(flags, words):
    assert Ranks(train, flags).statuses() == [2, 1] and words in errors(0) and not Path("runs").exists()


@pytest.mark.parametrize(("on_this_machine", "interface"), [("2", "lo"), ("1", None)])
def test_the_ranks_of_one_machine_listen_on_loopback_only(on_this_machine, interface, monkeypatch):
    monkeypatch.setattr(os, "environ", {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": on_this_machine})
    with pytest.raises(manege.InputError, match="could not meet"), join_process_group():  # no address is given
        pass
    assert os.environ.get("GLOO_SOCKET_IFNAME") == interface
