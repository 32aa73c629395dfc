"""The left side's observation as one vector: the pitch from the active player's place, and the seat's own orders.

The engine carries out a kick several steps after its order, and shows nothing of it until then. Without the orders, an
observation would not tell a player who is about to shoot from one who is not.
"""

import math

import numpy as np
from gymnasium import spaces

from ..common.compiling import inlined, kernel
from .definitions import ACTIONS, KICKS, STICKY
from .features import BOUND, MAX_LEAD
from .scene import DX, DY, NOBODY, PRESENT, ROLE, Scene, X, Y
from .zones import X_M, Y_M

N_NEAREST = 3  # of the team-mates, and of the opponents other than their keeper
KEEPER = 0  # a role
OWN_SIZE, BALL_SIZE, OTHER_SIZE, N_MODES = 10, 17, 11, 7
PLACES_SIZE = OWN_SIZE + BALL_SIZE + (2 * N_NEAREST + 1) * OTHER_SIZE
ORDERS_SIZE = len(ACTIONS) + 2 * len(KICKS)
VIEW_SIZE = PLACES_SIZE + 4 + N_MODES + 3 + len(STICKY) + ORDERS_SIZE
NEAR_M = 4.0  # offsets are resolved finely within this distance, and logarithmically beyond it
SPEED_M, BALL_SPEED_M = 0.5, 1.0  # per step: the speeds that are observed as 1
ORDER_DECAY = 0.85  # per step
OPENING_STEPS = 20  # a second clock resolves about this many steps at an episode's start


def view_space() -> spaces.Dict:
    return spaces.Dict(view=spaces.Box(-BOUND, BOUND, (VIEW_SIZE,)), action_mask=spaces.MultiBinary(len(ACTIONS)))


def remember_order(orders: np.ndarray, action: int) -> None:
    """Update (ORDERS_SIZE,) in place: the last action; how recent each kick's last order is; how often it came."""
    last, recency, frequency = orders[: len(ACTIONS)], *orders[len(ACTIONS) :].reshape(2, -1)
    orders *= ORDER_DECAY
    last[:] = 0
    last[action] = 1
    if action in KICKS:
        recency[KICKS.index(action)] = 1
        frequency[KICKS.index(action)] += 0.5


def view(scene: Scene, orders: np.ndarray, n_steps: int) -> np.ndarray:
    out = np.zeros(VIEW_SIZE, np.float32)
    me = scene.controlled[0] % len(scene.teams[0])
    _write_places(scene.ball, *scene.teams, me, out)
    rest = out[PLACES_SIZE:]
    rest[0 if scene.owner == NOBODY else 1 if scene.owner == 1 else 2 if scene.owning_player == me else 3] = 1
    rest[4 + scene.mode] = 1
    lead = max(-MAX_LEAD, min(scene.lead, MAX_LEAD)) / MAX_LEAD
    opening = 2 * math.exp((scene.steps_left - n_steps) / OPENING_STEPS)
    rest[4 + N_MODES : 7 + N_MODES] = lead, scene.steps_left / n_steps, opening
    rest[7 + N_MODES : -ORDERS_SIZE] = scene.sticky[0]
    rest[-ORDERS_SIZE:] = orders
    return out


@inlined
def _write_offset(x_m: float, y_m: float, out: np.ndarray, at: int) -> None:
    """Five numbers: the offset with its length on a logarithmic scale, that length, and the direction."""
    distance = math.hypot(x_m, y_m) + 1e-6
    length = math.log1p(distance / NEAR_M)
    out[at], out[at + 1], out[at + 2] = length * x_m / distance, length * y_m / distance, length - 1
    out[at + 3], out[at + 4] = x_m / distance, y_m / distance


@inlined
def _write_other(player: np.ndarray, me: np.ndarray, ball: np.ndarray, out: np.ndarray, at: int) -> None:
    _write_offset((player[X] - me[X]) * X_M, (player[Y] - me[Y]) * Y_M, out, at)
    out[at + 5], out[at + 6] = player[DX] * X_M / SPEED_M, player[DY] * Y_M / SPEED_M
    # His place along and across the line from the ball to the goal, which he may block.
    x_m, y_m = (player[X] - ball[X]) * X_M, (player[Y] - ball[Y]) * Y_M
    angle = math.atan2(-ball[Y] * Y_M, (1 - ball[X]) * X_M)
    out[at + 7] = math.tanh((x_m * math.cos(angle) + y_m * math.sin(angle)) / (3 * NEAR_M))
    out[at + 8] = math.tanh((y_m * math.cos(angle) - x_m * math.sin(angle)) / NEAR_M)
    out[at + 9], out[at + 10] = 2 * math.exp(-math.hypot(x_m, y_m) / NEAR_M), 1


@inlined
def _write_nearest(team: np.ndarray, skipped: int, me: np.ndarray, ball: np.ndarray, out: np.ndarray, at: int) -> None:
    """The rows of the nearest players but `skipped`, nearest first. A row that has no player stays zero."""
    taken = 1 << skipped if skipped >= 0 else 0
    for row in range(N_NEAREST):
        nearest, least = -1, np.inf
        for index in range(len(team)):
            distance = math.hypot((team[index, X] - me[X]) * X_M, (team[index, Y] - me[Y]) * Y_M)
            if team[index, PRESENT] and not taken >> index & 1 and distance < least:
                nearest, least = index, distance
        if nearest >= 0:
            taken |= 1 << nearest
            _write_other(team[nearest], me, ball, out, at + row * OTHER_SIZE)


@kernel
def _write_places(ball: np.ndarray, ours: np.ndarray, theirs: np.ndarray, active: int, out: np.ndarray) -> None:
    """The active player, the ball, the nearest team-mates, the nearest opponents, and the opponents' keeper."""
    me = ours[active]
    _write_offset((1 - me[X]) * X_M, -me[Y] * Y_M, out, 0)
    out[5], out[6] = me[X], 4 * me[Y]
    out[7], out[8] = me[DX] * X_M / SPEED_M, me[DY] * Y_M / SPEED_M
    out[9] = math.hypot(out[7], out[8])

    at = OWN_SIZE
    _write_offset((ball[X] - me[X]) * X_M, (ball[Y] - me[Y]) * Y_M, out, at)
    _write_offset((1 - ball[X]) * X_M, -ball[Y] * Y_M, out, at + 5)
    travel_x, travel_y = ball[3] * X_M / BALL_SPEED_M, ball[4] * Y_M / BALL_SPEED_M
    out[at + 10], out[at + 11], out[at + 12] = travel_x, travel_y, math.hypot(travel_x, travel_y)
    out[at + 13], out[at + 14] = math.log1p(max(ball[2], 0.0)), 3 * ball[5]
    if travel_x > 0.5:  # where its course crosses the goal line
        miss_m = ball[Y] * Y_M + (1 - ball[X]) * X_M * travel_y / travel_x
        out[at + 15], out[at + 16] = math.tanh(miss_m / NEAR_M), math.exp(-((miss_m / NEAR_M) ** 2))

    keeper = NOBODY
    for index in range(len(theirs)):
        if theirs[index, ROLE] == KEEPER and theirs[index, PRESENT]:
            keeper = index
    at += BALL_SIZE
    _write_nearest(ours, active, me, ball, out, at)
    _write_nearest(theirs, keeper, me, ball, out, at + N_NEAREST * OTHER_SIZE)
    if keeper != NOBODY:
        _write_other(theirs[keeper], me, ball, out, at + 2 * N_NEAREST * OTHER_SIZE)
