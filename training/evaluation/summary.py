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


def bootstrap_interval(values: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
    """For a mean: the percentile bootstrap, with a fixed seed. It never leaves the range of the values."""
    rng = np.random.default_rng(0)
    samples = (rng.integers(len(values), size=len(values)) for _ in range(RESAMPLES))
    low, high = np.percentile([_mean(values, weights, rows) for rows in samples], [2.5, 97.5])
    return min(float(low), _mean(values, weights)), max(float(high), _mean(values, weights))


def _mean(values: np.ndarray, weights: np.ndarray | None, rows: Any = ...) -> float:
    return float(np.average(values[rows], weights=None if weights is None else weights[rows]))


def _weights(key: str, columns: dict[str, np.ndarray]) -> np.ndarray | None:
    """A rate such as `red_lights_per_km` is pooled over all the `km`: a short episode counts for little."""
    _, per, unit = key.rpartition("_per_")
    weights = columns.get(unit) if per else None
    return weights if weights is not None and len(weights) == len(columns[key]) and weights.min() > 0 else None


def measures(episodes: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    """Every measure that is a number or a truth value, `success` first. An episode that reports none has failed."""
    keys = sorted(dict.fromkeys(key for episode in episodes for key in episode), key=lambda key: key != "success")
    columns = {key: [episode[key] for episode in episodes if key in episode] for key in keys}
    if "success" in columns:
        columns["success"] = [bool(episode.get("success")) for episode in episodes]
    return {key: np.array(v) for key, v in columns.items() if all(isinstance(x, numbers.Real | np.bool_) for x in v)}


def means(episodes: list[dict[str, Any]]) -> dict[str, float]:
    columns = measures(episodes)
    return {key: _mean(values, _weights(key, columns)) for key, values in columns.items()}


def success_by(key: str, episodes: list[dict[str, Any]]) -> Summary:
    """For each value of a measure that is a name, with the number of its "episodes"."""
    names = sorted({episode[key] for episode in episodes if key in episode})
    groups = {name: [{"success": e.get("success")} for e in episodes if e.get(key) == name] for name in names}
    return {name: summarise(group)["success"] | {"episodes": len(group)} for name, group in groups.items()}


def summarise(episodes: list[dict[str, Any]]) -> Summary:
    summary, columns = {}, measures(episodes)
    for key, values in columns.items():
        weights, is_share = _weights(key, columns), values.dtype == bool
        interval = wilson_interval(int(values.sum()), len(values)) if is_share else bootstrap_interval(values, weights)
        summary[key] = {"mean": _mean(values, weights), "ci95": list(interval)}
    return summary


def count_missing_successes(results: list[dict[str, Any]]) -> None:
    """A task may report only its wins. If one of these policies had any, one with no report has a success of 0."""
    if any("success" in result["summary"] for result in results):
        for result in results:
            if "success" not in result["summary"]:
                result["episodes"] = [{"success": False} | episode for episode in result["episodes"]]
                result["summary"] = summarise(result["episodes"])
