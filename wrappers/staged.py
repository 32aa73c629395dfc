"""Environments that change between stages. Set the attribute `stage`, and each moves there when its episode ends.

A stage is built anew by a function, so this works for any environment, in worker processes too.
"""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ..envs.common.batch import BatchSimulator, Outcome


class StagedEnv(gym.Wrapper):
    """Keep it outermost: that is where a VecEnv sets attributes."""

    def __init__(self, builders: Sequence[Callable[[], gym.Env]]) -> None:
        super().__init__(builders[0]())
        self.builders, self.stage, self._built = builders, 0, 0

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        if self.stage != self._built:
            seed = int(self.np_random.integers(2**31)) if seed is None else seed
            self._build(self.stage)
        return self.env.reset(seed=seed, options=options)

    def _build(self, stage: int) -> None:
        self.env.close()
        self.env, self._built = self.builders[stage](), stage

    def state_dict(self) -> dict[str, Any]:
        return {"stage": self.stage, "built": self._built}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.stage = state["stage"]
        if state["built"] != self._built:
            self._build(state["built"])
            self.env.reset(seed=0)  # Gymnasium refuses a step before a reset


class StagedSimulator(BatchSimulator):
    """A batch shares its settings, so the old stage's simulator runs beside the new one until its last episode ends."""

    def __init__(self, builders: Sequence[Callable[[], BatchSimulator]]) -> None:
        first = builders[0]()
        self.n_envs, self.steps_per_second = first.n_envs, first.steps_per_second
        self.slow_motion = first.slow_motion
        self.observation_space, self.action_space = first.observation_space, first.action_space
        if hasattr(first, "side_key"):  # a game in turns is known by having one
            self.side_key = first.side_key
        self.builders, self.stage, self.simulators = builders, 0, {0: first}
        self._stages = np.zeros(self.n_envs, np.int64)  # of each environment's episode
        self._seeds = np.random.default_rng().integers(2**62, size=self.n_envs)  # each one's last
        self._outcome = Outcome.empty(self.n_envs)

    def reset(self, index: int, seed: int | None = None, options: dict | None = None) -> dict | None:
        last_stage = int(self._stages[index])
        if seed is not None:
            self._seeds[index] = seed
        elif last_stage != self.stage:
            seed = int(np.random.default_rng([self._seeds[index], self.stage]).integers(2**62))
        self._stages[index] = self.stage
        self._keep(self._stages)
        info = self.simulators[self.stage].reset(index, seed, options)
        if last_stage != self.stage and last_stage in self.simulators:  # still stepped, so its episode must not be over
            self.simulators[last_stage].reset(index)
        return info

    def _keep(self, stages: np.ndarray) -> None:
        """Closing comes first, since a server holds only one simulator."""
        wanted = set(stages.tolist())
        for stage in self.simulators.keys() - wanted:
            self.simulators.pop(stage).close()
        for stage in wanted - self.simulators.keys():
            self.simulators[stage] = self.builders[stage]()
            for index in range(self.n_envs) if self.n_envs > 1 else ():  # all of a batch are stepped
                self.simulators[stage].reset(index, index)

    def step(self, actions: np.ndarray, outcome: Outcome) -> None:
        for stage, simulator in self.simulators.items():
            mine = self._stages == stage
            simulator.step(_filled_in(actions, ~mine, simulator), self._outcome)
            for ours, theirs in zip(outcome, self._outcome):
                ours[mine] = theirs[mine]
            for index in np.flatnonzero((self._outcome.terminated | self._outcome.truncated) & ~mine).tolist():
                simulator.reset(index)

    def observe(self, indices: np.ndarray, out: dict[str, np.ndarray]) -> None:
        for stage, simulator in self.simulators.items():
            if len(mine := indices[self._stages[indices] == stage]):
                simulator.observe(mine, out)

    def final_info(self, index: int) -> dict[str, Any]:
        return self.simulators[self._stages[index]].final_info(index)

    def expert_action(self) -> np.ndarray:
        return self._own_rows({stage: simulator.expert_action() for stage, simulator in self.simulators.items()})

    def labels(self) -> np.ndarray | None:
        labels = {stage: rows for stage, each in self.simulators.items() if (rows := each.labels()) is not None}
        return self._own_rows(labels) if labels else None

    def _own_rows(self, by_stage: dict[int, np.ndarray]) -> np.ndarray:
        return np.stack([by_stage[stage][index] for index, stage in enumerate(self._stages.tolist())])

    def render(self, index: int) -> np.ndarray:
        return self.simulators[self._stages[index]].render(index)

    def state_dict(self) -> dict[str, Any] | None:
        states = {stage: simulator.state_dict() for stage, simulator in sorted(self.simulators.items())}
        if any(state is None for state in states.values()):
            return None
        return {"stage": self.stage, "stages": self._stages.copy(), "seeds": self._seeds.copy(), "simulators": states}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.stage, self._stages[:], self._seeds[:] = state["stage"], state["stages"], state["seeds"]
        self._keep(self._stages)
        for stage, simulator in self.simulators.items():
            simulator.load_state_dict(state["simulators"][stage])

    def close(self) -> None:
        self._keep(np.zeros(0, np.int64))


def _filled_in(actions: np.ndarray, are_spare: np.ndarray, simulator: BatchSimulator) -> np.ndarray:
    """The expert plays the rows whose environments are in another stage: their actions may be illegal in this one."""
    if not are_spare.any():
        return actions
    filled = actions.copy()
    filled[are_spare] = simulator.expert_action().reshape(actions.shape)[are_spare]
    return filled
