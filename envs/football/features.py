"""The left side's observation: football-paris's features for any team size, or the engine's 115 floats."""

import math
from collections.abc import Collection

import numpy as np
from gymnasium import spaces

from ..common.compiling import compiled
from .definitions import ACTIONS, FEATURE_SHAPES
from .masks import LONG_PASS, REACH, action_mask
from .scene import DX, NOBODY, ROLE, TIREDNESS, Scene, X
from .zones import zone_of

MAX_LEAD = 3  # the observed lead is clipped to this many goals
BOUND = 1000.0  # far beyond any feature: positions overshoot the pitch, and a restart moves players in one step


def feature_space() -> spaces.Dict:
    boxes: dict[str, spaces.Space] = {key: spaces.Box(-BOUND, BOUND, shape) for key, shape in FEATURE_SHAPES.items()}
    return spaces.Dict(boxes | {"action_mask": spaces.MultiBinary(len(ACTIONS))})


def features(scene: Scene, n_steps: int, mask_rules: Collection[str]) -> dict[str, np.ndarray]:
    parts = {key: np.zeros(shape, np.float32) for key, shape in FEATURE_SHAPES.items()}
    me = scene.teams[0][scene.controlled[0]].tolist()
    (x, y), (dx, dy) = me[X : X + 2], me[DX : DX + 2]
    ball_x, ball_y, ball_z, *travel = scene.ball.tolist()
    distance, sticky = math.hypot(ball_x - x, ball_y - y), scene.sticky[0]
    parts["action_mask"] = mask = action_mask(scene, distance > REACH, mask_rules)

    player, ball, match = parts["player"], parts["ball"], parts["match"]
    player[:10] = mask[LONG_PASS:]
    player[10:15] = x, y, 100 * dx, 100 * dy, 100 * math.hypot(dx, dy)
    player[15 + int(me[ROLE])] = 1
    player[25:] = distance > REACH, me[TIREDNESS], sticky[9], sticky[8]

    ball[:3] = ball_x, ball_y, ball_z
    ball[3 + zone_of(ball_x, ball_y)] = 1
    ball[9:15] = ball_x - x, ball_y - y, 20 * travel[0], 20 * travel[1], 20 * travel[2], 20 * math.hypot(*travel[:2])
    ball[15:] = distance, scene.owner != NOBODY, scene.owner == 0

    match[:2] = max(-MAX_LEAD, min(scene.lead, MAX_LEAD)) / MAX_LEAD, scene.steps_left / n_steps
    match[2 + scene.mode] = 1
    match[9:] = sticky[:8]

    own = scene.controlled[0] % len(scene.teams[0])
    _fill_team(scene.teams[0], own, x, y, parts["left_team"], parts["left_closest"])
    _fill_team(scene.teams[1], NOBODY, x, y, parts["right_team"], parts["right_closest"])
    return parts


@compiled
def _fill_team(team: np.ndarray, skipped: int, x: float, y: float, rows: np.ndarray, closest: np.ndarray) -> None:
    """Write a row per player except `skipped`, and the closest player's. A sent-off player leaves a zero row."""
    row, min_distance = 0, np.inf
    for index in range(len(team)):
        if index == skipped:
            continue
        player_x, player_y, dx, dy, tiredness, _, is_present, _ = team[index]
        if is_present:
            distance, speed = math.hypot(player_x - x, player_y - y), math.hypot(dx, dy)
            rows[row] = (2 * player_x, 2 * player_y, 100 * dx, 100 * dy, 100 * speed, 2 * distance, tiredness, 1.0)
            if distance < min_distance:
                closest[:], min_distance = rows[row, :-1], distance
        row += 1


def simple115_space() -> spaces.Box:
    return spaces.Box(-BOUND, BOUND, (115,))


def simple115(scene: Scene) -> np.ndarray:
    """The engine's `simple115v2` observation, in which each team's players have fixed slots."""
    from gfootball.env.wrappers import Simple115StateWrapper

    raw = {
        "ball": scene.ball[:3],
        "ball_direction": scene.ball[3:],
        "ball_owned_team": scene.owner,
        "active": scene.controlled[0],
        "game_mode": scene.mode,
    }
    for side, team in zip(("left", "right"), scene.teams):
        raw |= {f"{side}_team": team[:, X : X + 2], f"{side}_team_direction": team[:, DX : DX + 2]}
    return Simple115StateWrapper.convert_observation([raw], fixed_positions=True)[0]
