"""Read a search file: the base run, the parameters to vary and the objective."""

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
from ..loop.adopted_keys import with_adopted_keys
from ..registry import builtin_methods
from ..tracking.locate import locate

MAX_PARAMETERS = 1000
_MACHINE_KEYS = ("run.device", "run.threads", "run.worker", "run.wandb", "env.server", "eval_env.server")
_ALIASES = {"algo": "algorithm", "env": "environment", "minimize": "minimise", "maximize": "maximise"}

Sampler = Annotated[Literal["tpe", "cmaes", "random"], BeforeValidator(lambda name: word(str(name)).replace("-", ""))]
Pruner = Annotated[Literal["none", "median", "bound"], BeforeValidator(lambda name: word(name or "none"))]


class Parameter(Section):
    """A range of numbers, or a list of choices."""

    low: int | float | None = Field(
        None, description="The range's lower end. Integers for low and high, or for low and step, give integer values."
    )
    high: int | float | None = Field(None, description="The upper end of the range.")
    step: int | float | None = Field(None, description="The spacing of the range's values; by default continuous.")
    log: bool = Field(False, description="Sample the range on a logarithmic scale.")
    choices: list[Any] | None = Field(None, min_length=2, description="The values to choose from, in place of a range.")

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
        """Whether the range gives integers. A step of 1e3 counts as one of 1000."""
        if self.step is not None:
            return all(float(number or 0).is_integer() for number in (self.low, self.step))
        return isinstance(self.low, int) and isinstance(self.high, int)

    def at(self, fraction: float) -> Any:
        """Return the number at this fraction (0 to 1) of the range, or the index of the choice there."""
        if self.choices is not None:
            return min(int(fraction * len(self.choices)), len(self.choices) - 1)
        assert self.low is not None and self.high is not None
        span = self.high - self.low
        value = self.low * (self.high / self.low) ** fraction if self.log else self.low + fraction * span
        if step := self.step or (1 if self.is_whole else None):
            value = self.low + step * min(round((value - self.low) / step), math.floor(span / step + 1e-9))
        return round(value) if self.is_whole else min(max(value, self.low), self.high)

    def value(self, drawn: Any) -> Any:
        return drawn if self.choices is None else self.choices[drawn]


def _parameter(value: Any) -> Any:
    return {"choices": value} if isinstance(value, list) else _lower_keys(value)


def _lower_keys(value: Any) -> Any:
    return {word(key): item for key, item in value.items()} if isinstance(value, dict) else value


class Target(Bounds):
    measure: str = Field(description="The name of a measure in metrics.jsonl.")


class SearchPlan(Section):
    algorithm: str = Field(description="The algorithm of every trial, as after --algo.")
    environment: str = Field(description="The task of every trial, as after --env.")
    preset: str | None = Field(None, description="The preset of every trial, as after --preset.")
    set: dict[str, Any] = Field({}, description="Settings for every trial, as after --set.")
    parameters: dict[str, Annotated[Parameter, BeforeValidator(_parameter)]] = Field(
        min_length=1, max_length=MAX_PARAMETERS, description="The keys to vary, each with a range or a list of choices."
    )
    minimise: str | None = Field(None, description="The measure in metrics.jsonl whose last value is minimised.")
    maximise: str | None = Field(None, description="The measure in metrics.jsonl whose last value is maximised.")
    target: Annotated[Target | None, BeforeValidator(_lower_keys)] = Field(
        None, description="A measure and its bounds. A trial whose last value lies outside has missed the target."
    )
    sampler: Sampler = Field("tpe", description="The sampler, which proposes each trial's parameters.")
    population: int | None = Field(
        None, ge=4, le=10_000, description="The population size of cmaes; null suits the number of parameters."
    )
    pruner: Pruner = Field("none", description="The rule that stops unpromising trials early; none stops no trial.")
    trials: int = Field(30, gt=0, le=10**6, description="The total number of trials, over all machines and restarts.")
    parallel: int = Field(1, gt=0, le=1024, description="Trials that run at once on this machine.")
    seed: int = Field(0, ge=0, lt=2**31, description="Trial k trains with this seed plus k, unless run.seed is set.")
    storage: str | None = Field(None, description="A database URL, to share the search between machines.")
    name: str | None = Field(
        None, min_length=1, max_length=200, description="The study's name in the database; null is the file's name."
    )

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
        """Return the settings that must stay the same for trials to be comparable."""
        keys = self.model_dump(mode="json", exclude={"trials", "parallel", "storage", "name", "pruner", "set"})
        return keys | {key: value for key, value in self.set.items() if not key.lower().startswith(_MACHINE_KEYS)}

    def changes(self, drawn: Mapping[str, Any]) -> dict[str, Any]:
        return self.set | {key: parameter.value(drawn[key]) for key, parameter in self.parameters.items()}

    def settings(self, drawn: Mapping[str, Any], number: int) -> Settings:
        changes = {"run.seed": self.seed + number, "run.wandb": "off", "run.threads": 1, "run.video_every": 0}
        kept = {key: value for key, value in changes.items() if key not in self.changes(drawn)}
        plan = resolve(self.algorithm, self.environment, self.preset, changes=(own := kept | self.changes(drawn)))
        # The trial gets its settings in a file, where every key counts as set by the user.
        source_run = None
        if plan.run.init_from and plan.task.adopted_keys(plan.env):
            source_run = locate(plan.run.init_from).policy_checkpoint().settings
        return with_adopted_keys(plan, own, source_run=source_run).settings

    def example(self) -> Settings:
        """Return the settings of some valid trial, or raise InputError."""
        errors = []
        # A mistyped key fails at all three points, unlike an invalid corner. Irrational, so no value is whole by luck.
        for fraction in (math.pi / 6, math.pi / 12, math.pi / 4):
            try:
                return self.settings({key: parameter.at(fraction) for key, parameter in self.parameters.items()}, 0)
            except InputError as error:
                errors.append(error)
        raise errors[0]


def read_plan(path: str | Path, changes: Mapping[str, Any]) -> SearchPlan:
    """Read and check a search file. `changes` are added to its `set`."""
    known = [*SearchPlan.model_fields, *_ALIASES]
    spelled = ((usual_spelling(key, known), value) for key, value in read_yaml(user_path(path)).items())
    plan = check(SearchPlan, {_ALIASES.get(key, key): value for key, value in spelled}, "search")
    plan = plan.model_copy(update={"set": plan.set | dict(changes), "name": plan.name or Path(path).stem})
    for method in builtin_methods():  # some objectives are logged only by a trial that reaches the method's target
        if plan.target is None and (reached := method.search_targets.get(plan.measure)):
            plan = plan.model_copy(update={"target": Target(measure=reached, at_least=1, at_most=None)})
    try:
        plan.example()
    except InputError as error:
        raise InputError(f"No trial of {path} could start. {error}") from None
    return plan
