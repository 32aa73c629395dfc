"""Conversion of a policy's actions to the car's throttle, steer and brake."""

import numpy as np
from gymnasium import spaces

from ..common.compiling import kernel


def action_space(acc_as_action: bool) -> spaces.Box:
    low = np.array([-1, -1] if acc_as_action else [0, -1, 0], np.float32)
    return spaces.Box(low, np.ones_like(low))


def to_controls(actions: np.ndarray) -> np.ndarray:
    """Return (n, 3) throttle, steer and brake, from (acceleration, steer) or (throttle, steer, brake) actions."""
    controls = np.empty((len(actions), 3))
    _convert(np.array(actions, float, order="C"), controls)
    return controls


@kernel
def _convert(actions: np.ndarray, controls: np.ndarray) -> None:
    for i in range(len(actions)):
        brake = actions[i, 2] if actions.shape[1] == 3 else -actions[i, 0]
        controls[i, 0] = min(max(0.0, actions[i, 0]), 1.0)
        controls[i, 1] = min(max(-1.0, actions[i, 1]), 1.0)
        controls[i, 2] = min(max(0.0, brake), 1.0)
