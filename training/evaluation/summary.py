"""Means with 95% intervals."""

import math
import numbers
from typing import Any

import numpy as np

Z = 1.959964
RESAMPLES = 2000

Summary = dict[str, dict[str, Any]]  # measure: {"mean": m, "ci95": [low, high]}


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """For a share. Unlike the normal interval, it has a width when every trial succeeds."""
    centre = (successes + Z**2 / 2) / (trials + Z**2)
    half = Z * math.sqrt(successes * (trials - successes) / trials + Z**2 / 4) / (trials + Z**2)
    return 0.0 if successes == 0 else centre - half, 1.0 if successes == trials else centre + half


def bootstrap_interval(values: np.ndarray) -> tuple[float, float]:
    """For a mean: the percentile bootstrap, with a fixed seed. It never leaves the range of the values."""
    rng = np.random.default_rng(0)
    means = [values[rng.integers(len(values), size=len(values))].mean() for _ in range(RESAMPLES)]
    low, high = np.percentile(means, [2.5, 97.5])
    return min(float(low), float(values.mean())), max(float(high), float(values.mean()))


def measures(episodes: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    """Every measure that is a number or a truth value, `success` first. An episode that reports none has failed."""
    keys = sorted(dict.fromkeys(key for episode in episodes for key in episode), key=lambda key: key != "success")
    columns = {key: [episode[key] for episode in episodes if key in episode] for key in keys}
    if "success" in columns:
        columns["success"] = [bool(episode.get("success")) for episode in episodes]
    return {key: np.array(v) for key, v in columns.items() if all(isinstance(x, numbers.Real | np.bool_) for x in v)}


def summarise(episodes: list[dict[str, Any]]) -> Summary:
    summary = {}
    for key, values in measures(episodes).items():
        interval = (
            wilson_interval(int(values.sum()), len(values)) if values.dtype == bool else bootstrap_interval(values)
        )
        summary[key] = {"mean": float(values.mean()), "ci95": list(interval)}
    return summary
