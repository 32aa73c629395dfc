"""Steps a second of the `paper` presets on a device, over a few updates, as `train.py` runs them.

On a GPU, the peer is the same run with its rollout and demonstrations sent batch by batch.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import torch as th

import manege
from manege.agents.common import batches
from manege.training.runs.metrics import read_rows

# The steps before the clock starts and after, and what else is changed. A rollout of the car's has 12,288.
CASES: dict[str, tuple[int, int, dict]] = {
    "ppo_gail carla paper": (12_288, 24_576, {}),
    "ppo carla paper_traffic": (12_288, 24_576, {}),
    "ppo_gail carla paper_cameras": (12_288, 12_288, {"algo.gan.pretraining_epochs": 0.1, "run.demo_episodes": 2}),
    "ppo_gail carla paper_rgb": (12_288, 12_288, {"run.demo_episodes": 2}),
    "bc carla paper": (25_600, 256_000, {}),
    "mpc drone paper": (1_024, 2_048, {}),
    "ddpg_curriculum leo paper": (2_000, 4_000, {"algo.curriculum": None}),
    "ba3c atari paper": (6_400, 128_000, {}),
    "dmc doudizhu paper": (204_800, 2_048_000, {}),
    "recurrent_ppo doudizhu paper": (65_536, 524_288, {}),
}


def steps_per_second(case: str, device: str) -> float:
    (algo, env, preset), (warm_up, timed, changes) = case.split(), CASES[case]
    quiet = {"run.eval_every": 0, "run.video_every": 0, "run.checkpoint_every": 10**12, "run.wandb": "off"}
    changes = changes | quiet | {"run.device": device, "run.steps": warm_up + timed, "run.log_every": warm_up}
    with tempfile.TemporaryDirectory() as folder:
        run = manege.run_training(algo, env, preset=preset, changes=changes, run_dir=Path(folder) / "run")
        first, *_, last = read_rows(run / "metrics.jsonl")
    return (last["global_step"] - first["global_step"]) / (last["time/seconds"] - first["time/seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="'ALGO ENV PRESET'")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--peer", action="store_true", help="also time the peer")
    arguments, share = parser.parse_args(), batches.DEVICE_SHARE
    logging.basicConfig()
    for case in arguments.cases:
        batches.DEVICE_SHARE = share
        rate = steps_per_second(case, arguments.device)
        line = f"{case}: {rate:,.0f} steps/s"
        if th.cuda.is_initialized():
            line += f", {th.cuda.max_memory_allocated() / 1e9:.1f} GB of the GPU"
        if arguments.peer:
            batches.DEVICE_SHARE = 0
            line += f", {rate / steps_per_second(case, arguments.device):.1f} x the peer"
        print(line, flush=True)
        if th.cuda.is_initialized():
            th.cuda.reset_peak_memory_stats()


if __name__ == "__main__":
    main()
