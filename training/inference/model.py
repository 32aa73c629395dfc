"""Build an SB3 model that only has to act."""

import warnings
from typing import Any

import torch as th
from stable_baselines3.common.vec_env import VecEnv

from ..build.model_state import load_policy_state
from ..build.models import build_model
from ..common.seeds import preserved_rng_state
from ..config.plan import Plan


def build_inference_model(plan: Plan, venv: VecEnv, device: th.device) -> Any:
    with preserved_rng_state(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # SB3's advice on training, such as on batch sizes for one environment
        # Acting needs no replay buffer, and a large one might not fit in memory.
        return build_model(plan, venv, device, seed=None, buffer_size=2)


def restore_weights(model: Any, state: dict[str, Any], step: int) -> None:
    load_policy_state(model, state)
    if model.use_sde:  # a new model's gSDE noise is on the CPU, and does not have the learned scale
        with preserved_rng_state(seed=0):
            getattr(model, "actor", model.policy).reset_noise()
    model.num_timesteps = step
