"""`evaluate.py` and `manege-evaluate`."""

import argparse
import json
import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from .common import Parser, changes_from, count, run_command

EXAMPLES = """examples:
  %(prog)s runs/last --video drive.mp4
  %(prog)s runs/last expert random --town Town02.xodr --json results.json
  %(prog)s expert --env carla --record demos

POLICY is expert, random, a run folder, a checkpoint, entity/project/run_id or a wandb run's URL."""


def parser() -> Parser:
    parser = Parser("Play test episodes with one or more policies. A run plays with its best checkpoint.", EXAMPLES)
    add = parser.add_argument
    add("policies", nargs="+", metavar="POLICY")
    add("--env", metavar="NAME", help="by default the one that the policy was trained for")
    add("--preset", metavar="NAME", help="take the environment's settings from this preset")
    parser.add_set("env.route_length=1000")
    add("--episodes", type=count, default=100, metavar="N", help="default: %(default)s")
    add("--seed", type=count, default=0, metavar="N", help="chooses the episodes; default: %(default)s")
    add("--town", metavar="T", help="a built-in name or an .xodr file; by default the test towns")
    add("--stochastic", action="store_true", help="sample actions in place of taking the most likely")
    add("--device", default="cpu", metavar="D")
    add("--json", type=Path, metavar="FILE", help="write every episode and the summary")
    add("--video", type=Path, metavar="FILE", help="film the first episode: .mp4, .webm or .gif")
    add("--record", type=Path, metavar="DIR", help="keep the episodes as demonstrations; plays in the training towns")
    return parser


def _check_outputs(arguments: argparse.Namespace) -> None:
    """Before the episodes are played, not after."""
    for flag in ("video", "record"):
        if getattr(arguments, flag) and len(arguments.policies) > 1:
            raise InputError(f"--{flag} takes one policy, not {len(arguments.policies)}. Run the command for each.")
    for flag in ("json", "video"):
        if path := getattr(arguments, flag):
            home = next(parent for parent in path.absolute().parents if parent.exists())
            if path.is_dir() or not home.is_dir() or not os.access(home, os.W_OK):
                raise InputError(f"--{flag} {path} cannot be written. Name a file in a folder that you may write to.")


def _evaluate(argv: Sequence[str] | None) -> None:
    arguments = parser().parse_args(argv)
    changes = changes_from(arguments, {"town": "env.town"})
    _check_outputs(arguments)
    from ..console import console, showing_messages
    from ..evaluation.evaluate import choose_arena, evaluate, open_policy
    from ..evaluation.report import results_table
    from ..runs.files import write_atomically

    with showing_messages():
        policies = [open_policy(name, arguments.device) for name in arguments.policies]
        trained = next((policy for policy in policies if not isinstance(policy, str)), None)
        arena = choose_arena(trained, arguments.env, arguments.preset, changes, arguments.record is not None)
        options = {"deterministic": not arguments.stochastic, "video": arguments.video, "record": arguments.record}
        results = [
            evaluate(name, policy, arena, arguments.episodes, arguments.seed, **options)
            for name, policy in zip(arguments.policies, policies)
        ]
    console.print(results_table(results), soft_wrap=False)
    if arguments.json:
        arguments.json.parent.mkdir(parents=True, exist_ok=True)
        content = json.dumps(
            results[0] if len(results) == 1 else results, indent=1, default=lambda value: value.tolist()
        )
        write_atomically(arguments.json, content + "\n")
    for written in filter(None, (arguments.json, arguments.video, arguments.record)):
        print(f"Wrote {written}")


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(_evaluate, argv)
