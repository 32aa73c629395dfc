"""The zones of the pitch, from the left side's view."""

X_M, Y_M = 54.4, 83.6  # metres per engine unit
BOX_X, BOX_HALF_WIDTH, MIDDLE_X, HALF_WIDTH = 0.64, 0.27, 0.2, 0.42
OWN_BOX, OWN_SIDE, MIDDLE, THEIR_BOX, THEIR_SIDE, OUT = range(6)
ZONE_VALUES = (-2, -1, 0, 2, 1, 0)


def zone_of(x: float, y: float) -> int:
    if abs(x) > 1 or abs(y) >= HALF_WIDTH:
        return OUT
    if abs(x) > BOX_X and abs(y) < BOX_HALF_WIDTH:
        return THEIR_BOX if x > 0 else OWN_BOX
    return THEIR_SIDE if x > MIDDLE_X else OWN_SIDE if x < -MIDDLE_X else MIDDLE
