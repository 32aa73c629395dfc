"""DAgger against cloning in the embedded driving world, with as many expert labels and gradient steps.

python benchmarks/dagger_driving.py [SEED ...]
"""

import math
import sys
import tempfile
from pathlib import Path

import manege
from manege.training.evaluation.summary import summarise
from manege.training.runs.metrics import read_rows

SHORT_RUN: dict[str, object] = {"run.steps": 100_000, "algo.batch_size": 64, "run.eval_every": 0, "run.video_every": 0}
SHORT_RUN |= {"run.threads": 1, "run.wandb": "off"}
NO_NOISE = {"demo_env.steer_noise": 0, "demo_env.pedal_noise": 0}
ARMS = {  # dagger comes first, since its count of labels sets that of cloning
    "dagger": ("dagger", {"run.demo_episodes": 2, "algo.dagger_labels": 64}),
    "bc, with the recipe's noise on the expert's controls": ("bc", {}),
    "bc, with no noise": ("bc", NO_NOISE),
}
TEST_EPISODES = 40
STEPS_PER_EPISODE = 700  # a little under the expert's mean, so that cloning gets about as many labels or more


def main(seeds: list[int]) -> None:
    episodes: dict[str, list[dict]] = {name: [] for name in ARMS}
    for seed in seeds:
        with tempfile.TemporaryDirectory() as scratch:
            n_dagger_labels = 0
            for index, (name, (algo, own_changes)) in enumerate(ARMS.items()):
                changes = SHORT_RUN | {"run.seed": seed} | own_changes
                if n_dagger_labels:
                    changes["run.demo_episodes"] = math.ceil(n_dagger_labels / STEPS_PER_EPISODE)
                run = manege.run_training(algo, "carla", changes=changes, run_dir=Path(scratch, str(index)))
                n_labels = int(read_rows(run / "metrics.jsonl")[-1].get("dagger/labels", 0))
                n_labels = n_labels or len(manege.Demonstrations(run / "demos"))
                n_dagger_labels = n_dagger_labels or n_labels
                played = manege.run_evaluation(run, episodes=TEST_EPISODES, seed=seed)["episodes"]
                episodes[name] += played
                wins = sum(episode["success"] for episode in played)
                print(f"seed {seed}, {name}: {n_labels:.0f} labels, {wins} of {len(played)} routes", flush=True)
    for name, played in episodes.items():
        summary = summarise(played)
        print(f"{name}: success {summary['success']}, route completion {summary['route_completion']}")


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or [101, 102, 103])
