"""A user's own callbacks, methods and tasks."""

from pathlib import Path

import gymnasium as gym
import torch as th
from pydantic import BaseModel
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecFrameStack
from toys import Cue

import manege


class Nudge(BaseCallback):
    """Changes the weights by an amount that depends on its state, on its count of calls and on a random draw."""

    def __init__(self, size=0.01):
        super().__init__()
        self.size, self.rollouts, self.direction = size, 0, th.randn(())

    def _on_rollout_end(self):
        self.rollouts += 1
        next(self.model.policy.parameters()).data += self.size * self.direction / (self.rollouts + self.n_calls)
        self.logger.record("nudge/rollouts", self.rollouts)

    def _on_step(self):
        return True

    def state_dict(self):
        return {"rollouts": self.rollouts}

    def load_state_dict(self, state):
        self.rollouts = state["rollouts"]


class Frozen(manege.Method):
    def model_keywords(self, keywords):
        return keywords | {"learning_rate": 0.0, "policy_kwargs": {"net_arch": [3]}}


class Stacks(manege.Method):
    def wrap_vec_env(self, venv):
        return VecFrameStack(venv, 2)


class Misspelt(manege.Method):
    requires = ("replay_bufer",)


class OffPolicyOnly(manege.Method):
    requires = ("replay_buffer",)


class GammaSettings(BaseModel):
    gamma: float = 0.5


class Clashes(manege.Method):
    settings_class = GammaSettings


class FileSettings(BaseModel):
    wages: str
    port: int = 1


def paid_by_file(wages, port):
    return gym.wrappers.TimeLimit(Cue(paid=float(Path(wages).read_text())), 8)


FROM_FILE = manege.TaskSpec(
    entry_point=paid_by_file, settings_class=FileSettings, file_keys=("wages",), machine_keys=("port",)
)
