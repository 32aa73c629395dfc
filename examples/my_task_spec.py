"""Your own task, with typed settings and with training, validation and test kept apart. From this folder:

    manege-train --algo ppo --env my_task_spec:REACH -n 4000 --set env.speed=0.3

Prints: Reached the goal in ...
"""

from typing import Literal

import gymnasium as gym
import numpy as np
from pydantic import BaseModel, Field

import manege

GOALS = {"training": [-0.9, -0.6, -0.3, 0.3, 0.6, 0.9], "validation": [-0.7, 0.5], "test": [-0.8, -0.4, 0.4, 0.8]}


class ReachSettings(BaseModel):  # the env.* keys
    goals: Literal["training", "validation", "test"] = Field("training", description="Where the goal may lie.")
    speed: float = Field(0.2, gt=0, le=1, description="The longest move in one step.")


class Reach(gym.Env):
    """Move along a line to a goal, within ten steps. The observation is the way that is left."""

    observation_space = gym.spaces.Box(-11, 11, (1,))
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, goals: str, speed: float) -> None:
        self.goals, self.speed = GOALS[goals], speed

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.left, self.steps = self.np_random.choice(self.goals), 0
        return np.array([self.left], np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.left, self.steps = self.left - self.speed * float(action[0]), self.steps + 1
        reached = bool(abs(self.left) < 0.1)
        info = {"is_success": reached, "measures": {"closeness": -abs(self.left)}}
        return np.array([self.left], np.float32), -abs(self.left), reached, self.steps == 10, info

    def expert_action(self) -> np.ndarray:
        return np.clip([self.left / self.speed], -1, 1).astype(np.float32)


REACH = manege.TaskSpec(
    entry_point=Reach,
    settings_class=ReachSettings,
    validation={"goals": "validation"},
    test={"goals": "test"},
    ranked_by=("success", "closeness"),
    plots={"Closeness to the goal at the end": {"eval/closeness": "validation"}},
)

if __name__ == "__main__":
    run = manege.run_training("ppo", "my_task_spec:REACH", changes={"run.steps": 2000, "algo.n_steps": 32})
    print(f"Reached the goal in {manege.run_evaluation(run)['summary']['success']['mean']:.0%} of the test episodes")
