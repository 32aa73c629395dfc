"""`--init-from`: giving a new model the networks of another run."""

from typing import Any

from stable_baselines3.common.vec_env import VecEnv

from .errors import InputError
from .evaluation.evaluate import check_fits
from .model_state import load_policy_state, policy_state
from .policy import load_policy
from .settings.run import Settings


def take_networks(model: Any, venv: VecEnv, settings: Settings, run: str) -> None:
    teacher = load_policy(run)
    check_fits(teacher, venv, settings.environment)
    theirs, mine = policy_state(teacher.model), policy_state(model)
    for part in ("weights", "normaliser"):
        shapes = [
            {name: getattr(value, "shape", None) for name, value in state[part].items() if name != "return"}
            for state in (theirs, mine)
        ]
        if different := [name for name in shapes[0] | shapes[1] if shapes[0].get(name, 0) != shapes[1].get(name, 0)]:
            raise InputError(
                f"The networks of {run} do not fit this run: they differ in {part}, first at {different[0]}. "
                "Use its kind of algorithm, its algo.policy_kwargs and its algo.normalize."
            )
    theirs["normaliser"].pop("return", None)  # this run's rewards may be of another scale
    load_policy_state(model, theirs)
