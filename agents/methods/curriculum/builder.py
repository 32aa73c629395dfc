"""The curriculum of a run, with every stage tried before training starts."""

import copy
import difflib
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from ...common.spaces import mismatch
from ...spec import RunContext
from .callback import Curriculum
from .indicators import Indicators, has_indicators
from .settings import BarSettings, CurriculumSettings
from .stages import Bar, Stage
from .switches import LinearSwitch, RecurrentSwitch

PROBE_STEPS = 5000
REWARD_PROBE_STEPS = 20


def build_curriculum(settings: CurriculumSettings, run: RunContext) -> Curriculum:
    model, test_envs, stages = run.model, _open_test_envs(settings, run), []
    for index, stage in enumerate(settings.stages):
        if (stage.reassess or not stage.buffer) and getattr(model, "replay_buffer", None) is None:
            raise ValueError(
                f"{run.algorithm_name} has no replay buffer. Remove buffer and reassess from stage {index}."
            )
        until = _checked_bar(stage.until, run, test_envs, index, f"The rule of stage {index}")
        reassess = _reward_function(run, stage.env, index) if stage.reassess else None
        stages.append(Stage(stage.steps, until, stage.networks, stage.buffer, reassess))
    limits = _limits(test_envs[-1]) if test_envs else {}
    indicators = Indicators(model, "length", limits["length"]) if has_indicators(model) and "length" in limits else None
    return Curriculum(
        model,
        stages,
        test=(lambda stage: run.evaluate(test_envs[stage], settings.test_episodes)) if settings.needs_tests else None,
        test_every=settings.test_every,
        indicators=indicators,
        target=_checked_bar(settings.target, run, test_envs, -1, "The curriculum's target"),
        switch=_switch(settings, indicators),
        stop=settings.stop,
        is_damage=run.is_failure,
    )


def _open_test_envs(settings: CurriculumSettings, run: RunContext) -> list[VecEnv]:
    """Each stage's version of the validation environment."""
    if run.uses_servers("validation") and settings.needs_tests:
        raise ValueError("A curriculum cannot test on --eval-server. Switch by steps, or leave that out.")
    if not settings.needs_tests and (run.uses_servers("validation") or run.uses_servers("training")):
        return []  # a stage may name what only a server has
    venvs = [run.open_env("validation", stage.env, settings.test_episodes) for stage in settings.stages]
    for index, venv in enumerate(venvs):
        if difference := mismatch(run.model.env.unwrapped, venv):
            raise ValueError(f"Stage {index} changes the spaces: the policy has {difference}. Remove that key.")
    return venvs


def _reward_function(run: RunContext, changes: dict[str, Any], index: int) -> Callable[[np.ndarray], np.ndarray]:
    """The `rewards_of` of a stage's training environment, once it has been seen to give what a step there pays."""
    lead = f"Stage {index} cannot reassess: {run.task_name}"
    if run.uses_servers("training") or not (venv := run.open_env("training", changes, 1)).has_attr("rewards_of"):
        raise ValueError(f"{lead} has no rewards_of(). Remove reassess.")
    rewards_of, actions = venv.get_attr("rewards_of")[0], copy.deepcopy(venv.action_space)
    actions.seed(0)
    venv.seed(0)
    venv.reset()
    for _ in range(REWARD_PROBE_STEPS):
        _, rewards, _, (info,) = venv.step(np.array([actions.sample()]))
        if "reward_inputs" not in info:
            raise ValueError(f'{lead} gives no info["reward_inputs"]. Add that, or remove reassess.')
        if not np.allclose(worked_out := rewards_of(np.array([info["reward_inputs"]])), rewards, 1e-4, 1e-5):
            raise ValueError(
                f"{lead} paid {rewards[0]:g} for a step, and its rewards_of() gives {np.ravel(worked_out)[0]:g}. "
                "Give any wrapper that changes rewards a rewards_of() of its own, or remove reassess."
            )
    return rewards_of


def _limits(venv: VecEnv) -> dict[str, float]:
    """The most that a measure can be, where that is known."""
    spec = venv.get_attr("spec")[0] if venv.has_attr("spec") else None
    limits = {"success": 1.0} | ({"length": spec.max_episode_steps} if spec and spec.max_episode_steps else {})
    return limits | (venv.get_attr("measure_limits")[0] if venv.has_attr("measure_limits") else {})


def _checked_bar(bar: BarSettings | None, run: RunContext, venvs: list[VecEnv], stage: int, subject: str) -> Bar | None:
    if bar is None:
        return None
    known = run.evaluate(venv := venvs[stage], 1, max_steps=PROBE_STEPS)
    if bar.measure not in known and known["length"] < PROBE_STEPS:
        guess = "".join(f"Did you mean {name}? " for name in difflib.get_close_matches(bar.measure, known, 1))
        raise ValueError(
            f"{subject} can never fire: a test has no measure {bar.measure!r}. {guess}Choose from {', '.join(known)}."
        )
    if bar.at_least is not None and bar.at_least > (limit := _limits(venv).get(bar.measure, bar.at_least)):
        raise ValueError(f"{subject} can never fire: {bar.measure} is at most {limit:g}. Lower at_least.")
    return Bar(**bar.model_dump(exclude_none=True))


def _switch(settings: CurriculumSettings, indicators: Indicators | None) -> Any:
    if settings.network is None:
        return None
    if indicators is None:
        raise ValueError(
            "algo.curriculum.network reads a critic, and the share of the time limit that a test lasts. "
            "Use ddpg_curriculum, ddpg, td3 or sac, in an environment with a time limit."
        )
    try:
        if settings.network.kind == "recurrent":
            return RecurrentSwitch.of(settings.network.weights, len(settings.stages))
        switch = LinearSwitch(settings.network.weights, len(settings.stages))
    except ValueError as error:
        raise ValueError(f"algo.curriculum.network.weights do not fit: {error}") from error
    if any(stage.steps is None and not stage.until for stage in settings.stages[switch.highest() : -1]):
        raise ValueError(
            "algo.curriculum.network can never name the last stage. Raise one of its last output's weights."
        )
    return switch
