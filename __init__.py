"""A riding school for policies: a training toolkit on Stable-Baselines3."""

import importlib
from typing import TYPE_CHECKING, Any

from manege.training.registration import register_with_gymnasium

if TYPE_CHECKING:
    from manege.agents.ba3c.algorithm import BA3C
    from manege.agents.bc import BC
    from manege.agents.curriculum.callback import Curriculum
    from manege.agents.curriculum.stages import Bar, Stage
    from manege.agents.ddpg import DDPG
    from manege.agents.demos.store import Demonstrations
    from manege.agents.dmc.algorithm import DMC
    from manege.agents.gail.callback import GAIL
    from manege.agents.mpc.algorithm import MPC
    from manege.agents.mpc.policy import MPCPolicy
    from manege.agents.mpc.problem import ControlProblem, Forecast, Forecaster
    from manege.agents.ppo.algorithm import PPO
    from manege.agents.recurrent.algorithm import RecurrentPPO
    from manege.agents.selfplay.league import League
    from manege.agents.tasks.driving.gan import BirdviewGAN
    from manege.agents.tasks.driving.policy import CameraPolicy
    from manege.training.environments import make_env
    from manege.training.errors import InputError, RunError
    from manege.training.evaluation.evaluate import run_evaluation
    from manege.training.export.formats import export_policy
    from manege.training.launch import run_training
    from manege.training.policy import Policy, load_policy
    from manege.training.search.launch import run_search
    from manege.training.vec_envs import make_vec_env
    from manege.wrappers.flatten_action import FlattenAction
    from manege.wrappers.seated import SeatedVecEnv
    from manege.wrappers.subproc.vec_env import SubprocVecEnv
    from manege.wrappers.turns import TurnsVecEnv

__all__ = [
    "BA3C",
    "BC",
    "DDPG",
    "DMC",
    "GAIL",
    "MPC",
    "PPO",
    "Bar",
    "BirdviewGAN",
    "CameraPolicy",
    "ControlProblem",
    "Curriculum",
    "Demonstrations",
    "FlattenAction",
    "Forecast",
    "Forecaster",
    "InputError",
    "League",
    "MPCPolicy",
    "Policy",
    "RecurrentPPO",
    "RunError",
    "SeatedVecEnv",
    "Stage",
    "SubprocVecEnv",
    "TurnsVecEnv",
    "export_policy",
    "load_policy",
    "make_env",
    "make_vec_env",
    "run_evaluation",
    "run_search",
    "run_training",
]

# Each name is imported at its first use, so that `import manege` does not wait for torch.
_HOMES = {
    "BA3C": "agents.ba3c.algorithm",
    "BC": "agents.bc",
    "DDPG": "agents.ddpg",
    "DMC": "agents.dmc.algorithm",
    "GAIL": "agents.gail.callback",
    "MPC": "agents.mpc.algorithm",
    "PPO": "agents.ppo.algorithm",
    "RecurrentPPO": "agents.recurrent.algorithm",
    "Bar": "agents.curriculum.stages",
    "BirdviewGAN": "agents.tasks.driving.gan",
    "CameraPolicy": "agents.tasks.driving.policy",
    "ControlProblem": "agents.mpc.problem",
    "Curriculum": "agents.curriculum.callback",
    "Demonstrations": "agents.demos.store",
    "FlattenAction": "wrappers.flatten_action",
    "Forecast": "agents.mpc.problem",
    "Forecaster": "agents.mpc.problem",
    "InputError": "training.errors",
    "League": "agents.selfplay.league",
    "MPCPolicy": "agents.mpc.policy",
    "Policy": "training.policy",
    "RunError": "training.errors",
    "SeatedVecEnv": "wrappers.seated",
    "Stage": "agents.curriculum.stages",
    "SubprocVecEnv": "wrappers.subproc.vec_env",
    "TurnsVecEnv": "wrappers.turns",
    "export_policy": "training.export.formats",
    "load_policy": "training.policy",
    "make_env": "training.environments",
    "make_vec_env": "training.vec_envs",
    "run_evaluation": "training.evaluation.evaluate",
    "run_search": "training.search.launch",
    "run_training": "training.launch",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'manege' has no attribute {name!r}")
    return getattr(importlib.import_module(f"manege.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


register_with_gymnasium()
importlib.import_module("manege.envs")  # it notes the time, before any code is read that the cache depends on
