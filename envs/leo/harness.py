"""A safety harness, whose straps are slack until the robot is on its way to a fall."""

import math
from collections.abc import Mapping

import mujoco
import numpy as np

HEIGHT, PITCH = 1, 2  # every robot's joints of these names, each with one coordinate
STIFFNESS = 0.99  # MuJoCo's impedance; with its default, a motor pushes a light foot through its strap


class Harness:
    """Each strap is a limit on one joint, so while all are slack the robot moves exactly as it does with none.

    :param tightness: the share of the way to a fall that the straps take away. With 0 there is no strap.
    :param max_drop_m: how far the torso sinks from its start in a fall; infinite if that is no cause of one.
    :param max_angles_rad: by joint id, the angle to either side at which the robot has fallen.
    """

    def __init__(
        self, model: mujoco.MjModel, tightness: float, max_drop_m: float, max_angles_rad: Mapping[int, float]
    ) -> None:
        self.model, self.slack_m = model, (1 - tightness) * max_drop_m
        self.joints = np.array([HEIGHT, *max_angles_rad] if tightness else [], int)
        model.jnt_limited[self.joints] = True
        model.jnt_solref[self.joints] = 2 * model.opt.timestep, 1  # the quickest that is stable
        model.jnt_solimp[self.joints, :3] = STIFFNESS, STIFFNESS, 0.001
        for joint, angle in max_angles_rad.items() if tightness else ():
            model.jnt_range[joint] = (tightness - 1) * angle, (1 - tightness) * angle

    def hang(self, start_height_m: float) -> None:
        """Set the strap that carries the torso, for an episode that starts at this height."""
        if self.joints.size:
            self.model.jnt_range[HEIGHT] = start_height_m - self.slack_m, math.inf

    def n_taut(self, data: mujoco.MjData) -> int:
        """The straps that acted in the simulator's last substep."""
        if not (self.joints.size and data.nl):
            return 0
        limits = data.efc_id[data.efc_type == mujoco.mjtConstraint.mjCNSTR_LIMIT_JOINT.value]
        return len(set(limits.tolist()).intersection(self.joints.tolist()))
