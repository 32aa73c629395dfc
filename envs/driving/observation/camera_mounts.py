"""Where hGAIL's three cameras sit on the car, in either world."""

from typing import NamedTuple

FOV_DEG = 90.0  # horizontal


class Mount(NamedTuple):
    """A camera's pose, relative to the ground under the car's centre. The cameras are level."""

    ahead_m: float
    right_m: float
    up_m: float
    yaw_deg: float


CENTRE, LEFT, RIGHT = range(3)
MOUNTS = (Mount(1.2, 0.0, 1.3, 0.0), Mount(1.2, -0.25, 1.3, -45.0), Mount(1.2, 0.25, 1.3, 45.0))
