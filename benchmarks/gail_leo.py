"""How often GAIL's Leo succeeds, from ten episodes of a stored policy and no task reward.

Every run has its algorithm's defaults. Its best checkpoint, by likeness, and its last play 100 test episodes.
"""

import argparse
import tempfile
import time
from pathlib import Path

import manege

EXPERT = Path(__file__).parents[1] / "tests" / "stored" / "leo-first-policy"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algo", default="sac")
    parser.add_argument("--expert", type=Path, default=EXPERT, help="the policy that demonstrates")
    parser.add_argument("--seeds", nargs="+", type=int, default=[101, 102])
    parser.add_argument("--steps", type=int, help="by default, the recipe's")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        demos = Path(scratch, "demos")
        manege.run_evaluation(arguments.expert, episodes=10, record=demos)
        for seed in arguments.seeds:
            changes = {"algo.gail": True, "run.seed": seed, "run.demos": str(demos), "run.wandb": "off"}
            if arguments.algo == "ddpg_curriculum":  # its figures are for a best checkpoint among those at these steps
                changes |= {"run.eval_every": 25_000, "run.checkpoint_every": 25_000}
            if arguments.steps:
                changes["run.steps"] = arguments.steps
            began = time.process_time()
            run = manege.run_training(arguments.algo, "leo", changes=changes, run_dir=Path(scratch, f"run-{seed}"))
            print(f"seed {seed}: {(time.process_time() - began) / 60:.1f} min of CPU", flush=True)
            for name in ("best", "latest"):
                summary = manege.run_evaluation(run / "checkpoints" / name, episodes=100)["summary"]
                print(f"  {name}: success {summary['success']}, metres {summary['distance']}", flush=True)


if __name__ == "__main__":
    main()
