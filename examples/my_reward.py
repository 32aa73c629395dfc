"""Your own rewards for the driving task. Each gets the whole batch, and returns a number a car. From this folder:

    manege-train --algo ppo --env carla --set env.reward=my_reward:keep_right
    manege-train --algo ppo --env carla --set env.reward=my_reward:Comfortable

Prints: Return under my_reward:Comfortable: ...
"""

import numpy as np

import manege


def keep_right(state: manege.DrivingState) -> np.ndarray:
    """The built-in reward, with its position term replaced: the best place is now 0.5 m to the right of the route."""
    return state.reward - state.reward_terms["position"] - np.abs(state.route_offset_m - 0.5) / 2


class Comfortable:
    """The built-in reward, less a cost for acceleration. It remembers each car's last speed, so it is a class."""

    def __init__(self, n_envs: int) -> None:
        self.last_speed_mps = np.zeros(n_envs)  # a checkpoint keeps the arrays and numbers among the attributes

    def reset(self, state: manege.DrivingState, indices: np.ndarray) -> None:
        self.last_speed_mps[indices] = state.speed_mps[indices]

    def __call__(self, state: manege.DrivingState) -> np.ndarray:
        acceleration = (state.speed_mps - self.last_speed_mps) / state.step_s
        self.last_speed_mps[:] = state.speed_mps
        return state.reward - 0.02 * acceleration**2


if __name__ == "__main__":
    for reward in ("valeo", "my_reward:keep_right", "my_reward:Comfortable"):
        changes = {"env.reward": reward, "env.town": "validation-0", "env.time_limit": 20}
        result = manege.run_evaluation("expert", "carla", episodes=4, changes=changes)
        print(f"Return under {reward}: {result['summary']['return']['mean']:.1f}")
