"""Kill the main job at random moments, and compare its end with that of a run left alone.

Flags after the script's own go to train.py. Exits 1 if any stored array differs.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from manege.training.runs.metrics import last_step

TRAIN = [sys.executable, "-m", "manege.train"]
MAIN_JOB = ["--algo", "ppo_gail", "--env", "carla", "--wandb", "off"]
OFTEN = ["--set", "run.checkpoint_every=1"]  # at every update, so that many kills land in or near a save
METRICS = "metrics.jsonl"
LONGEST_DELAY_S = 1.0  # more than an update takes, so that kills land in all its phases


def arrays(run: Path) -> dict[str, np.ndarray]:
    files = (run / "checkpoints" / "latest").glob("*.safetensors")
    return {f"{file.stem}{name}": array for file in files for name, array in load_file(file).items()}


def kill_once(command: list[str], run: Path, step: float, delay_s: float) -> None:
    """Start the command, and kill it `delay_s` after it is both writing to the run and past `step`."""
    status = run / "status.json"
    before = status.stat().st_mtime_ns if status.exists() else 0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=run.parent)
    while process.poll() is None and not (
        status.exists() and status.stat().st_mtime_ns != before and last_step(run / METRICS) >= step
    ):
        time.sleep(0.05)
    time.sleep(delay_s)
    if process.poll() is not None:
        sys.exit(f"The run ended by itself, with exit status {process.returncode}, before it could be killed.")
    process.kill()
    process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--kill-seed", type=int, default=0)
    parser.add_argument("--alone", type=Path, help="a finished run with the same flags, in place of a new one")
    arguments, flags = parser.parse_known_args()
    rng = random.Random(arguments.kill_seed)
    with tempfile.TemporaryDirectory() as scratch:
        alone, killed = arguments.alone or Path(scratch) / "alone", Path(scratch) / "killed"
        if arguments.alone is None:
            subprocess.run([*TRAIN, *MAIN_JOB, *flags, "--run-dir", alone], check=True, cwd=scratch)
        start = [*TRAIN, *MAIN_JOB, *flags, *OFTEN, "--run-dir", str(killed)]
        resume = [*TRAIN, "--resume", str(killed)]
        # The first kill comes while the demonstrations are being recorded.
        steps = [0, *sorted(rng.uniform(0, 0.9 * last_step(alone / METRICS)) for _ in range(arguments.kills - 1))]
        for number, step in enumerate(steps):
            kill_once(resume if number else start, killed, step, rng.uniform(0, LONGEST_DELAY_S))
            print(f"Kill {number + 1}, at step {last_step(killed / METRICS):,}", flush=True)
        subprocess.run(resume, check=True, stdout=subprocess.DEVNULL, cwd=scratch)
        expected, found = arrays(alone), arrays(killed)
    different = [name for name in expected | found if not np.array_equal(expected.get(name, []), found.get(name, []))]
    print(f"After {len(steps)} kills, {len(different)} of {len(expected)} arrays differ. {' '.join(different[:5])}")
    sys.exit(bool(different))


if __name__ == "__main__":
    main()
