"""Your own method, for any algorithm that steps its environments: a bonus for rarely seen states. From this folder:

    manege-train --algo dqn --env FrozenLake-v1 --set algo.methods=my_method:CountBonus algo.bonus_weight=0.05

Prints: States seen ...
"""

import json
from collections import Counter
from typing import Any

import numpy as np
from pydantic import BaseModel, Field
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

import manege


class BonusWrapper(VecEnvWrapper):
    """Adds weight / sqrt(visits) to each reward, for the state in which the action was taken."""

    def __init__(self, venv: VecEnv, weight: float) -> None:
        super().__init__(venv)
        self.weight, self.visits, self.states = weight, Counter[int](), list[int]()

    def reset(self) -> Any:
        observations = self.venv.reset()
        self.states = np.asarray(observations).tolist()
        return observations

    def step_wait(self) -> Any:
        observations, rewards, dones, infos = self.venv.step_wait()
        self.visits.update(self.states)
        bonuses = self.weight / np.sqrt([self.visits[state] for state in self.states], dtype=np.float32)
        self.states = np.asarray(observations).tolist()
        return observations, rewards + bonuses, dones, infos

    def state_dict(self) -> dict[str, Any]:  # with the next method, it makes resuming exact
        return {"visits": dict(self.visits), "states": self.states}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.visits, self.states = Counter(state["visits"]), state["states"]


class LogCoverage(BaseCallback):
    def _on_step(self) -> bool:
        self.logger.record("bonus/states_seen", len(self.training_env.visits))  # type: ignore[attr-defined]
        return True


class CountBonusSettings(BaseModel):  # its algo.* keys
    bonus_weight: float = Field(0.01, ge=0, description="The bonus for a first visit.")


class CountBonus(manege.Method):  # algo.count_bonus=false turns it off again
    settings_class = CountBonusSettings
    requires = ("step_callbacks",)
    plots = {"States seen": {"bonus/states_seen": "training"}}

    def check(self, run: manege.RunContext) -> None:
        if not hasattr(run.model.observation_space, "n"):
            raise ValueError(f"CountBonus counts Discrete observations, and {run.task_name} has others.")

    def wrap_vec_env(self, venv: VecEnv) -> VecEnv:
        return BonusWrapper(venv, self.settings.bonus_weight)

    def make_callback(self, run: manege.RunContext) -> BaseCallback:
        return LogCoverage()


if __name__ == "__main__":
    run = manege.run_training(
        "dqn", "FrozenLake-v1", changes={"run.steps": 1000, "algo.methods": "my_method:CountBonus"}
    )
    last_row = json.loads((run / "metrics.jsonl").read_text().splitlines()[-1])
    print(f"States seen in training: {last_row['bonus/states_seen']}")
