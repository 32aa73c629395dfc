"""football-paris's shaped reward, with a penalty for losing to match its bonus for winning, and for progress."""

import math
from typing import NamedTuple

from .scene import CARD, Scene
from .settings import FootballSettings
from .zones import X_M, Y_M, ZONE_VALUES, zone_of


class RewardTerms(NamedTuple):
    goal: float
    win: float
    zone: float
    cards: float
    progress: float


def reward_terms(before: Scene, after: Scene, is_final_whistle: bool, settings: FootballSettings) -> RewardTerms:
    """The left side's reward terms for one step. The right side's are their negatives."""
    return RewardTerms(
        goal=settings.goal_reward * (after.lead - before.lead),
        win=settings.win_reward * outcome(after) * is_final_whistle,
        zone=settings.zone_reward * ZONE_VALUES[zone_of(*after.ball[:2].tolist())],
        cards=settings.card_reward * (_card_lead(after) - _card_lead(before)),
        progress=settings.progress_reward * _progress(before, after),
    )


def outcome(scene: Scene) -> int:
    """1 if the left side leads, -1 if it trails, and 0 for a draw."""
    return (scene.lead > 0) - (scene.lead < 0)


def _progress(before: Scene, after: Scene) -> float:
    """The ball's gain in `advance`. It is 0 where the referee has placed the ball, after a goal or a stoppage."""
    return 0.0 if after.mode or after.score != before.score else advance(after) - advance(before)


def advance(scene: Scene) -> float:
    """From -1 in the left side's goal to 1 in the right side's, by the ball's distances from the two."""
    x, y = scene.ball[:2].tolist()
    return (math.hypot(1 + x, y * Y_M / X_M) - math.hypot(1 - x, y * Y_M / X_M)) / 2


def _card_lead(scene: Scene) -> float:
    ours, theirs = scene.teams
    return sum(theirs[:, CARD].tolist()) - sum(ours[:, CARD].tolist())
