"""Write a search's results: `best.yaml` and `search.png`."""

from pathlib import Path

import numpy as np
from optuna.trial import FrozenTrial, TrialState

from ..config.text import to_yaml
from ..runs.figures import panel_grid, save_figure
from ..runs.files import write_atomically
from .plan import SearchPlan
from .scores import MISSED, signed

MAX_PANELS = 12


def successes(trials: list[FrozenTrial]) -> list[FrozenTrial]:
    """Return the trials that reached the target, best first."""
    good = [t for t in trials if t.state == TrialState.COMPLETE and t.value is not None and t.value < MISSED]
    return sorted(good, key=lambda trial: trial.value or 0)


def write_best(path: Path, plan: SearchPlan, best: FrozenTrial) -> None:
    names = {"algorithm": plan.algorithm, "environment": plan.environment, "preset": plan.preset or "default"}
    remark = f"# Trial {best.number}. Its score owes something to luck, so judge these settings on new seeds.\n"
    write_atomically(path, remark + to_yaml(names | plan.changes(best.params)))


def draw_search(path: Path, plan: SearchPlan, trials: list[FrozenTrial]) -> None:
    """Plot the objective against the trial number and each parameter. Trials with no score lie along the bottom."""
    good = sorted(successes(trials), key=lambda trial: trial.number)
    others = [trial for trial in trials if trial.state.is_finished() and trial not in good]
    costs, keys = np.array([trial.value for trial in good], float), [None, *plan.parameters][:MAX_PANELS]
    figure, grid = panel_grid(f"{plan.algorithm} on {plan.environment}: {plan.measure}", len(keys))
    for axes, key in zip(grid, keys):
        axes.set_xlabel(key or "trial", parse_math=False)
        x, other_x = ([t.params[key] if key else t.number for t in group] for group in (good, others))
        axes.plot(x, signed(plan, 1) * costs, "o", markersize=4)
        axes.plot(
            other_x, [0.03] * len(others), "C3x", transform=axes.get_xaxis_transform(), label="missed, pruned or failed"
        )
        if key is None:
            axes.step(x, signed(plan, 1) * np.minimum.accumulate(costs), "C1", where="post", label="best so far")
            axes.legend(frameon=False)
        elif (choices := plan.parameters[key].choices) is not None:
            axes.set_xticks(range(len(choices)), [str(choice)[:20] for choice in choices], parse_math=False)
        elif plan.parameters[key].log:
            axes.set_xscale("log")
        axes.grid(alpha=0.3)
    save_figure(path, figure)
