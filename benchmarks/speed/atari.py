"""Training on Breakout on two cores: the `ba3c` recipe, and SB3's A2C with its Atari wrappers and the same network.

The peer has rl-zoo3's 16 environments, both in its own process and in SubprocVecEnv.
"""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import stable_baselines3 as sb3
import torch as th
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

import manege
from manege.training.build.models import build_model
from manege.training.common.machine import torch_threads
from manege.training.config.resolve import resolve

from .timing import Row, learning, pair

PEER_ENVS, N_STEPS = 16, 2560


def compare() -> Iterator[Row]:
    settings = resolve("ba3c", "atari")
    ours = build_model(settings, manege.make_vec_env("atari", settings.run.n_envs, **settings.env), th.device("cpu"), 0)
    network = {key: value for key, value in ours.policy_kwargs.items() if key.startswith("features")}
    kinds: list[Any] = [DummyVecEnv, SubprocVecEnv]
    for kind in kinds:
        venv = make_atari_env("ale_py:BreakoutNoFrameskip-v4", PEER_ENVS, seed=0, vec_env_cls=kind)
        with closing(venv), torch_threads(2):
            peer = sb3.A2C("CnnPolicy", VecFrameStack(venv, 4), policy_kwargs=dict(network), device="cpu")
            both = pair(learning(ours, N_STEPS), learning(peer, N_STEPS))
        yield Row("`ba3c` on Breakout", f"SB3's A2C and {kind.__name__}", "steps/s", *both)
