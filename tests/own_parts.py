"""A user's own callbacks, methods and tasks."""

import enum
from pathlib import Path

import gymnasium as gym
import torch as th
from pydantic import BaseModel, Field, field_validator
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN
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


class Anneal(BaseCallback):
    """Acts at the start of each rollout, by its state, by the step, and by the weights that training began with."""

    def _on_training_start(self):
        self.weight, self.began_at = 1.0, self.model.num_timesteps

    def _on_rollout_start(self):
        self.weight /= 2
        self.model.ent_coef = self.weight + self.num_timesteps / 100
        self.logger.record("game/loss_rate", float("nan"))
        self.logger.record("anneal/weight", th.tensor(self.weight))

    def _on_step(self):
        return True

    def state_dict(self):
        return {"weight": self.weight}

    def load_state_dict(self, state):
        self.weight = state["weight"]


class Anneals(manege.Method):
    def make_callback(self, run):
        return Anneal()


class AnnealsSettings(BaseModel):
    anneals_more: float = Field(0.5, alias="more")


class AnnealsMore(Anneals):
    """Its name is also one of its keys."""

    settings_class = AnnealsSettings


class SplitSettings(BaseModel):
    paid: float  # it has no default
    split: str = "training"


class Subclassed(manege.TaskSpec):
    settings_class = SplitSettings
    test = {"split": "test"}  # noqa: RUF012
    ranked_by = "return"

    def make_env(self, settings, render_mode):
        return gym.wrappers.TimeLimit(Cue(paid=settings.paid), 8)


class DoublingSettings(BaseModel):
    size: float = 1.0

    @field_validator("size")
    @classmethod
    def _double(cls, size):
        return 2 * size


class Mode(enum.Enum):
    SOFT = "soft"


class TypedSettings(BaseModel):
    mode: Mode = Mode.SOFT
    noise_std: float = 0.0
    buffer_size: int = Field(200, ge=100)


class TypedDQN(DQN):
    def __init__(self, *args, mode, noise_std, **kwargs):
        super().__init__(*args, **kwargs)
        self.given = mode, noise_std


SUBCLASSED = Subclassed()
DOUBLING = manege.TaskSpec(entry_point=Cue, settings_class=DoublingSettings)
BAD_TEST = manege.TaskSpec(entry_point=Cue, settings_class=GammaSettings, test={"gama": 1})
TYPED = manege.AlgorithmSpec(model_class=TypedDQN, settings_class=TypedSettings, export_class="stable_baselines3:DQN")
IMITATING = manege.AlgorithmSpec(model_class="stable_baselines3:A2C", methods="gail")
UNKNOWN_METHOD = manege.AlgorithmSpec(model_class=DQN, methods=("gial",))
MASKED = manege.AlgorithmSpec(model_class=MaskablePPO)
