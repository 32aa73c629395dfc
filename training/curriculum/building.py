"""The curriculum of a run, with every stage tried before training starts."""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
from sb3_contrib import ARS
from stable_baselines3.common.vec_env import VecEnv

from ...agents.common.spaces import mismatch
from ...agents.methods.curriculum.callback import Curriculum
from ...agents.methods.curriculum.indicators import Indicators, has_indicators
from ...agents.methods.curriculum.stages import Bar, Stage
from ...agents.methods.curriculum.switches import LinearSwitch, RecurrentSwitch
from ...wrappers.task_score import GOES_ON, success_of
from ..common.errors import InputError, as_input_error, nearest
from ..common.seeds import first_seed
from ..config.curriculum import BarSettings, CurriculumSettings
from ..config.evaluating import Purpose
from ..config.run import Settings
from ..environments import find_environment
from ..evaluation.episodes import play_across_ranks, play_episodes
from ..evaluation.eval_config import EvalConfig
from ..evaluation.summary import means
from ..inference.policy import Policy
from ..selfplay import has_league

PROBE_STEPS = 5000
REWARD_PROBE_STEPS = 20


class _Tester:
    """Tests are played in each stage's version of the validation environment, on new episodes each time."""

    def __init__(self, policy: Policy, plan: CurriculumSettings, stack: ExitStack) -> None:
        settings = policy.settings
        self.policy, self.n_episodes, self.venvs = policy, plan.test_episodes, []
        for index, stage in enumerate(plan.stages):
            eval_config = _arena(policy, "validation", stage.env)
            if eval_config.servers and plan.needs_tests:
                raise InputError("A curriculum cannot test on --eval-server. Switch by steps, or leave that out.")
            if eval_config.servers or (eval_config.environment.servers(settings.env) and not plan.needs_tests):
                continue  # its towns may be the server's own
            venv = stack.enter_context(eval_config.open(min(self.n_episodes, eval_config.batch_size)))
            if difference := mismatch(policy, venv):
                raise InputError(f"Stage {index} changes the spaces: the policy has {difference}. Remove that key.")
            self.venvs.append(venv)

    def __call__(self, stage: int) -> dict[str, float]:
        seed = first_seed(self.policy.settings.run.seed, "curriculum", self.policy.model.num_timesteps)
        return means(play_across_ranks(self.policy, self.venvs[stage], self.n_episodes, seed))


def _arena(policy: Policy, purpose: Purpose, stage: dict[str, Any]) -> EvalConfig:
    """In this process: a run may have a hundred stages, and each would start workers of its own."""
    return EvalConfig.for_run(policy.settings, policy.folder, purpose, stage)._replace(run=None)


def build_curriculum(policy: Policy, stack: ExitStack) -> Curriculum:
    """`stack` closes the environments of its tests."""
    settings, model = policy.settings, policy.model
    plan = CurriculumSettings.model_validate(settings.algo["curriculum"])
    if isinstance(model, ARS):
        raise InputError(
            "ars cannot follow a curriculum, since it compares candidates whose episodes must all be of one task. "
            "Choose another algorithm."
        )
    _check_seats(settings)
    tester, stages = _Tester(policy, plan, stack), []
    for index, stage in enumerate(plan.stages):
        if (stage.reassess or not stage.buffer) and getattr(model, "replay_buffer", None) is None:
            raise InputError(
                f"{settings.algorithm} has no replay buffer. Remove buffer and reassess from stage {index}."
            )
        until = _checked_bar(stage.until, tester, index, f"The rule of stage {index}")
        reassess = _reward_function(policy, index, stack) if stage.reassess else None
        stages.append(Stage(stage.steps, until, stage.networks, stage.buffer, reassess))
    target = _checked_bar(plan.target, tester, -1, "The curriculum's target")
    limits = _limits(tester.venvs[-1]) if tester.venvs else {}
    indicators = Indicators(model, "length", limits["length"]) if has_indicators(model) and "length" in limits else None
    options: dict[str, Any] = {"indicators": indicators, "switch": _switch(plan, indicators), "target": target}
    test = tester if plan.needs_tests else None
    return Curriculum(
        model, stages, test=test, test_every=plan.test_every, stop=plan.stop, is_damage=_is_damage, **options
    )


