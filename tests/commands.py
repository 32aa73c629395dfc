"""Running the two commands, in this process or in one of their own."""

import json
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import torch as th

from manege.training.cli import evaluate as evaluate_command
from manege.training.cli import train as train_command
from manege.training.config.resolve import resolve
from manege.training.loop.callbacks.timetable import Timetable
from manege.training.runs.checkpoint_manager import CheckpointManager
from manege.training.runs.metrics import read_rows

ROOT = Path(__file__).parents[1]
ROBOTS = ("leo", "hopper", "walker2d", "halfcheetah")
CONNECT_FOUR = "pettingzoo.classic.connect_four_v3"
CUE = (
    "--algo ppo --env toys:Cue-v0 --n-envs 2 "
    "--set algo.n_steps=16 algo.batch_size=16 algo.n_epochs=1 run.eval_episodes=2"
)
# The main job, shrunk until it takes a second.
DRIVE = (
    "--env carla --town train-0 --eval-town validation-0 "
    "--set env.time_limit=4 run.demo_episodes=3 run.eval_episodes=2 run.video_every=0 run.threads=1"
)
GAIL = (
    f"--algo ppo_gail --n-envs 4 {DRIVE} "
    "algo.n_steps=16 algo.batch_size=32 algo.bc_batch_size=16 algo.gail_batch_size=16"
)
ROBOT = "--set run.eval_episodes=2 run.video_every=0 algo.curriculum.test_every=5 algo.policy_kwargs.net_arch=[8,8]"
SMALL_ENVS = {"carla": DRIVE, None: "--env toys:Cue-v0 --set env.continuous=true run.eval_episodes=2 run.threads=1"}
SMALL_ENVS |= {name: f"--env {name} {ROBOT}" for name in ROBOTS}
SMALL_ENVS["drone"] = "--env drone --set env.image_size=16 run.eval_episodes=2 run.video_every=0 run.threads=1"
SMALL_ENVS["football"] = (
    "--env football --workers 0 --set env.scenario=academy_empty_goal_close run.eval_episodes=1 run.video_every=0 "
    "run.threads=1"
)
SMALL_ENVS["doudizhu"] = "--env doudizhu --set run.eval_episodes=2 run.threads=1"
SMALL_ENVS["atari"] = "--env atari --set env.max_frames=400 run.eval_episodes=1 run.threads=1"
SMALL_ENVS["Pendulum-v1"] = "--env Pendulum-v1 --set run.eval_episodes=2 run.threads=1"
SMALL_ENVS[CONNECT_FOUR] = f"--env {CONNECT_FOUR} --set run.eval_episodes=2 run.threads=1"
SMALL_SIZES = {"n_steps": 16, "batch_size": 32, "n_epochs": 2, "bc_batch_size": 16, "gail_batch_size": 16}
SMALL_SIZES |= {
    "buffer_size": 600,
    "learning_starts": 100,
    "train_freq": 4,
    "gradient_steps": 1,
    "forecaster_steps": 192,
    "imitation_steps": 256,
}
# A fresh interpreter takes six seconds to import these. Processes that are forked from one that has them start at once.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["manege.training.loop.trainer", "torch._dynamo"])


def forked(function, *arguments):
    """Its exit status, in a process of its own."""
    process = FORKS.Process(target=function, args=arguments)
    process.start()
    process.join()
    return process.exitcode


def _train_until_killed(step, flags):
    """In the middle of a rollout. benchmarks/soak.py kills from outside, at random moments."""
    Timetable._on_step = lambda self: self.num_timesteps < step or os.kill(os.getpid(), signal.SIGKILL)
    train(flags)


def run_script(path, output):
    sys.path.insert(0, str(path.parent))  # as python itself does
    with Path(output).open("w") as file, redirect_stdout(file):
        runpy.run_path(str(path), run_name="__main__")


def train(flags, *more):
    return train_command.main([*flags.split(), *map(str, more)])


def evaluate(flags, *more):
    return evaluate_command.main([*flags.split(), *map(str, more)])


def launch(flags, **options):
    command = [sys.executable, str(ROOT / "train.py"), *flags.split()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def wait_for(condition, process=None, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def read_json(path):
    return json.loads(Path(path).read_text())


def files_under(path):
    return {file: file.read_bytes() for file in Path(path).rglob("*") if file.is_file() and ".cache" not in file.parts}


def final_state(run):
    """All that the newest checkpoint holds, in a form for `np.testing.assert_equal`.

    Wall-clock times are left out, and so is the football engine's own dump, some of whose bytes are never initialised.
    """

    def plain(value, name=None):
        if isinstance(value, dict):
            left_out = ("t", "game") if name == "engine" else ("t",)
            return {key: plain(item, key) for key, item in value.items() if key not in left_out}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        return np.asarray(value) if isinstance(value, th.Tensor) else value

    checkpoint, _ = CheckpointManager(Path(run) / "checkpoints").latest()
    return plain(
        {"step": checkpoint.step, "policy": checkpoint.read("policy"), "training": checkpoint.read("training")}
    )


def place(step, run="run"):
    return Path(run) / "checkpoints" / f"step-{step:012d}"


def learned(run):
    """The metrics that do not depend on the clock."""
    return [
        {key: value for key, value in row.items() if not key.startswith("time/")}
        for row in read_rows(Path(run) / "metrics.jsonl")
    ]


def assert_resumes_exactly_after_a_kill(recipe, more_flags=""):
    keys = resolve(recipe.algorithm, recipe.environment or "toys:Cue-v0").settings.algo
    sizes = " ".join(f"algo.{key}={value}" for key, value in SMALL_SIZES.items() if key in keys)
    unit = 1024 if recipe.algorithm in ("bc", "dagger") else 64
    flags = (
        f"--algo {recipe.algorithm} {SMALL_ENVS[recipe.environment]} {sizes} run.checkpoint_every={2 * unit} "
        f"run.eval_every={7 * unit} run.keep_checkpoints=99 --n-envs 4 -n {16 * unit} {more_flags}"
    )
    assert forked(_train_until_killed, 9 * unit + 5, f"{flags} --run-dir killed") == -signal.SIGKILL
    assert read_json("killed/status.json")["status"] == "running" and not place(12 * unit, "killed").exists()

    assert train("--resume") == 0
    assert train(f"{flags} --run-dir alone") == 0
    np.testing.assert_equal(final_state("killed"), final_state("alone"))
    assert learned("killed") == learned("alone")
