"""Compute a trial's cost from its metrics. Lower is better, and a cost is always finite."""

import math

from ..runs.metrics import Row
from .plan import SearchPlan

MISSED = 1e12  # a trial that misses the target costs 1 to 2 times this, by its shortfall; a success costs less
FAILED = 3 * MISSED


def last_value(rows: list[Row], measure: str) -> float | None:
    return next((row[measure] for row in reversed(rows) if measure in row), None)


def signed(plan: SearchPlan, value: float) -> float:
    """Convert an objective value to a cost, or a cost to an objective value."""
    return value if plan.minimise else -value


def cost(plan: SearchPlan, rows: list[Row]) -> float:
    """Return the cost of a finished run."""
    value = last_value(rows, plan.measure)
    if plan.target is not None:
        reached = last_value(rows, plan.target.measure)
        if shortfall := math.inf if reached is None else plan.target.shortfall(reached):
            return MISSED * (2 - 1 / (1 + shortfall))
    return FAILED if value is None else max(min(signed(plan, value), MISSED / 2), -MISSED)
