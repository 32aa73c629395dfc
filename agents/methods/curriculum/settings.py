"""The keys under `algo.curriculum`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from ...common.settings import Bounds, Section, group_switch, lower_case

MAX_STAGES = 100


def _stage(stage: Any) -> Any:
    """`env.task: walking` is short for `env: {task: walking}`."""
    if not isinstance(stage, dict) or not isinstance(stage.get("env") or {}, dict):
        return stage or {}
    dotted = {key.removeprefix("env."): value for key, value in stage.items() if str(key).startswith("env.")}
    others = {key: value for key, value in stage.items() if not str(key).startswith("env.")}
    return others | {"env": (stage.get("env") or {}) | dotted}


class BarSettings(Bounds):
    measure: Annotated[str, BeforeValidator(lower_case)] = Field(
        "duration", description="The measure to bound: any that evaluate.py reports."
    )
    tests: int = Field(1, gt=0, le=10_000, description="How many of the latest curriculum tests count.")


class StageSettings(Section, coerce_numbers_to_str=True):
    name: str | None = Field(
        None, max_length=100, description="The stage's label in the curves; null shows its changes."
    )
    env: Annotated[dict[str, Any], BeforeValidator(lambda keys: keys or {})] = Field(
        {}, description="The stage's changes to the env.* keys."
    )
    steps: int | None = Field(None, ge=-1, description="The stage ends after this many steps; 0 or -1 skips it.")
    until: BarSettings | None = Field(
        None, description="The stage ends when each of its latest tests is within these bounds."
    )
    networks: bool = Field(True, description="The stage inherits the networks, with their optimisers.")
    buffer: bool = Field(True, description="The stage inherits the replay buffer.")
    reassess: bool = Field(
        False, description="Recompute the replay buffer's rewards with this stage's reward function."
    )

    @property
    def label(self) -> str:
        return self.name or ", ".join(f"{key} {value}" for key, value in self.env.items())


class SwitchSettings(Section):
    kind: Annotated[Literal["linear", "recurrent"], BeforeValidator(lower_case)] = Field(
        description="The kind of network that picks the stage."
    )
    weights: list[float] = Field(max_length=10_000, description="The network's weights, from a search or a fit.")


class CurriculumSettings(Section):
    stages: list[Annotated[StageSettings, BeforeValidator(_stage)]] = Field(
        [StageSettings.model_validate({})],
        min_length=1,
        max_length=MAX_STAGES,
        description="The stages in order. The last takes the rest of the run.",
    )
    network: SwitchSettings | None = Field(None, description="A small network that picks the stage after each test.")
    test_every: int = Field(30, gt=0, description="Training episodes between two curriculum tests.")
    test_episodes: int = Field(1, gt=0, le=10_000, description="Episodes in one test, whose measures are averaged.")
    target: BarSettings | None = Field(
        None, description="The bounds that the last stage's latest tests should meet on average."
    )
    stop: bool = Field(False, description="End the run when the target is reached.")

    @property
    def needs_tests(self) -> bool:
        return bool(self.network or self.target or any(stage.until for stage in self.stages))

    @model_validator(mode="after")
    def _refuse_idle_keys(self) -> "CurriculumSettings":
        *earlier, last = self.stages
        if last.steps is not None or last.until is not None:
            raise ValueError("its last stage takes the rest of the run, so that stage's rule can never fire; remove it")
        if self.network and not earlier:
            raise ValueError("its network can never fire with only one stage; add stages, or remove it")
        if (first := self.stages[0]).reassess or not (first.networks and first.buffer):
            raise ValueError("its first stage has nothing to inherit; remove networks, buffer and reassess from it")
        for index, stage in enumerate(self.stages):
            if index < len(earlier) and stage.steps is None and not (stage.until or self.network):
                raise ValueError(f"its stage {index} would never end; give it steps or until, or add a network")
            if stage.reassess and not stage.buffer:
                raise ValueError(f"its stage {index} cannot reassess a buffer that it does not inherit")
        if self.stop and self.target is None:
            raise ValueError("it has no target to stop at; add one, or remove stop")
        return self


class CurriculumMethodSettings(Section):
    curriculum: Annotated[CurriculumSettings | None, BeforeValidator(group_switch)] = Field(
        None, description="The keys below set the stages; true has one stage, and only counts the failed episodes."
    )
