"""Trust checks that a search makes for its trials, so that a refusal comes once, before any trial starts."""

from collections.abc import Mapping
from typing import Any

from ..common.errors import InputError
from ..loop.resuming import Given, resumed_plan
from ..runs.folder import RunFolder
from ..runs.locate import Located
from ..tracking.locate import locate
from ..trust.check import TrustCheck, trust_context
from .plan import SearchPlan


def admit_starting_points(plan: SearchPlan) -> None:
    """Check every run that `run.init_from` may name."""
    settings = plan.example()
    varied = plan.parameters.get("run.init_from")
    for run in filter(None, varied.choices or () if varied else [settings.run.init_from]):
        located = locate(str(run))
        with trust_context(environment=settings.environment, env_wrapper=settings.algo["env_wrapper"]):
            TrustCheck(located.path, located.folder).policy_settings(located.policy_checkpoint().settings)


def admit_stored_trial(plan: SearchPlan, drawn: Mapping[str, Any], number: int, folder: RunFolder) -> None:
    """Check a trial that will be resumed. Settings from the search file need no trust: the command names that file."""
    if not folder.config.exists() or folder.has_finished():
        return
    try:
        given = Given(settings=plan.settings(drawn, number))
    except InputError:  # the trial fails with this message, and is never started
        return
    _, resumption = resumed_plan(Located(folder, None), given)
    resumption.remember()
