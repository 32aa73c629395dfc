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

from manege.training.runs.metrics import read_rows

TRAIN = [sys.executable, "-m", "manege.train"]
MAIN_JOB = ["--algo", "ppo_gail", "--env", "carla", "--wandb", "off"]
OFTEN = ["--set", "run.checkpoint_every=1"]  # at every update, so that many kills land in or near a save


def arrays(run: Path) -> dict[str, np.ndarray]:
    files = (run / "checkpoints" / "latest").glob("*.safetensors")
    return {f"{file.stem}{name}": array for file in files for name, array in load_file(file).items()}


def kill_once(command: list[str], run: Path, rng: random.Random, window_s: float) -> bool:
    """Whether it was still running when its moment came. The window opens when it starts to write."""
    status = run / "status.json"
    before = status.stat().st_mtime_ns if status.exists() else 0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=run.parent)
    while process.poll() is None and not (status.exists() and status.stat().st_mtime_ns != before):
        time.sleep(0.01)
    try:
        if process.wait(rng.uniform(0, window_s)):
            sys.exit(f"The run failed with exit status {process.returncode}.")
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
        return True
    return False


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
        window_s = 2 * read_rows(alone / "metrics.jsonl")[-1]["time/seconds"] / arguments.kills
        start, resume = [*TRAIN, *MAIN_JOB, *flags, *OFTEN, "--run-dir", str(killed)], [*TRAIN, "--resume", str(killed)]
        kills = 0
        while kills < arguments.kills and kill_once(resume if kills else start, killed, rng, window_s):
            kills += 1
            rows = read_rows(killed / "metrics.jsonl")
            print(f"Kill {kills}, at step {rows[-1]['global_step'] if rows else 0:,}", flush=True)
        subprocess.run(resume, check=True, stdout=subprocess.DEVNULL, cwd=scratch)
        expected, found = arrays(alone), arrays(killed)
    different = [name for name in expected | found if not np.array_equal(expected.get(name, []), found.get(name, []))]
    print(f"After {kills} kills, {len(different)} of {len(expected)} arrays differ. {' '.join(different[:5])}")
    sys.exit(bool(different))


if __name__ == "__main__":
    main()
