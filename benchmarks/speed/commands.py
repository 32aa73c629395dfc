"""How soon the commands answer, with warm caches."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

import manege

from .timing import Row, seconds

REPEATS = 3
TRAIN = [sys.executable, "-m", "manege.train"]
PEER = "import stable_baselines3 as sb3; sb3.PPO('MlpPolicy', 'CartPole-v1', n_steps=64).learn(1)"
# It ends at the first step of training, with the demonstrations recorded.
FIRST_STEP = """import contextlib, os, sys
from manege.training import console
from manege.training.cli.train import main
console.progress_bar = lambda *_: contextlib.nullcontext(lambda *_: os._exit(0))
main("--algo ppo_gail --env carla --wandb off".split() + sys.argv[1:])"""
CASES = {
    "`--help`": ([*TRAIN, "--help"], 0),
    "a mistyped flag": ([*TRAIN, "--algoo", "ppo"], 2),
    "the main job, until its first step": ([sys.executable, "-c", FIRST_STEP], 0),
}


def run(command: list[str], status: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode != status:
        sys.exit(result.stderr)


def compare() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        manege.run_evaluation("expert", "carla", episodes=64, record=f"{folder}/demos")
        cases = CASES | {
            "the same, with `--demos`": ([sys.executable, "-c", FIRST_STEP, "--demos", f"{folder}/demos"], 0)
        }
        works = [partial(run, *case) for case in (*cases.values(), ([sys.executable, "-c", PEER], 0))]
        *ours, theirs = zip(*([seconds(work) for work in works] for _ in range(REPEATS)))
    for name, times in zip(cases, ours):
        yield Row(name, "a script's first rollout of SB3's PPO", "s", list(times), list(theirs), more_is_better=False)
