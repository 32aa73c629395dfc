"""The callback that moves a model through stages, and counts its falls or crashes."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from ...common import ranks
from ...common.success import reported_success
from .indicators import NAMES, Indicators
from .inheritance import RewardInputs, empty_buffer, reinitialise_networks
from .stages import Bar, Measures, Stage

log = logging.getLogger(__name__)


def _terminated_without_success(last_info: dict[str, Any]) -> bool:
    return not (last_info.get("TimeLimit.truncated") or reported_success(last_info))


class Curriculum(BaseCallback):
    """A callback that trains in stages, by setting each environment's `stage`: `model.learn(n, Curriculum(...))`.

    Stages change only forwards and between rollouts, and the last one takes the rest of the run. Damage is the number
    of training episodes that terminated without success, such as falls or crashes.

    :param test: evaluates the deterministic policy in the stage with the given index, and returns its measures.
    :param test_every: training episodes between two tests.
    :param switch: maps the `indicators` of all tests so far to a stage. It is called at the start and after each test.
    :param target: counts as reached when the mean of the last tests in the last stage meets it.
    :param stop: end the run when the target is reached.
    :param is_damage: whether an episode counts as damage, given its last info.
    """

    model: Any

    def __init__(
        self,
        model: Any,
        stages: Sequence[Stage],
        *,
        test: Callable[[int], Measures] | None = None,
        test_every: int = 30,
        indicators: Indicators | None = None,
        switch: Callable[[np.ndarray], int] | None = None,
        target: Bar | None = None,
        stop: bool = False,
        is_damage: Callable[[dict[str, Any]], bool] = _terminated_without_success,
    ) -> None:
        super().__init__()
        if test is None and (switch or target or any(stage.until for stage in stages)):
            raise ValueError("This curriculum goes by test results. Pass test=, a function that plays a test.")
        if switch and indicators is None:
            raise ValueError("A switch reads the indicators. Pass indicators=Indicators(model, measure, limit).")
        self.model, self.stages, self.test, self.test_every = model, stages, test, test_every
        self.indicators, self.switch, self.target, self.stop = indicators, switch, target, stop
        self.is_damage, self.buffer = is_damage, getattr(model, "replay_buffer", None)
        reassesses = any(stage.reassess for stage in stages)
        if reassesses and self.buffer is None:
            raise ValueError(f"{type(model).__name__} has no replay buffer to reassess. Leave reassess out.")
        self.inputs = RewardInputs(self.buffer) if reassesses else None

        self.stage = self.damage = self.untested_episodes = 0
        self.starts = {0: 0}  # the step at which each stage began
        self.damage_to_target: int | None = None
        self.results: list[Measures] = []  # the results of this stage's last tests
        self.history = np.zeros((0, 1 + len(NAMES)))  # the stage and the indicators of each test
        self.stragglers = np.zeros(model.n_envs, bool)  # the environments whose episode began in an earlier stage
        self._had_stragglers, self._counts_before = False, np.zeros(2, int)
        self._advance(use_switch=True)
        self.stragglers[:] = False

    def _on_step(self) -> bool:
        infos = self.locals["infos"]
        if self.inputs is not None:
            self.inputs.add(infos)
        for env in np.flatnonzero(self.locals["dones"]).tolist():
            self.damage += self.is_damage(infos[env])
            self.untested_episodes += 1
            self.stragglers[env] = False
        return not self.ends_run

    @property
    def ends_run(self) -> bool:
        """Whether training should stop. It becomes true at the start of a rollout."""
        return self.stop and self.damage_to_target is not None

    def _on_rollout_start(self) -> None:
        is_test_due = self.test is not None and self.untested_episodes >= self.test_every
        if is_test_due:
            self._run_test()
        self._advance(use_switch=is_test_due)
        self._record()
        self._had_stragglers = bool(self.stragglers.any())
        self._counts_before = np.array([self.damage, self.untested_episodes])

    def _on_rollout_end(self) -> None:
        added = ranks.all_reduce([self.damage, self.untested_episodes] - self._counts_before)
        self.damage, self.untested_episodes = (self._counts_before + added.astype(int)).tolist()
        if self.inputs is not None:
            rows, reassess = self.inputs.take_new_rows(), self.stages[self.stage].reassess
            if reassess and self._had_stragglers:
                self.inputs.reassess(reassess, rows)

    def _on_training_end(self) -> None:
        self._record()
        if self.stage < len(self.stages) - 1:
            log.warning(f"The run ended in stage {self.stage}, before its last. Give it more steps, or ease that rule.")

    def _run_test(self) -> None:
        assert self.test is not None
        result, self.untested_episodes = dict(self.test(self.stage)), 0
        bars = [bar for bar in (self.stages[self.stage].until, self.target) if bar is not None]
        self.results = [*self.results, result][-max((bar.tests for bar in bars), default=1) :]
        for name, value in result.items():
            self.logger.record(f"test/{name}", value)
        if self.indicators is not None:
            self.history = np.vstack([self.history, [self.stage, *self.indicators.after(result)]])
            for name, value in zip(NAMES, self.history[-1, 1:].tolist()):
                self.logger.record(f"curriculum/{name}", value)
        is_pending = self.stage == len(self.stages) - 1 and self.damage_to_target is None
        if is_pending and self.target is not None and self.target.is_met_on_average(self.results):
            self.damage_to_target = self.damage
            log.info(f"Step {self.model.num_timesteps:,}: the target is reached, with a damage of {self.damage:,}.")

    def _advance(self, use_switch: bool) -> None:
        stage, last, steps = self.stage, len(self.stages) - 1, self.model.num_timesteps
        if stage < last and self.stages[stage].is_over(steps - self.starts[stage], self.results):
            stage += 1
        if stage < last and use_switch and self.switch is not None:
            stage = min(max(stage, self.switch(self.history[:, 1:])), last)
        while stage < last and self.stages[stage].is_over(0, []):
            stage += 1
        if stage > self.stage:
            self.starts = {earlier: start for earlier, start in self.starts.items() if start < steps} | {stage: steps}
            self.stage, self.results, self.stragglers[:] = stage, [], True
            self.model.env.set_attr("stage", stage)
            if steps:
                log.info(f"Step {steps:,}: on to stage {stage}, with a damage of {self.damage:,} so far.")
                self._carry_over(self.stages[stage])

    def _carry_over(self, stage: Stage) -> None:
        if not stage.networks:
            reinitialise_networks(self.model)
            if self.indicators is not None:
                self.indicators.rebase()
        if self.buffer is not None and not stage.buffer:
            empty_buffer(self.buffer)
        if self.inputs is not None and stage.reassess is not None:
            self.inputs.reassess(stage.reassess, np.arange(self.inputs.buffer.size()))

    def _record(self) -> None:
        self.logger.record("curriculum/stage", self.stage)
        self.logger.record("curriculum/damage", self.damage)
        for stage, start in self.starts.items():  # a short stage may begin and end between two rows of a log
            self.logger.record(f"curriculum/start_of_stage_{stage}", start)
        if self.target is not None:
            self.logger.record("curriculum/reached", int(self.damage_to_target is not None))
        if self.damage_to_target is not None:
            self.logger.record("curriculum/damage_to_target", self.damage_to_target)

    def state_dict(self) -> dict[str, Any]:
        numbers = ("stage", "starts", "damage", "untested_episodes", "damage_to_target")
        own = {name: getattr(self, name) for name in numbers}
        own |= {"results": list(self.results), "history": self.history.copy(), "stragglers": self.stragglers.copy()}
        return {"own": own} | {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state["own"])
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        if len(self.stages) > 1:
            self.model.env.set_attr("stage", self.stage)

    def _parts(self) -> dict[str, Any]:
        return {name: part for name in ("inputs", "indicators") if (part := getattr(self, name)) is not None}
