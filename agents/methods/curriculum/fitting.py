"""Fitting the recurrent switch to runs that went well: from the tests so far, it learns the stage of the next test."""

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


def fit_switch(lessons: Sequence[StageHistory], n_stages: int, n_updates: int = 4000) -> tuple[RecurrentSwitch, float]:
    """The switch that does best on the runs that are held out, and its accuracy there, as a mean over the stages.

    It needs two runs or more, and draws from torch's global generator.
    """
    shuffled = [lessons[index] for index in th.randperm(len(lessons)).tolist()]
    n_held_out = max(round(HELD_OUT_SHARE * len(lessons)), 1)
    (held_windows, held_labels), (windows, labels) = _examples(shuffled[:n_held_out]), _examples(shuffled[n_held_out:])
    switch = RecurrentSwitch(n_stages)
    switch.mean[:], switch.deviation[:] = windows[:, -1].mean(dim=0), windows[:, -1].std(dim=0, correction=0) + 1e-9
    loss = th.nn.CrossEntropyLoss(1 / th.bincount(labels, minlength=n_stages).clamp(min=1))
    optimizer, best, least = th.optim.Adam(switch.parameters(), LEARNING_RATE), switch, np.inf
    for update in range(n_updates):
        optimizer_step(optimizer, loss(switch.train().logits(windows), labels))
        if update % 50 == 49 and (error := loss(switch.eval().logits(held_windows), held_labels).item()) < least:
            best, least = copy.deepcopy(switch), error
    is_right = (best.eval().logits(held_windows).argmax(dim=1) == held_labels).float()
    return best, float(np.mean([is_right[held_labels == stage].mean().item() for stage in held_labels.unique()]))


def _examples(lessons: Sequence[StageHistory]) -> tuple[th.Tensor, th.Tensor]:
    windows = [last_tests(lesson.indicators[:test], WINDOW) for lesson in lessons for test in range(len(lesson.stages))]
    labels = np.concatenate([lesson.stages for lesson in lessons])
    return th.tensor(np.array(windows), dtype=th.float32), th.tensor(labels, dtype=th.int64)
