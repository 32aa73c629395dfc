"""Fitting the recurrent switch to successful runs: from the tests so far, it predicts the stage of the next test."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch as th

from ...common.updates import optimizer_step
from .switches import WINDOW, RecurrentSwitch, last_tests

HELD_OUT_SHARE = 0.3
LEARNING_RATE = 1e-3


class StageHistory(NamedTuple):
    """The tests of one run."""

    indicators: np.ndarray  # (n_tests, 3)
    stages: np.ndarray  # (n_tests,)


def fit_switch(runs: Sequence[StageHistory], n_stages: int, n_updates: int = 4000) -> tuple[RecurrentSwitch, float]:
    """Return the switch with the lowest loss on held-out runs, and its balanced accuracy on them.

    It needs at least two runs, and uses torch's global RNG.
    """
    shuffled = [runs[index] for index in th.randperm(len(runs)).tolist()]
    n_held_out = max(round(HELD_OUT_SHARE * len(runs)), 1)
    (held_windows, held_labels), (windows, labels) = _examples(shuffled[:n_held_out]), _examples(shuffled[n_held_out:])
    switch = RecurrentSwitch(n_stages)
    switch.mean[:], switch.deviation[:] = windows[:, -1].mean(dim=0), windows[:, -1].std(dim=0, correction=0) + 1e-9
    loss = th.nn.CrossEntropyLoss(1 / th.bincount(labels, minlength=n_stages).clamp(min=1))
    optimizer, best, best_loss = th.optim.Adam(switch.parameters(), LEARNING_RATE), switch, np.inf
    for update in range(n_updates):
        optimizer_step(optimizer, loss(switch.train().logits(windows), labels))
        if update % 50 == 49 and (error := loss(switch.eval().logits(held_windows), held_labels).item()) < best_loss:
            best, best_loss = copy.deepcopy(switch), error
    is_right = (best.eval().logits(held_windows).argmax(dim=1) == held_labels).float()
    return best, float(np.mean([is_right[held_labels == stage].mean().item() for stage in held_labels.unique()]))


def _examples(runs: Sequence[StageHistory]) -> tuple[th.Tensor, th.Tensor]:
    windows = [last_tests(run.indicators[:test], WINDOW) for run in runs for test in range(len(run.stages))]
    labels = np.concatenate([run.stages for run in runs])
    return th.tensor(np.array(windows), dtype=th.float32), th.tensor(labels, dtype=th.int64)
