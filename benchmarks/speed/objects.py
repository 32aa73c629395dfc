"""`ppo --preset objects` in local traffic, beside SB3's own PPO and SubprocVecEnv.

Both have the same task, network, reward scaling, size of rollout, minibatches, epochs and two threads. The peer fills
its rollout from eight processes, since one for each of the preset's environments would need tens of gigabytes.
"""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

import stable_baselines3 as sb3
import torch as th
from stable_baselines3.common.vec_env import SubprocVecEnv, VecMonitor

import manege
from manege.training.build.models import build_model
from manege.training.build.preprocessing import preprocess
from manege.training.common.machine import torch_threads
from manege.training.config.resolve import resolve

from .timing import Row, learning, rates

PEER_ENVS, OUR_ROLLOUTS, REPEATS = 8, 8, 3
SHARED_KEYS = ("learning_rate", "batch_size", "n_epochs", "gamma", "gae_lambda", "ent_coef", "vf_coef", "max_grad_norm")


def compare() -> Iterator[Row]:
    plan = resolve("ppo", "carla", "objects", changes={"env.traffic": "local"})
    with (
        closing(manege.make_vec_env("carla", plan.run.n_envs, **plan.env)) as batch,
        closing(SubprocVecEnv([partial(manege.make_env, "carla", **plan.env)] * PEER_ENVS)) as processes,
        torch_threads(2),
    ):
        ours = build_model(plan, preprocess(batch, plan), th.device("cpu"), seed=0)
        rollout = plan.algo.n_steps * plan.run.n_envs
        peer = sb3.PPO(
            "MultiInputPolicy",
            preprocess(VecMonitor(processes), plan),
            n_steps=rollout // PEER_ENVS,
            policy_kwargs=ours.policy_kwargs,
            device="cpu",
            seed=0,
            **{key: getattr(ours, key) for key in SHARED_KEYS},
        )
        peer.policy.load_state_dict(ours.policy.state_dict())  # how the car drives decides how often episodes restart
        fast, stock = rates(learning(ours, OUR_ROLLOUTS * rollout), learning(peer, rollout), repeats=REPEATS)
    yield Row("`ppo --preset objects`, in local traffic", "SB3's PPO and SubprocVecEnv", "steps/s", fast, stock)
