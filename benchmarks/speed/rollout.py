"""Memory of Roach's rollout: 12,288 steps of 15x192x192 birdviews in traffic, with the expert at the wheel.

The peer is SB3's own buffer for the same rollout. It is only allocated, since filling it would take all that memory.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.buffers import DictRolloutBuffer

import manege
from manege.agents.common.packing import PackedRolloutBuffer

from .timing import Row

N_ENVS, N_STEPS = 6, 2048
TASK: dict[str, Any] = {"birdview_channels": 15, "birdview_size": 192, "signals": True, "vehicles": 120, "walkers": 250}


def compare() -> Iterator[Row]:
    venv = manege.make_vec_env("carla", N_ENVS, seed=0, **TASK)
    shape: Any = {"observation_space": venv.observation_space, "action_space": venv.action_space, "n_envs": N_ENVS}
    ours, peer = PackedRolloutBuffer(N_STEPS, **shape), DictRolloutBuffer(N_STEPS, **shape)
    observations: Any = venv.reset()
    act, zeros = venv.get_attr("expert_action")[0], np.zeros(N_ENVS)
    for _ in range(N_STEPS):
        actions = act()
        ours.add(observations, actions, zeros, zeros, th.zeros(N_ENVS), th.zeros(N_ENVS))
        observations = venv.step(actions)[0]
    packed, plain = ([buffer.observations["birdview"].nbytes / 1e6] for buffer in (ours, peer))
    yield Row("the birdviews of Roach's rollout", "SB3's buffer", "MB", packed, plain, more_is_better=False)
