"""Turns of Dou Dizhu on one core, with observations and legal moves. Both sides play legal moves at random."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import rlcard

import manege
from manege.training.evaluation.predictors import RandomPolicy

from .timing import Row, pair

N_ENVS, OUR_STEPS, THEIR_TURNS = 256, 400, 2000


def compare() -> Iterator[Row]:
    venv, peer = manege.make_vec_env("doudizhu", N_ENVS, seed=0, opponent="self"), rlcard.make("doudizhu", {"seed": 0})
    player, rng = RandomPolicy(venv, 0, "legal_moves"), np.random.default_rng(0)

    def ours() -> int:
        observations: Any = venv.reset()
        for _ in range(OUR_STEPS):
            observations = venv.step(player.predict(observations)[0])[0]
        return OUR_STEPS * N_ENVS

    def theirs() -> int:
        state, _ = peer.reset()
        for _ in range(THEIR_TURNS):
            legal = list(state["legal_actions"])
            state, _ = peer.step(legal[rng.integers(len(legal))])
            state = peer.reset()[0] if peer.is_over() else state
        return THEIR_TURNS

    yield Row("Dou Dizhu", "rlcard", "turns/s", *pair(ours, theirs))
