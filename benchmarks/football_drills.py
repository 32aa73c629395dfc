"""Football drills for memory, masks and the two-level head: recurrent_ppo, its ablation and plain ppo, as groups.

Started again, it goes on. No learner here has the recipe's search.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import manege
from manege.training.cli import evaluate

Learner = tuple[str, dict[str, Any]]  # the algorithm, and its changes to the drill's preset
FULL: dict[str, Learner] = {"recurrent_ppo": ("recurrent_ppo", {}), "ppo": ("ppo", {})}
DRILLS: dict[str, dict[str, Learner]] = {
    "long_run": FULL
    | {
        "no_masks": ("recurrent_ppo", {"env.mask_rules": []}),
        "one_head": ("recurrent_ppo", {"algo.policy_kwargs.action_tree": None}),
    },
    "glimpses": FULL,
    "past_the_keeper": FULL,
}
KEYS = {"run.threads": 1, "run.eval_every": 0, "run.video_every": 0, "run.wandb": "off"}


def train(run: Path, drill: str, learner: Learner, seed: int) -> None:
    status, began = run / "status.json", time.process_time()
    if not status.exists():
        changes = KEYS | learner[1] | {"run.seed": seed}
        manege.run_training(learner[0], "football", preset=drill, changes=changes, run_dir=run)
    elif json.loads(status.read_text())["status"] != "finished":
        manege.run_training(resume=run)
    else:
        return
    print(f"{run} took {time.process_time() - began:.0f} s of CPU time", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drills", nargs="+", choices=DRILLS, default=list(DRILLS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--episodes", type=int, default=200, help="test episodes of each run")
    parser.add_argument("--folder", type=Path, default=Path("runs/football-drills"))
    arguments = parser.parse_args()
    for drill in arguments.drills:
        groups = {arguments.folder / drill / name: learner for name, learner in DRILLS[drill].items()}
        for group, learner in groups.items():
            for seed in arguments.seeds:
                train(group / f"seed-{seed}", drill, learner, seed)
        results = arguments.folder / f"{drill}.json"
        evaluate.main([*map(str, groups), "--episodes", str(arguments.episodes), "--json", str(results)])


if __name__ == "__main__":
    main()
