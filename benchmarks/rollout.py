"""Memory of Roach's rollout: 12,288 steps of 15x192x192 birdviews in traffic, with the expert at the wheel.

The peer is SB3's own buffer for the same rollout. It is only allocated, since filling it would take all that memory.
"""

import resource
import sys
import time
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.buffers import DictRolloutBuffer

import manege
from manege.agents.batches import rollout_pairs, shuffled_rows
from manege.agents.packing import PackedRolloutBuffer

N_ENVS, N_STEPS, BATCH_SIZE = 6, 2048, 256
TASK: dict[str, Any] = {"birdview_channels": 15, "birdview_size": 192, "signals": True, "vehicles": 120, "walkers": 250}


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> None:
    venv = manege.make_vec_env("carla", N_ENVS, seed=0, **TASK)
    shape: Any = {"observation_space": venv.observation_space, "action_space": venv.action_space, "n_envs": N_ENVS}
    ours, peer = PackedRolloutBuffer(N_STEPS, **shape), DictRolloutBuffer(N_STEPS, **shape)
    observations: Any = venv.reset()
    act, zeros = venv.get_attr("expert_action")[0], np.zeros(N_ENVS)
    for _ in range(N_STEPS):
        actions = act()
        ours.add(observations, actions, zeros, zeros, th.zeros(N_ENVS), th.zeros(N_ENVS))
        observations = venv.step(actions)[0]
    began = time.perf_counter()
    for rows in shuffled_rows(N_ENVS * N_STEPS, BATCH_SIZE):
        rollout_pairs(ours, rows, th.device("cpu"))
    epoch_s = time.perf_counter() - began
    ours_mb, peer_mb = (buffer.observations["birdview"].nbytes / 1e6 for buffer in (ours, peer))
    print(f"SB3's buffer (peer) {peer_mb:7,.0f} MB")
    print(f"packed              {ours_mb:7,.0f} MB, {ours_mb / peer_mb:.3f} x the peer")
    print(f"The whole process peaked at {peak_mb():,.0f} MB. Unpacking an epoch took {epoch_s:.1f} s.")


if __name__ == "__main__":
    main()
