"""Conversion of a policy's actions to the car's throttle, steer and brake."""

import numpy as np
from gymnasium import spaces


def action_space(acc_as_action: bool) -> spaces.Box:
    low = np.array([-1, -1] if acc_as_action else [0, -1, 0], np.float32)
    return spaces.Box(low, np.ones_like(low))


def to_controls(actions: np.ndarray) -> np.ndarray:
    """Return (n, 3) throttle, steer and brake, from (acceleration, steer) or (throttle, steer, brake) actions."""
    if actions.shape[1] == 3:
        return np.clip(actions, [0, -1, 0], 1).astype(float)
    acceleration, steer = np.clip(actions, -1, 1).astype(float).T
    return np.column_stack([np.maximum(acceleration, 0), steer, np.maximum(-acceleration, 0)])
