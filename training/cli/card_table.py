"""`evaluate.py --play`: Dou Dizhu between a person and a policy."""

import secrets
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from ...envs.doudizhu.observations import SIDE_KEY
from ...envs.doudizhu.task import DouDizhu
from ...envs.doudizhu.terminal import HumanPlayer, Quit
from ...wrappers.task_score import SEAT_REWARDS
from ..build.vec_envs import build_vec_env
from ..common.errors import InputError
from ..common.machine import torch_threads
from ..common.seeds import first_seed
from ..evaluation.episodes import Step, play_episodes
from ..evaluation.eval_config import Opened
from ..evaluation.eval_setup import make_eval_configs
from ..evaluation.predictors import Predictor
from ..inference.policy import Policy


class _WithRuleBids:
    """Lets a policy that was trained without bidding play after an auction. The rule player bids for it."""

    def __init__(self, policy: Policy, table: DouDizhu) -> None:
        self.policy, self.table = policy, table

    def predict(self, observation: Any, state: Any, _: Any, deterministic: bool = False) -> tuple[np.ndarray, Any]:
        if self.table.is_in_auction(0):
            return self.table.expert_action(), None
        as_trained = observation | {SIDE_KEY: 1 - observation["seat"][:, :1]}
        return self.policy.predict(as_trained, state, self.table.games.turns == 0, deterministic)


class _PersonAndPolicy:
    """Asks the policy at every turn, even the person's, so that its recurrent state is ready to give a hint."""

    def __init__(self, policy: Predictor, person: HumanPlayer) -> None:
        self.policy, self.person = policy, person

    def predict(self, *args: Any, **kwargs: Any) -> tuple[np.ndarray, Any]:
        (suggested,), state = self.policy.predict(*args, **kwargs)
        return np.array([self.person.decide(int(suggested))]), state


def play_at_terminal(
    policy: Opened,
    env: str | None,
    changes: Mapping[str, Any],
    seat: int,
    *,
    n_games: int | None,
    seed: int | None,
    deterministic: bool,
) -> None:
    """The person has `seat` (0 is the landlord), and the policy the others. With no `n_games`, play until they quit.

    With bidding, the auction seats the players, and `seat` only says which of the three hands is the person's.
    """
    if (n_games is not None and n_games < 1) or (seed or 0) < 0:
        raise InputError("--episodes should be at least 1, and --seed 0 or more.")
    env = env or (None if isinstance(policy, Policy) else "doudizhu")
    (config,) = make_eval_configs({"policy": policy}, env, None, changes).values()
    if config.task.name != "doudizhu" or config.wrappers:
        raise InputError("--play is for policies of Dou Dizhu with no env_wrapper. Try pretrained/dmc-doudizhu.")
    start, bidding = first_seed(secrets.randbits(32) if seed is None else seed, "test"), config.keys["bidding"]
    results: list[float] = []  # the person's points in each deal; without bidding, 1 or -1
    with closing(build_vec_env(config.task, config.keys | {"opponent": "self"}, 1)) as venv, torch_threads(1):
        table: DouDizhu = venv.simulator  # type: ignore[attr-defined]
        person = HumanPlayer(table, seat)
        player: Any
        if bidding and isinstance(policy, Policy) and not policy.settings.env["bidding"]:
            print("This policy was trained without bidding, so the rule player bids for it.")
            player = _WithRuleBids(policy, table)
        else:
            player = config.predictor(policy, venv, start)
        print(person.help)
        with suppress(Quit):
            while len(results) != n_games:
                last = _play_deal(_PersonAndPolicy(player, person), venv, start + len(results), deterministic)
                landlord_wins = last["measures"]["landlord_wins"]
                results.append(last[SEAT_REWARDS][seat] if bidding else 1 if landlord_wins == (seat == 0) else -1)
                print(f"\n{_verdict(landlord_wins, results, bidding)}")


def _play_deal(players: Predictor, venv: VecEnv, seed: int, deterministic: bool) -> dict[str, Any]:
    """Return the deal's last info."""
    steps: list[Step] = []
    play_episodes(players, venv, 1, seed, deterministic=deterministic, callbacks=[steps.append])
    return steps[-1].infos[0]


def _verdict(landlord_wins: bool, results: list[float], bidding: bool) -> str:
    if results[-1] == 0:
        return "All three have passed, so the deal is void."
    text = f"{'The landlord wins' if landlord_wins else 'The peasants win'}: you {'win' if results[-1] > 0 else 'lose'}"
    if bidding:
        return f"{text} {abs(results[-1]):g}. Your points in all: {sum(results):g}."
    return f"{text}. You have won {results.count(1)} of {len(results)}."