def _is_damage(last_info: dict[str, Any]) -> bool:
    """By the success that validation counts. A wrapper's own ending, such as a lost life, does not end the task."""
    return not (last_info.get("TimeLimit.truncated") or last_info.get(GOES_ON) or success_of(last_info))


def _check_seats(settings: Settings) -> None:
    """Who plays the other side is settled when training starts."""
    for key, for_two in find_environment(settings.environment).for_two.items():
        usual = for_two if has_league(settings) else settings.env.get(key)
        if len({changes.get(key, usual) == for_two for changes in settings.stages()}) > 1:
            raise InputError(f"Only some stages have env.{key}={for_two}. Give that to all of them, or to none.")


def _reward_function(policy: Policy, index: int, stack: ExitStack) -> Callable[[np.ndarray], np.ndarray]:
    """Of the stage's training environment, once it has been seen to give what a step there pays."""
    settings = policy.settings
    lead = f"Stage {index} cannot reassess: {settings.environment}"
    eval_config = _arena(policy, "training", settings.stages()[index])
    if eval_config.servers or not (venv := stack.enter_context(eval_config.open(1))).has_attr("rewards_of"):
        raise InputError(f"{lead} has no rewards_of(). Remove reassess.")
    rewards_of, actions = venv.get_attr("rewards_of")[0], copy.deepcopy(venv.action_space)
    actions.seed(0)
    venv.seed(0)
    venv.reset()
    for _ in range(REWARD_PROBE_STEPS):
        _, rewards, _, (info,) = venv.step(np.array([actions.sample()]))
        if "reward_inputs" not in info:
            raise InputError(f'{lead} gives no info["reward_inputs"]. Add that, or remove reassess.')
        if not np.allclose(worked_out := rewards_of(np.array([info["reward_inputs"]])), rewards, 1e-4, 1e-5):
            raise InputError(
                f"{lead} paid {rewards[0]:g} for a step, and its rewards_of() gives {np.ravel(worked_out)[0]:g}. "
                "Give any wrapper that changes rewards a rewards_of() of its own, or remove reassess."
            )
    return rewards_of


def _limits(venv: VecEnv) -> dict[str, float]:
    """The most that a measure can be, where that is known."""
    spec = venv.get_attr("spec")[0] if venv.has_attr("spec") else None
    limits = {"success": 1.0} | ({"length": spec.max_episode_steps} if spec and spec.max_episode_steps else {})
    return limits | (venv.get_attr("measure_limits")[0] if venv.has_attr("measure_limits") else {})


def _checked_bar(bar: BarSettings | None, tester: _Tester, stage: int, subject: str) -> Bar | None:
    if bar is None:
        return None
    venv = tester.venvs[stage]
    (episode,) = play_episodes(tester.policy, venv, 1, 0, max_steps=PROBE_STEPS)
    known = means([episode])
    if bar.measure not in known and episode["length"] < PROBE_STEPS:
        raise InputError(
            f"{subject} can never fire: a test has no measure {bar.measure!r}. {nearest(bar.measure, known)}"
            f"Choose from {', '.join(known)}."
        )
    if bar.at_least is not None and bar.at_least > (limit := _limits(venv).get(bar.measure, bar.at_least)):
        raise InputError(f"{subject} can never fire: {bar.measure} is at most {limit:g}. Lower at_least.")
    return Bar(**bar.model_dump(exclude_none=True))


def _switch(plan: CurriculumSettings, indicators: Indicators | None) -> Any:
    if plan.network is None:
        return None
    if indicators is None:
        raise InputError(
            "algo.curriculum.network reads a critic, and the share of the time limit that a test lasts. "
            "Use ddpg_curriculum, ddpg, td3 or sac, in an environment with a time limit."
        )
    with as_input_error(ValueError, lead="algo.curriculum.network.weights do not fit: "):
        if plan.network.kind == "recurrent":
            return RecurrentSwitch.of(plan.network.weights, len(plan.stages))
        switch = LinearSwitch(plan.network.weights, len(plan.stages))
    if any(stage.steps is None and not stage.until for stage in plan.stages[switch.highest() : -1]):
        raise InputError(
            "algo.curriculum.network can never name the last stage. Raise one of its last output's weights."
        )
    return switch
