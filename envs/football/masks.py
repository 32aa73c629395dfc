"""football-paris's action masks, which rule out actions that would be useless."""

import math
from collections.abc import Collection

import numpy as np

from .definitions import ACTIONS
from .scene import NOBODY, Scene
from .zones import BOX_HALF_WIDTH, BOX_X, X_M, Y_M

IDLE, LONG_PASS, HIGH_PASS, SHORT_PASS, SHOT = 0, 9, 10, 11, 12
RELEASE_DIRECTION, RELEASE_SPRINT, SLIDE, DRIBBLE, RELEASE_DRIBBLE = 14, 15, 16, 17, 18
PASSES = (LONG_PASS, HIGH_PASS, SHORT_PASS)
GOAL_KICK, CORNER, PENALTY = 2, 4, 6
SHOT_RANGE_M = 16.0  # from the middle of the goal
REACH = 0.03  # the ball counts as far from a player beyond this distance


def is_ball_far(scene: Scene) -> bool:
    return math.dist(scene.ball[:2].tolist(), scene.teams[0][scene.controlled[0], :2].tolist()) > REACH


def action_mask(scene: Scene, is_ball_far: bool, rules: Collection[str]) -> np.ndarray:
    """The left side's mask, int8 (19,), with 1 for each allowed action. Idle is always allowed."""
    x, y = scene.ball[:2].tolist()
    if "set_pieces" in rules and (only := _set_piece(scene.mode, x)):
        return np.array([action in only for action in range(len(ACTIONS))], np.int8)
    forbidden: list[int] = []
    cannot_kick = scene.owner == 1 or (scene.owner == NOBODY and is_ball_far and scene.mode == 0)
    if "possession" in rules:
        forbidden += (*PASSES, SHOT, DRIBBLE) if cannot_kick else (SLIDE,)
    if "sticky" in rules:
        *directions, is_sprinting, is_dribbling = scene.sticky[0].tolist()
        forbidden += [] if any(directions) else [RELEASE_DIRECTION]
        forbidden += [] if is_sprinting else [RELEASE_SPRINT]
        forbidden += [SLIDE] if is_dribbling else [RELEASE_DRIBBLE]
    if "shooting" in rules:
        forbidden += (SHOT,) if x < BOX_X or abs(y) > BOX_HALF_WIDTH else (LONG_PASS, HIGH_PASS) if x <= 1 else ()
    if "long_shots" in rules and math.hypot((1 - x) * X_M, y * Y_M) > SHOT_RANGE_M and scene.mode == 0:
        forbidden.append(SHOT)
    if "crosses" in rules and not cannot_kick and x > 0.85 and abs(y) > 0.34:
        forbidden += (LONG_PASS, SHORT_PASS, SHOT, DRIBBLE)
    mask = bytearray(b"\1" * len(ACTIONS))
    for action in forbidden:
        mask[action] = 0
    return np.frombuffer(mask, np.int8)


def _set_piece(mode: int, x: float) -> tuple[int, ...]:
    """The only actions allowed at the left side's set piece, or (). The ball's position tells whose it is."""
    if (mode == GOAL_KICK and x < -0.7) or (mode == CORNER and x > 0.9):
        return IDLE, *PASSES
    return (IDLE, SHOT) if mode == PENALTY and x > 0.6 else ()
