"""A riding school for policies: a training toolkit on Stable-Baselines3."""

import importlib
from typing import TYPE_CHECKING, Any

from manege.training.registry import register_with_gymnasium

if TYPE_CHECKING:
    from manege.agents.algorithms.ba3c.algorithm import BA3C
    from manege.agents.algorithms.bc.algorithm import BC
    from manege.agents.algorithms.combination_q.algorithm import CombinationQ
    from manege.agents.algorithms.ddpg.algorithm import DDPG
    from manege.agents.algorithms.dmc.algorithm import DMC
    from manege.agents.algorithms.mpc.algorithm import MPC
    from manege.agents.algorithms.mpc.policy import MPCPolicy
    from manege.agents.algorithms.mpc.problem import ControlProblem, Forecast, Forecaster
    from manege.agents.algorithms.ppo.algorithm import PPO
    from manege.agents.algorithms.recurrent.algorithm import RecurrentPPO
    from manege.agents.demos.store import Demonstrations
    from manege.agents.methods.curriculum.callback import Curriculum
    from manege.agents.methods.curriculum.stages import Bar, Stage
    from manege.agents.methods.gail.callback import GAIL
    from manege.agents.methods.selfplay.league import League
    from manege.agents.spec import AlgorithmSpec, Method, RunContext
    from manege.agents.tasks.driving.gan import BirdviewGAN
    from manege.agents.tasks.driving.policy import CameraPolicy
    from manege.envs.driving.custom.state import DrivingState
    from manege.envs.driving.observation.object_fields import split_objects
    from manege.envs.spec import Incident, MapLayer, Mark, TaskSpec
    from manege.training.build.envs import make_env
    from manege.training.build.gym_vectors import from_vector_env, make_vector_env
    from manege.training.build.vec_envs import make_vec_env
    from manege.training.common.errors import InputError, RunError
    from manege.training.evaluation.differences import compare_results
    from manege.training.evaluation.evaluate import run_evaluation
    from manege.training.evaluation.learning_curves import plot_curves
    from manege.training.evaluation.table_files import write_table
    from manege.training.inference.export.formats import export_policy
    from manege.training.inference.loading import load_policy
    from manege.training.inference.policy import Policy
    from manege.training.loop.launch import run_training
    from manege.training.search.launch import run_search
    from manege.wrappers.flatten_action import FlattenAction
    from manege.wrappers.two_player.seated import SeatedVecEnv
    from manege.wrappers.two_player.turns import TurnsVecEnv
    from manege.wrappers.vec.subproc.vec_env import SubprocVecEnv

__all__ = [
    "BA3C",
    "BC",
    "DDPG",
    "DMC",
    "GAIL",
    "MPC",
    "PPO",
    "AlgorithmSpec",
    "Bar",
    "BirdviewGAN",
    "CameraPolicy",
    "CombinationQ",
    "ControlProblem",
    "Curriculum",
    "Demonstrations",
    "DrivingState",
    "FlattenAction",
    "Forecast",
    "Forecaster",
    "Incident",
    "InputError",
    "League",
    "MPCPolicy",
    "MapLayer",
    "Mark",
    "Method",
    "Policy",
    "RecurrentPPO",
    "RunContext",
    "RunError",
    "SeatedVecEnv",
    "Stage",
    "SubprocVecEnv",
    "TaskSpec",
    "TurnsVecEnv",
    "compare_results",
    "export_policy",
    "from_vector_env",
    "load_policy",
    "make_env",
    "make_vec_env",
    "make_vector_env",
    "plot_curves",
    "run_evaluation",
    "run_search",
    "run_training",
    "split_objects",
    "write_table",
]

# Each name is imported at its first use, so that `import manege` does not wait for torch.
_HOMES = {
    "BA3C": "agents.algorithms.ba3c.algorithm",
    "BC": "agents.algorithms.bc.algorithm",
    "CombinationQ": "agents.algorithms.combination_q.algorithm",
    "DDPG": "agents.algorithms.ddpg.algorithm",
    "DMC": "agents.algorithms.dmc.algorithm",
    "GAIL": "agents.methods.gail.callback",
    "MPC": "agents.algorithms.mpc.algorithm",
    "PPO": "agents.algorithms.ppo.algorithm",
    "RecurrentPPO": "agents.algorithms.recurrent.algorithm",
    "AlgorithmSpec": "agents.spec",
    "Method": "agents.spec",
    "RunContext": "agents.spec",
    "TaskSpec": "envs.spec",
    "Incident": "envs.spec",
    "MapLayer": "envs.spec",
    "Mark": "envs.spec",
    "Bar": "agents.methods.curriculum.stages",
    "BirdviewGAN": "agents.tasks.driving.gan",
    "CameraPolicy": "agents.tasks.driving.policy",
    "ControlProblem": "agents.algorithms.mpc.problem",
    "Curriculum": "agents.methods.curriculum.callback",
    "Demonstrations": "agents.demos.store",
    "DrivingState": "envs.driving.custom.state",
    "FlattenAction": "wrappers.flatten_action",
    "Forecast": "agents.algorithms.mpc.problem",
    "Forecaster": "agents.algorithms.mpc.problem",
    "InputError": "training.common.errors",
    "League": "agents.methods.selfplay.league",
    "MPCPolicy": "agents.algorithms.mpc.policy",
    "Policy": "training.inference.policy",
    "RunError": "training.common.errors",
    "SeatedVecEnv": "wrappers.two_player.seated",
    "Stage": "agents.methods.curriculum.stages",
    "SubprocVecEnv": "wrappers.vec.subproc.vec_env",
    "TurnsVecEnv": "wrappers.two_player.turns",
    "compare_results": "training.evaluation.differences",
    "export_policy": "training.inference.export.formats",
    "from_vector_env": "training.build.gym_vectors",
    "load_policy": "training.inference.loading",
    "make_env": "training.build.envs",
    "make_vec_env": "training.build.vec_envs",
    "plot_curves": "training.evaluation.learning_curves",
    "make_vector_env": "training.build.gym_vectors",
    "run_evaluation": "training.evaluation.evaluate",
    "run_search": "training.search.launch",
    "run_training": "training.loop.launch",
    "split_objects": "envs.driving.observation.object_fields",
    "write_table": "training.evaluation.table_files",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'manege' has no attribute {name!r}")
    return getattr(importlib.import_module(f"manege.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


register_with_gymnasium()
importlib.import_module("manege.envs")  # it notes the time, before any code is read that the cache depends on
