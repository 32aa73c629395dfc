"""Your own observations for the driving task. Each gets the whole batch, and returns a row a car. From this folder:

    manege-train --algo ppo --env carla --set 'env.observations=[state,my_observation:Ahead,my_observation:Offsets]'

Prints: Ahead (8, 14), Offsets (8, 4), state (8, 6)
"""

import numpy as np
from gymnasium import spaces

import manege


class Ahead:
    """Four points of the route, the nearest two actors, and the next red light and stop sign; in units of 20 m."""

    space = spaces.Box(-1, 1, (14,))  # of one environment

    def __call__(self, state: manege.DrivingState) -> np.ndarray:
        route = state.route_ahead([2, 5, 10, 20])[:, :, :2]
        actors = state.nearest_actors(2, within_m=20).position_m
        parts = [route, actors, state.light_m, state.stop_sign_m]  # a distance is infinite if nothing is in sight
        return np.clip(np.hstack([part.reshape(state.n_envs, -1) for part in parts]) / 20, -1, 1)


class Offsets:
    """The offset from the route in the last four steps, newest first, from a sensor that errs by up to 5 cm."""

    space = spaces.Box(-4, 4, (4,))

    def __init__(self, n_envs: int) -> None:
        self.offsets_m = np.zeros((n_envs, 4))

    def reset(self, state: manege.DrivingState, indices: np.ndarray) -> None:
        self.offsets_m[indices] = 0

    def step(self, state: manege.DrivingState) -> None:
        measured_m = state.route_offset_m + 0.1 * (state.uniform(1)[:, 0] - 0.5)
        self.offsets_m = np.column_stack([measured_m, self.offsets_m[:, :-1]])

    def __call__(self, state: manege.DrivingState) -> np.ndarray:
        return np.clip(self.offsets_m, -4, 4)


if __name__ == "__main__":
    names = ["state", "my_observation:Ahead", "my_observation:Offsets"]
    venv = manege.make_vec_env("carla", n_envs=8, seed=0, town="train-0", observations=names)
    print(", ".join(f"{key} {rows.shape}" for key, rows in venv.reset().items()))  # type: ignore[union-attr]
