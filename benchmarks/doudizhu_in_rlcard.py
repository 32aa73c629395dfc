"""A policy against rlcard's rule player, inside rlcard: it deals, judges each move and names the winner.

Our engine follows each game, only to tell the policy what its seat sees. rlcard has no auction, so a policy
that learned with bidding is told that the landlord bid 3.
"""

import argparse
from typing import Any

import numpy as np
import rlcard
import torch as th
from rlcard.models.doudizhu_rule_models import DouDizhuRuleAgentV1

import manege
from manege.envs.common.batch import Outcome
from manege.envs.doudizhu.moves import RANKS, all_moves
from manege.envs.doudizhu.notation import read_cards
from manege.envs.doudizhu.observations import SIDES
from manege.training.evaluation.predictors import OpponentPolicy, RandomPolicy
from manege.training.evaluation.summary import wilson_interval

AT_ONCE = 250
NAMES = ["".join(rank * n for rank, n in zip(RANKS, cards)) or "pass" for cards in all_moves().cards.tolist()]
NUMBERS = {name: number for number, name in enumerate(NAMES)}


def count_wins(policy: Any, side: int, games: list[Any], table: Any) -> int:
    player, rule_player, everyone = (
        OpponentPolicy(policy, deterministic=True),
        DouDizhuRuleAgentV1(),
        np.arange(len(games)),
    )
    states, seen, are_new = [game.init_game()[0] for game in games], table.empty_observations(), everyone >= 0
    for index, game in enumerate(games):
        hands = ["".join(card.rank or card.suit[0] for card in seat.current_hand) for seat in game.players]
        table.set_hands(index, np.stack([read_cards(hand) for hand in hands]))
    turn = 0
    while running := [index for index, game in enumerate(games) if not game.is_over()]:
        moves = np.full(len(games), -1)
        if (turn % 3 > 0) == side:
            table.observe(everyone, seen)
            seen["legal_moves"][:, 0] = seen["legal_moves"][:, 0].clip(0)  # a game that is over has none
            moves[running], are_new = player(seen, are_new)[running], everyone < 0
        else:
            moves[running] = [NUMBERS[rule_player.step({"raw_obs": states[index]})] for index in running]
        for index in running:
            assert NAMES[moves[index]] in states[index]["actions"]  # rlcard itself would take any move
            states[index], _ = games[index].step(NAMES[moves[index]])
        table.step(moves, Outcome.empty(len(games)))
        turn += 1
    return sum((game.winner_id > 0) == side for game in games)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policy", help="a run, or random")
    parser.add_argument("--deals", type=int, default=3000, help=f"for each side; a multiple of {AT_ONCE}")
    arguments = parser.parse_args()
    th.set_num_threads(1)
    trained = None if arguments.policy == "random" else manege.load_policy(arguments.policy)
    bidding, n_rounds = trained is not None and trained.settings.env["bidding"], max(arguments.deals // AT_ONCE, 1)
    venv: Any = manege.make_vec_env("doudizhu", AT_ONCE, opponent="self", bidding=bidding)
    policy = trained or RandomPolicy(venv, 0, "legal_moves")
    for side, name in enumerate(SIDES):
        np.random.seed(0)  # the rule player's generator
        games = [rlcard.make("doudizhu", config={"seed": seed}).game for seed in range(AT_ONCE)]
        wins, deals = sum(count_wins(policy, side, games, venv.simulator) for _ in range(n_rounds)), n_rounds * AT_ONCE
        print(
            "as {}: {:.1%} [{:.1%}, {:.1%}] of {:,} deals".format(
                name, wins / deals, *wilson_interval(wins, deals), deals
            )
        )


if __name__ == "__main__":
    main()
