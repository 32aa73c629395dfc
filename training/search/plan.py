"""A search file: the run to vary, the keys to vary, and what counts as better."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from ...agents.common.settings import Bounds, Section
from ...envs.common.words import word
from ..common.errors import InputError, user_path
from ..config.checking import check, usual_spelling
from ..config.resolve import resolve
from ..config.run import Settings
from ..config.text import read_yaml
from ..registry import builtin_methods

MAX_PARAMETERS = 1000
_OF_THE_MACHINE = ("run.device", "run.threads", "run.worker", "run.wandb", "env.server", "eval_env.server")
_OTHER_NAMES = {"algo": "algorithm", "env": "environment", "minimize": "minimise", "maximize": "maximise"}


class Parameter(Section):
    """A range, which is of whole numbers if its ends and its step are written so; or a list of choices."""

    low: int | float | None = None
    high: int | float | None = None
    step: int | float | None = None
    log: bool = False
    choices: list[Any] | None = Field(None, min_length=2)

    @model_validator(mode="after")
    def _check(self) -> "Parameter":
        if self.choices is not None:
            if (self.low, self.high, self.step, self.log) != (None, None, None, False):
                raise ValueError("it has both choices and a range; keep one")
        elif self.low is None or self.high is None or self.low >= self.high:
            raise ValueError("it needs choices, or a low below a high, as in {low: 0.1, high: 0.5}")
        elif self.log and (self.low <= 0 or self.step is not None):
            raise ValueError("a log range needs a low above 0, and no step")
        elif self.step is not None and not 0 < self.step <= self.high - self.low:
            raise ValueError("its step should be above 0, and fit between low and high")
        return self

    @property
    def is_whole(self) -> bool:
        """With a step of 1e3, as with one of 1000."""
        if self.step is not None:
            return all(float(number or 0).is_integer() for number in (self.low, self.step))
        return isinstance(self.low, int) and isinstance(self.high, int)

    def at(self, share: float) -> Any:
        """The number this far along the range, or the index of the choice."""
        if self.choices is not None:
            return min(int(share * len(self.choices)), len(self.choices) - 1)
        assert self.low is not None and self.high is not None
        value = self.low * (self.high / self.low) ** share if self.log else self.low + share * (self.high - self.low)
        if step := self.step or (1 if self.is_whole else None):
            value = self.low + step * min(
                round((value - self.low) / step), math.floor((self.high - self.low) / step + 1e-9)
            )
        return round(value) if self.is_whole else min(max(value, self.low), self.high)

    def value(self, drawn: Any) -> Any:
        return drawn if self.choices is None else self.choices[drawn]


def _parameter(value: Any) -> Any:
    return {"choices": value} if isinstance(value, list) else _lower_keys(value)


def _lower_keys(value: Any) -> Any:
    return {word(key): item for key, item in value.items()} if isinstance(value, dict) else value


class Target(Bounds):
    measure: str


class SearchPlan(Section):
    algorithm: str
    environment: str
    preset: str | None = None
    set: dict[str, Any] = Field({}, description="Keys that every trial gets, as after --set.")
    parameters: dict[str, Annotated[Parameter, BeforeValidator(_parameter)]] = Field(
        min_length=1, max_length=MAX_PARAMETERS, description="The keys to vary."
    )
    minimise: str | None = Field(None, description="A measure in metrics.jsonl; its last value counts.")
    maximise: str | None = Field(None, description="In place of minimise.")
    target: Annotated[Target | None, BeforeValidator(_lower_keys)] = Field(
        None, description="A trial whose last value of this measure lies outside these bounds has missed."
    )
    sampler: Annotated[Literal["tpe", "cmaes", "random"], BeforeValidator(lambda v: word(str(v)).replace("-", ""))] = (
        "tpe"
    )
    population: int | None = Field(None, ge=4, le=10_000, description="Of CMA-ES; by default it suits the parameters.")
    pruner: Annotated[Literal["none", "median", "bound"], BeforeValidator(lambda v: word(v or "none"))] = "none"
    trials: int = Field(30, gt=0, le=10**6, description="In all, over every machine and every start.")
    parallel: int = Field(1, gt=0, le=1024, description="Trials at a time on this machine.")
    seed: int = Field(0, ge=0, lt=2**31, description="Trial k trains with this seed plus k, unless run.seed is set.")
    storage: str | None = Field(None, description="A database URL, to share the search between machines.")
    name: str | None = Field(None, min_length=1, max_length=200, description="In that database; by default the file's.")

    @model_validator(mode="after")
    def _check(self) -> "SearchPlan":
        if bool(self.minimise) == bool(self.maximise):
            raise ValueError(
                "A search needs one objective. Give either minimise or maximise, as in maximise: eval/return."
            )
        return self

    @property
    def measure(self) -> str:
        return (self.minimise or self.maximise or "").strip()

    def identity(self) -> dict[str, Any]:
        """What must stay the same for trials to be compared."""
        keys = self.model_dump(mode="json", exclude={"trials", "parallel", "storage", "name", "pruner", "set"})
        return keys | {key: value for key, value in self.set.items() if not key.lower().startswith(_OF_THE_MACHINE)}

    def changes(self, drawn: Mapping[str, Any]) -> dict[str, Any]:
        return self.set | {key: parameter.value(drawn[key]) for key, parameter in self.parameters.items()}

    def settings(self, drawn: Mapping[str, Any], number: int) -> Settings:
        changes = {"run.seed": self.seed + number, "run.wandb": "off", "run.threads": 1, "run.video_every": 0}
        kept = {key: value for key, value in changes.items() if key not in self.changes(drawn)}
        return resolve(self.algorithm, self.environment, self.preset, changes=kept | self.changes(drawn)).settings

    def example(self) -> Settings:
        """The settings of some trial that could start."""
        refusals = []
        # A mistyped key fails at all of these, and a corner that is ruled out does not. None is whole by luck.
        for share in (math.pi / 6, math.pi / 12, math.pi / 4):
            try:
                return self.settings({key: parameter.at(share) for key, parameter in self.parameters.items()}, 0)
            except InputError as error:
                refusals.append(error)
        raise refusals[0]


def read_plan(path: str | Path, changes: Mapping[str, Any]) -> SearchPlan:
    """`changes` are to the keys of every trial."""
    known = [*SearchPlan.model_fields, *_OTHER_NAMES]
    spelled = ((usual_spelling(key, known), value) for key, value in read_yaml(user_path(path)).items())
    plan = check(SearchPlan, {_OTHER_NAMES.get(key, key): value for key, value in spelled}, "search")
    plan = plan.model_copy(update={"set": plan.set | dict(changes), "name": plan.name or Path(path).stem})
    for method in builtin_methods():
        if plan.target is None and (
            reached := method.search_targets.get(plan.measure)
        ):  # a miss never logs the measure
            plan = plan.model_copy(update={"target": Target(measure=reached, at_least=1)})
    try:
        plan.example()
    except InputError as error:
        raise InputError(f"No trial of {path} could start. {error}") from None
    return plan
