"""`evaluate.py` and `manege-evaluate`."""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any

from ..common.errors import InputError, user_path
from .common import Parser, changes_from, count, run_command
from .outputs import checked_outputs, write_outputs

EXAMPLES = """examples:
  %(prog)s runs/last --video drive.mp4
  %(prog)s runs/last expert random --town Town02.xodr --json results.json
  %(prog)s runs/last --town Town02.xodr --routes routes_testing.xml --rules 2.1
  %(prog)s pretrained/mpc-drone expert --set algo.n_candidates=10 env.mobility=0.6
  %(prog)s runs/second --opponent runs/first --stochastic
  %(prog)s pretrained/dmc-doudizhu --play peasant
  %(prog)s expert --env carla --record demos

POLICY is expert, random, a run folder, a checkpoint, entity/project/run_id or a wandb run's URL."""


def parser() -> Parser:
    parser = Parser("Play test episodes with one or more policies. A run plays with its best checkpoint.", EXAMPLES)
    add = parser.add_argument
    add("policies", nargs="+", metavar="POLICY")
    add("--env", metavar="NAME", help="by default the one that the policy was trained for")
    add("--preset", metavar="NAME", help="take the environment's settings from this preset")
    parser.add_set("env.route_length=1000")
    add("--episodes", type=count, metavar="N", help="default: 100, or each route of --routes once")
    add("--seed", type=count, metavar="N", help="chooses the episodes; by default 0, and with --play a new deal")
    add("--town", metavar="T", help="a built-in name, an .xodr file or a server's map; by default the test towns")
    add("--routes", metavar="FILE", help="a leaderboard route file; those of its routes that lie in --town are driven")
    add("--rules", metavar="R", help="score under the leaderboard's 1.0, 2.0 or 2.1; by default those of the file")
    parser.add_servers("--server", "play on these CARLA servers")
    add("--opponent", metavar="POLICY", help="play a game for two against it, from each seat in turn")
    add(
        "--play",
        nargs="?",
        const="landlord",
        type=str.lower,
        choices=("landlord", "peasant", "peasant2"),
        metavar="SEAT",
        help="play Dou Dizhu against it here, as the landlord, peasant or peasant2",
    )
    add("--stochastic", action="store_true", help="sample actions in place of taking the most likely")
    add("--device", type=str.lower, default="cpu", metavar="D")
    add("--json", type=user_path, metavar="FILE", help="write every episode and the summary")
    add(
        "--video", type=user_path, metavar="FILE", help="play the first episode again, and film it: .mp4, .webm or .gif"
    )
    add(
        "--record",
        type=user_path,
        metavar="DIR",
        help="keep the episodes as demonstrations; plays in the training towns",
    )
    add(
        "--plot",
        type=user_path,
        metavar="FILE",
        help="draw the results; several policies are drawn anyway, under an unused name",
    )
    add("--export", type=user_path, metavar="FILE", help="also write the policy as an SB3 .zip or an .onnx")
    add("--trust", action="store_true", help="let someone else's run use the code, servers and files that it names")
    return parser


def _play(arguments: argparse.Namespace, changes: Mapping[str, Any]) -> None:
    outputs = [
        flag for flag in ("json", "video", "record", "plot", "export", "opponent", "preset") if getattr(arguments, flag)
    ]
    if outputs or len(arguments.policies) > 1:
        surplus = f"--{outputs[0]}" if outputs else "all policies but one"
        raise InputError(f"--play is a game between you and one policy. Leave out {surplus}.")
    from ..evaluation.evaluate import open_policy
    from .card_table import play_at_terminal

    options = {"n_games": arguments.episodes, "seed": arguments.seed, "deterministic": not arguments.stochastic}
    policy = open_policy(arguments.policies[0], arguments.device)
    play_at_terminal(policy, arguments.env, changes, arguments.play, **options)


def _evaluate(argv: Sequence[str] | None) -> None:
    arguments = parser().parse_args(argv)
    changes: Mapping[str, Any] = changes_from(
        arguments, {flag: f"env.{flag}" for flag in ("town", "routes", "rules", "server")}
    )
    from ..trust.gate import trust_context

    with trust_context(arguments.trust, arguments.env):
        if arguments.play:
            return _play(arguments, changes)
        with checked_outputs(arguments):
            return _play_and_report(arguments, changes)


def _play_and_report(arguments: argparse.Namespace, changes: Mapping[str, Any]) -> None:
    from ..common.console import console, console_logging
    from ..common.machine import find_device
    from ..evaluation.eval_setup import make_eval_configs
    from ..evaluation.evaluate import apply_algo_keys, evaluate, open_opponent, open_policies
    from ..evaluation.report import episodes_table, groups_table, results_table
    from ..evaluation.summary import count_missing_successes
    from ..inference.export.formats import check_export

    with console_logging(always=True):
        find_device(arguments.device)
        opened = open_policies([*arguments.policies, *filter(None, [arguments.opponent])], arguments.device)
        policies = [opened[name] for name in arguments.policies]
        policies, changes = apply_algo_keys(policies, changes)
        if arguments.export:
            check_export(policies[0], arguments.export)
        trained = next((policy for policy in policies if not isinstance(policy, str)), None)
        opponent = open_opponent(arguments.opponent, not arguments.stochastic, arguments.device)
        named = dict(zip(arguments.policies, policies))
        eval_configs = make_eval_configs(
            named, arguments.env, arguments.preset, changes, arguments.record is not None, opponent
        )
        options = {"deterministic": not arguments.stochastic, "video": arguments.video, "record": arguments.record}
        results = [
            evaluate(name, policy, eval_configs[name], arguments.episodes, arguments.seed or 0, **options)
            for name, policy in zip(arguments.policies, policies)
        ]
    count_missing_successes(results)
    task = eval_configs[arguments.policies[0]].task
    for content in filter(None, map(task.episode_table, results)):
        console.print(episodes_table(content), soft_wrap=False)
    for key in results[0].get("success_by", ()):
        console.print(groups_table(results, key), soft_wrap=False)
    console.print(results_table(results, task), soft_wrap=False)
    if "remark" in results[0]:
        print(results[0]["remark"])
    write_outputs(arguments, results, trained)


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(_evaluate, argv)
