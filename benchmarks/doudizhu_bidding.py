"""What a policy's bidding is worth: its points with its own bids, and with other bids and the same play.

The policy holds one hand, at a table of two copies of itself or of two rule players (expert).
Every row has the same deals.
"""

import argparse
from typing import Any

import numpy as np
import torch as th

import manege
from manege.envs.common.batch import Outcome
from manege.envs.doudizhu.auction import N_ACTIONS
from manege.training.common.seeds import first_seed
from manege.training.evaluation.summary import bootstrap_interval

AT_ONCE = 1000
TABLES, BASELINES = ("itself", "expert"), ("random", "always-3", "expert")


def play(policy: Any, table: Any, others: str, bidder: str, seed: int) -> np.ndarray:
    """The points of player 0 in each of AT_ONCE deals."""
    rng, seen, outcome = np.random.default_rng(seed), table.empty_observations(), Outcome.empty(AT_ONCE)
    for index in range(AT_ONCE):
        table.reset(index, seed + index)
    while len(running := np.flatnonzero(table.games.n_legal)):
        table.observe(running, seen)
        actions, is_tested = np.full(AT_ONCE, -1), seen["side"][running, 0] == 0
        actions[running] = table.expert_action()[running]
        is_replaced = is_tested & (seen["stake"][running, 0] == 1) & (bidder != "learned")
        if len(asked := running[(is_tested | (others == "itself")) & ~is_replaced]):
            actions[asked] = policy.predict({key: part[asked] for key, part in seen.items()}, deterministic=True)[0]
        replaced = running[is_replaced]
        if bidder == "random":
            actions[replaced] = seen["legal_moves"][replaced, rng.integers(table.games.n_legal[replaced])]
        elif bidder == "always-3":
            actions[replaced] = N_ACTIONS - 1
        table.step(actions, outcome)
    return np.array([table.final_info(index)["seat_rewards"][0] for index in range(AT_ONCE)])


def with_interval(values: np.ndarray) -> str:
    return "{:+.2f} [{:+.2f}, {:+.2f}]".format(values.mean(), *bootstrap_interval(values))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", help="a run of dmc or combination_q with env.bidding=true")
    parser.add_argument("--deals", type=int, default=5000, help=f"a multiple of {AT_ONCE}")
    parser.add_argument("--seed", type=int, default=0, help="chooses the deals")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES, help="who holds the other two hands")
    parser.add_argument("--bids", nargs="+", choices=BASELINES, default=BASELINES, help="to compare with")
    arguments = parser.parse_args()
    th.set_num_threads(1)
    policy = manege.load_policy(arguments.policy)
    if not policy.settings.env.get("bidding") or "memory" in policy.plan.algorithm.capabilities:
        parser.error("give a run of dmc or combination_q that was trained with env.bidding=true")
    venv: Any = manege.make_vec_env("doudizhu", AT_ONCE, opponent="self", bidding=True)
    seeds = [first_seed(arguments.seed, "test") + start for start in range(0, max(arguments.deals, 1), AT_ONCE)]
    print("| against | bids | points a deal | the learned bids earn more by |\n|---|---|---|---|")
    for others in arguments.tables:
        points = {}
        for bidder in ("learned", *arguments.bids):
            points[bidder] = np.concatenate([play(policy, venv.simulator, others, bidder, seed) for seed in seeds])
            gain = "" if bidder == "learned" else with_interval(points["learned"] - points[bidder])
            print(f"| {others} | {bidder} | {with_interval(points[bidder])} | {gain} |", flush=True)


if __name__ == "__main__":
    main()
