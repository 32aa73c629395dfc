"""A trial's cost, from its metrics. Lower is better, and it is always finite."""

import math

from ..runs.metrics import Row
from .plan import SearchPlan

MISSED = 1e12  # and up to twice that, the farther it fell short. Every success costs less.
FAILED = 3 * MISSED


def last_value(rows: list[Row], measure: str) -> float | None:
    return next((row[measure] for row in reversed(rows) if measure in row), None)


def signed(plan: SearchPlan, value: float) -> float:
    """From the objective to a cost, and back."""
    return value if plan.minimise else -value


def cost(plan: SearchPlan, rows: list[Row]) -> float:
    """Of a run that finished."""
    value = last_value(rows, plan.measure)
    if plan.target is not None:
        reached = last_value(rows, plan.target.measure)
        if shortfall := math.inf if reached is None else plan.target.shortfall(reached):
            return MISSED * (2 - 1 / (1 + shortfall))
    return FAILED if value is None else max(min(signed(plan, value), MISSED / 2), -MISSED)
