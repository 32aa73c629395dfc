"""The driving recipes beside SB3's own PPO and SubprocVecEnv, on the same task with the same network and batches.

SB3 has no discriminator and no cloning, so it does the work of `ppo`; the main job does those on top. Its rollout has
the same size, from eight processes: one for each of the recipe's 64 environments would need some 25 GB.
"""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from types import SimpleNamespace
from typing import Any

import stable_baselines3 as sb3
import torch as th
from stable_baselines3.common.vec_env import SubprocVecEnv

import manege
from manege.training.build.models import build_model
from manege.training.common.machine import torch_threads
from manege.training.config.resolve import resolve

from .timing import Row, learning, rates

PEER_ENVS, N_STEPS = 8, 4096


def recipe(name: str, demonstrations: manege.Demonstrations | None) -> tuple[Any, list[Any]]:
    plan = resolve(name, "carla")
    model = build_model(plan, manege.make_vec_env("carla", plan.run.n_envs), th.device("cpu"), seed=0)
    return model, [
        method.make_callback(SimpleNamespace(model=model, demonstrations=demonstrations)) for method in plan.methods
    ]


def compare() -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(SubprocVecEnv([partial(manege.make_env, "carla")] * PEER_ENVS)) as venv,
        torch_threads(2),
    ):
        manege.run_evaluation("expert", "carla", episodes=8, record=f"{folder}/demos")
        (main, teachers), (plain, _) = recipe("ppo_gail", manege.Demonstrations(f"{folder}/demos")), recipe("ppo", None)
        network = {key: value for key, value in main.policy_kwargs.items() if key != "unimodal"}
        sizes = {"n_steps": main.n_steps * main.n_envs // PEER_ENVS, "batch_size": main.batch_size}
        peer = sb3.PPO("MultiInputPolicy", venv, policy_kwargs=network, n_epochs=main.n_epochs, device="cpu", **sizes)
        *ours, theirs = rates(learning(main, N_STEPS, teachers), learning(plain, N_STEPS), learning(peer, N_STEPS))
    for name, each in zip(("the main job, `ppo_gail`", "`ppo` on `carla`"), ours):
        yield Row(name, "SB3's PPO and SubprocVecEnv", "steps/s", each, theirs)
