"""The drone task's constants and spaces, shared by both simulators and by the policies.

The axes are forwards, right and up, and positions are in metres from the drone's start. Positive yaw turns right, and
positive pitch looks up.
"""

import math

import numpy as np
from gymnasium import spaces

STEP_S = 0.02
GRAVITY_MPS2 = 9.81
N_FRAMES = 3  # per observation; the drone watches this many frames before its first action
LAST_FRAME = 50
MAX_THRUST_MPS = 0.5  # the change of velocity along each axis in one step, at full mobility
HOLD_BELOW_M = 0.44  # where the drone's centre should be under the object
START_HEIGHT_M = 1.5
BODY_RADIUS_M = 0.2
LOWEST_M = BODY_RADIUS_M - START_HEIGHT_M  # the height of a drone that touches the floor
LAUNCHER_M = (2.0, 0.0, 0.3)
FIELD_OF_VIEW_RAD = math.radians(60)
CAMERA_AHEAD_M = 0.2  # the camera's offset from the drone's centre, along its yaw
MAX_AIM_RAD = (math.pi, math.pi / 2)  # the yaw and the pitch of an action of 1
FIRST_PITCH_RAD = math.atan2(LAUNCHER_M[2], LAUNCHER_M[0] - CAMERA_AHEAD_M)  # the camera starts aimed at the launcher


def observation_space(image_size: int) -> spaces.Dict:
    return spaces.Dict(
        frames=spaces.Box(0, 255, (3 * N_FRAMES, image_size, image_size), np.uint8),
        poses=spaces.Box(-100, 100, (5 * N_FRAMES,), np.float32),
        state=spaces.Box(-100, 100, (10,), np.float32),
    )


def action_space() -> spaces.Box:
    return spaces.Box(-1, 1, (5,), np.float32)
