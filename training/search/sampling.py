"""Optuna samplers and pruners for a search."""

import statistics
from collections import defaultdict

import numpy as np
import optuna
from cmaes import CMA
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from .plan import Parameter, SearchPlan
from .scores import MISSED

REPORTS = 20  # intermediate values that each trial reports to the pruner
SIGMA = 0.3  # CMA-ES's initial step size, as a fraction of each range
STARTUP_TRIALS = 5  # trials that must end before any is pruned


def distribution(parameter: Parameter) -> BaseDistribution:
    if parameter.choices is not None:
        return CategoricalDistribution(range(len(parameter.choices)))
    if parameter.is_whole:
        return IntDistribution(parameter.at(0), parameter.at(1), parameter.log, int(parameter.step or 1))
    return FloatDistribution(parameter.at(0), parameter.at(1), parameter.log, parameter.step)


def next_trial(plan: SearchPlan, study: optuna.Study, salt: int) -> optuna.Trial:
    """Sample a trial. The sampler's seed depends on the number of trials, so a restarted search repeats none."""
    trials = study.get_trials(deepcopy=False)
    seed = int(np.random.SeedSequence([plan.seed, salt, len(trials)]).generate_state(1)[0])
    if plan.sampler == "cmaes":
        strategy = _rebuild_cma(plan, trials)
        strategy.reseed_rng(seed)
        shares = strategy.ask().tolist()
        drawn = {key: parameter.at(share) for (key, parameter), share in zip(plan.parameters.items(), shares)}
        study.enqueue_trial(drawn, user_attrs={"shares": shares, "generation": strategy.generation})
    samplers = optuna.samplers
    study.sampler = samplers.TPESampler(seed=seed) if plan.sampler == "tpe" else samplers.RandomSampler(seed)
    return study.ask({key: distribution(parameter) for key, parameter in plan.parameters.items()})


def _rebuild_cma(plan: SearchPlan, trials: list[FrozenTrial]) -> CMA:
    """Rebuild CMA-ES from the trials, since Optuna's own CMA-ES sampler keeps a pickle in the database."""
    size = len(plan.parameters)
    strategy = CMA(np.full(size, 0.5), SIGMA, np.tile([0.0, 1.0], (size, 1)), population_size=plan.population)
    generations = defaultdict(list)
    for trial in sorted((t for t in trials if t.state.is_finished()), key=lambda trial: trial.datetime_complete):  # type: ignore[arg-type, return-value]
        if "shares" in trial.user_attrs:
            cost = trial.value if trial.state == TrialState.COMPLETE else MISSED
            generations[trial.user_attrs["generation"]].append((np.array(trial.user_attrs["shares"]), cost))
    while len(results := generations[strategy.generation]) >= strategy.population_size:
        strategy.tell(results[: strategy.population_size])
    return strategy


class BoundPruner(optuna.pruners.BasePruner):
    """For a cost that only grows: prunes a trial once its cost exceeds the median of the successful trials."""

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        ended = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        costs = [other.value for other in ended if other.value is not None and other.value < MISSED]
        so_far = max(trial.intermediate_values.values(), default=-np.inf)
        return len(costs) >= STARTUP_TRIALS and so_far > statistics.median(costs)


def pruner(plan: SearchPlan) -> optuna.pruners.BasePruner:
    if plan.pruner == "median":
        return optuna.pruners.MedianPruner(STARTUP_TRIALS, n_warmup_steps=REPORTS // 3)
    return BoundPruner() if plan.pruner == "bound" else optuna.pruners.NopPruner()
