"""Our PPO and SB3's beside the ceiling: the same network's forward and backward passes on ready tensors, and no more.

There are 256 environments that cost next to nothing, 4 epochs, and two threads.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import stable_baselines3 as sb3
import torch as th
from gymnasium import spaces

import manege
from manege.training.common.machine import torch_threads
from manege.wrappers.vec.whole_batch import WholeBatchVecEnv

from .timing import Row, learning, rates

N_ENVS, N_STEPS, BATCH_SIZE, N_EPOCHS, N_INPUTS, EPISODE_STEPS = 256, 64, 4096, 4, 32, 200


class Noise(WholeBatchVecEnv):
    def __init__(self) -> None:
        super().__init__(self, N_ENVS, spaces.Box(-1, 1, (N_INPUTS,)), spaces.Discrete(4), fps=1)
        self.pool = np.random.default_rng(0).uniform(-1, 1, (EPISODE_STEPS, N_ENVS, N_INPUTS)).astype(np.float32)
        self.ages = np.arange(N_ENVS) % EPISODE_STEPS

    def reset(self) -> np.ndarray:
        return self.pool[0].copy()

    def step_wait(self) -> Any:
        self.ages = (self.ages + 1) % EPISODE_STEPS
        observations = self.pool[self.ages[0]].copy()
        return observations, np.float32(self._actions == 0), self.ages == 0, [{} for _ in range(N_ENVS)]


def ceiling(policy: Any, n_rollouts: int) -> Callable[[], int]:
    acting, training = th.rand(N_ENVS, N_INPUTS), th.rand(BATCH_SIZE, N_INPUTS)

    def heads(inputs: th.Tensor) -> list[th.Tensor]:
        for_actor, for_critic = policy.mlp_extractor(inputs)
        return [policy.action_net(for_actor), policy.value_net(for_critic)]

    gradients, parameters = [th.rand_like(output) for output in heads(training)], list(policy.parameters())

    def work() -> int:
        for _ in range(n_rollouts):
            with th.no_grad():
                for _ in range(N_STEPS):
                    heads(acting)
            for _ in range(N_EPOCHS * N_ENVS * N_STEPS // BATCH_SIZE):
                th.autograd.grad(heads(training), parameters, gradients)
        return n_rollouts * N_ENVS * N_STEPS

    return work


def compare() -> Iterator[Row]:
    for width, n_rollouts in ((64, 4), (256, 1)):
        options: dict[str, Any] = {"n_steps": N_STEPS, "batch_size": BATCH_SIZE, "n_epochs": N_EPOCHS, "device": "cpu"}
        models = [
            kind("MlpPolicy", Noise(), policy_kwargs={"net_arch": [width, width]}, seed=0, **options)
            for kind in (manege.PPO, sb3.PPO)
        ]
        works = [learning(model, n_rollouts * N_ENVS * N_STEPS) for model in models]
        with torch_threads(2):
            ours, stock, most = rates(*works, ceiling(models[0].policy, n_rollouts))
        yield Row(f"PPO, {width}x{width}", "the ceiling", "steps/s", ours, most)
        yield Row(f"PPO, {width}x{width}", "SB3's PPO", "steps/s", ours, stock)
