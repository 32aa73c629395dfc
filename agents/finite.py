"""Stopping before a NaN reaches the weights."""

import math

import torch as th


def require_finite(terms: dict[str, th.Tensor]) -> dict[str, float]:
    """The values of scalar loss terms; an error that names them if any is NaN or infinite."""
    values = dict(zip(terms, th.stack([term.detach() for term in terms.values()]).tolist()))
    if broken := [f"{name} is {value}" for name, value in values.items() if not math.isfinite(value)]:
        raise FloatingPointError(f"The loss is not finite: {', '.join(broken)}.")
    return values
