"""What saving costs the main job, and its peak memory at ten times the steps and ten times the demonstrations.

Linux only: it reads /proc. Pages of mapped files, which the system may drop at will, are counted apart.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from manege.training.runs.metrics import read_rows

MANEGE = [sys.executable, "-m"]


def peak_memory_mb(command: list[str], folder: str) -> tuple[int, int]:
    """The process's own memory, and that with mapped files."""
    process, own, whole = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=folder), 0, 0
    while process.poll() is None:
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        sizes = {line.split(":")[0]: int(line.split()[1]) >> 10 for line in lines if line.endswith("kB")}
        own, whole = max(own, sizes.get("RssAnon", 0)), max(whole, sizes.get("VmRSS", 0))
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed.")
    return own, whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50_000, help="of the short run")
    steps = parser.parse_args().steps
    with tempfile.TemporaryDirectory() as scratch:
        for episodes in (64, 640):
            record = ["expert", "--env", "carla", "--episodes", str(episodes), "--record", f"demos-{episodes}"]
            subprocess.run([*MANEGE, "manege.evaluate", *record], check=True, stdout=subprocess.DEVNULL, cwd=scratch)
        base = 0
        for length, episodes in ((steps, 64), (10 * steps, 64), (steps, 640)):
            run = Path(scratch) / f"run-{length}-{episodes}"
            flags = f"--algo ppo_gail --env carla --wandb off -n {length} --demos demos-{episodes} --run-dir {run.name}"
            own, whole = peak_memory_mb([*MANEGE, "manege.train", *flags.split()], scratch)
            base, last = base or own, read_rows(run / "metrics.jsonl")[-1]
            print(
                f"{length:9,} steps, {episodes:3} episodes: {own} MB ({own / base:.2f} x the first), "
                f"{whole} MB with mapped files; saving took {last['time/saving_seconds'] / last['time/seconds']:.2%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
