"""The statistics of Agarwal et al. (2021), arXiv:2108.13264, with 95% intervals.

Their runs are our seeds, and their tasks are our episodes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .bootstrap import TAIL, Source, Z, margins

IQM_BINS = 20  # a resample's distribution is kept in this many bins, so that its cost does not grow with the scores

Range = tuple[float, float]
UNBOUNDED: Range = (-np.inf, np.inf)


class Scores(NamedTuple):
    """One measure of one policy."""

    values: np.ndarray  # (seeds, episodes)
    weights: np.ndarray  # likewise: what each counts for in the mean. It is 0 where an episode lacks the measure.
    bounds: Range = UNBOUNDED  # of the values that the measure can take
    is_rate: bool = False  # each score is a success or a failure

    @classmethod
    def of(cls, values: np.ndarray, bounds: Range = UNBOUNDED) -> "Scores":
        is_rate = values.dtype == bool
        return cls(values.astype(float), np.ones(values.shape), (0, 1) if is_rate else bounds, is_rate)

    def of_episodes(self, is_kept: np.ndarray) -> "Scores":
        """Keep these episodes, and the seeds that have a score in one of them."""
        cells = np.ix_(self.weights[:, is_kept].any(axis=1), is_kept)
        return self._replace(values=self.values[cells], weights=self.weights[cells])


class Estimate(NamedTuple):
    value: float
    seeds: tuple[Source, ...]  # one for each policy
    episodes: Source
    bounds: Range
    # A rate's margins for episodes too rare to have been played. Without them, 20 successes in 20 would be certain.
    unseen: tuple[float, float] = (0.0, 0.0)
    # The least margins of the seeds, for a kind of seed that the group lacks. A difference does not inherit them.
    unseen_seeds: tuple[float, float] = (0.0, 0.0)

    def interval(self, least: np.ndarray | float = 0.0, most: np.ndarray | float = np.inf) -> list[float]:
        """`least` and `most` limit the seeds' margins below and above."""
        of_seeds = np.minimum(np.maximum(margins(self.seeds), np.maximum(least, self.unseen_seeds)), most)
        below, above = np.sqrt(of_seeds**2 + margins([self.episodes]) ** 2 + np.square(self.unseen))
        return np.clip([self.value - below, self.value + above], *self.bounds).tolist()


def mean(scores: Scores) -> Estimate:
    value = float(np.average(scores.values, weights=scores.weights))
    estimate = _function_of_means(value, scores, scores.values[..., None], lambda means: means[..., 0])
    (seeds,), (low, high) = estimate.seeds, scores.bounds
    if np.isfinite(high - low) and seeds.n > 1:  # one more seed, at either bound, would move the mean this far
        estimate = estimate._replace(unseen_seeds=((value - low) / (seeds.n + 1), (high - value) / (seeds.n + 1)))
    return estimate._replace(unseen=_unseen(value, estimate.episodes.n)) if scores.is_rate else estimate


def interquartile_mean(scores: Scores) -> Estimate:
    """The mean of the middle half of all seeds' episodes, each of which counts once."""
    scores = scores._replace(weights=scores.weights > 0)
    ordered = np.sort(scores.values[scores.weights])
    n_cut = len(ordered) // 4  # as in scipy.stats.trim_mean
    value, cut = float(ordered[n_cut : len(ordered) - n_cut].mean()), n_cut / len(ordered)

    # Up to a constant, it is the integral over x of the share of the middle half that lies above x.
    quantiles = ordered[np.linspace(0, len(ordered) - 1, IQM_BINS + 1).round().astype(int)]
    edges = np.unique(scores.bounds if scores.is_rate else quantiles)
    widths = np.diff(edges)
    above = np.clip((scores.values[..., None] - edges[:-1]) / widths, 0, 1)  # (seeds, episodes, bins)

    def integral(shares_above: np.ndarray) -> np.ndarray:
        return (np.clip(shares_above, cut, 1 - cut) - cut) @ widths / (1 - 2 * cut)

    estimate = _function_of_means(value, scores, above, integral)
    estimate = estimate._replace(seeds=(_with_one_more_seed(estimate.seeds[0], value, scores.bounds),))
    if not scores.is_rate:
        return estimate
    rate = float(ordered.mean())
    fall, rise = _unseen(rate, estimate.episodes.n)
    low, high = integral(np.array([[rate - fall], [rate + rise]]))
    return estimate._replace(unseen=(value - low, high - value))


def difference(first: Estimate, second: Estimate) -> Estimate:
    """The first less the second. Both are of the same episodes, so the luck that they share cancels."""
    seeds = (*first.seeds, *(source.negated() for source in second.seeds))
    paired = Source(first.episodes.n, lambda stretch: first.episodes.change(stretch) - second.episodes.change(stretch))
    bounds = first.bounds[0] - second.bounds[1], first.bounds[1] - second.bounds[0]
    unseen = first.unseen[0] + second.unseen[1], first.unseen[1] + second.unseen[0]
    return Estimate(first.value - second.value, seeds, paired, bounds, unseen)


def probability_of_improvement(first: Scores, second: Scores) -> tuple[float, list[float]]:
    """The chance that a seed of `first` scores higher than a seed of `second` in one episode. A tie counts half.

    Return it with its interval. Some episode must have a score of both.
    """
    gaps = first.values[:, None] - second.values  # (first's seeds, second's seeds, episodes)
    is_there = (first.weights[:, None] > 0) & (second.weights > 0)

    def wins(shift: float) -> np.ndarray:
        return np.where(gaps == 0, 0.5, gaps + shift > 0)

    value = float(wins(0)[is_there].mean())
    residuals = (wins(0) - value) * is_there / is_there.sum()

    def source(axes: tuple[int, int]) -> Source:
        return Source.of_mean(residuals.sum(axis=axes), room=(value, 1 - value))

    seeds = tuple(_with_one_more_seed(source(axes), value, (0, 1)) for axes in ((1, 2), (0, 2)))
    estimate = Estimate(value, seeds, source((0, 1)), (0, 1), _unseen(value, gaps.shape[2]))

    # Three seeds beat three others one time in twenty by luck alone, and then so does every resample of them. So the
    # interval also reaches to what the chance would be if the policies' distance were at either end of its own.
    nearer, farther = margins(difference(interquartile_mean(first), interquartile_mean(second)).seeds)
    shifted = np.array([wins(shift)[is_there].mean() for shift in (-nearer, farther)])
    least = np.abs(shifted - value)

    # No shift moves scores that tie at a bound. For successes the chance is 1/2 plus half the difference of the rates,
    # so it is at least as uncertain as that.
    gap = difference(mean(first), mean(second))
    if 0 < (span := gap.bounds[1] - gap.bounds[0]) < np.inf:
        least = np.maximum(least, margins(gap.seeds) / span)
    n_seeds = min((source.n for source in seeds if source.n > 1), default=1)
    return value, estimate.interval(least, most=_coin_margins(value, n_seeds))


def _coin_margins(chance: float, n: int) -> np.ndarray:
    """Clopper and Pearson's, for n tosses. Seeds vary no more than if each one won every episode or none."""
    from scipy.special import betaincinv  # slow to import

    wins, losses = chance * n, (1 - chance) * n
    low = betaincinv(wins, losses + 1, TAIL) if wins else 0.0
    high = betaincinv(wins + 1, losses, 1 - TAIL) if losses else 1.0
    return np.array([chance - low, high - chance])


def _function_of_means(
    value: float, scores: Scores, features: np.ndarray, function: Callable[[np.ndarray], np.ndarray]
) -> Estimate:
    """A statistic that is `function`, from (..., k) to (...), of the weighted means of (seeds, episodes, k)."""
    shares = (scores.weights / scores.weights.sum())[..., None]
    means = (shares * features).sum(axis=(0, 1))
    residuals = shares * (features - means)
    seen = scores.values[scores.weights > 0]
    lowest, highest = np.where(np.isfinite(scores.bounds), scores.bounds, [seen.min(), seen.max()])

    def source(of_units: np.ndarray) -> Source:
        of_means = Source.of_mean(of_units, room=(value - lowest, highest - value))
        return of_means._replace(change=lambda stretch: function(means + of_means.change(stretch)) - function(means))

    return Estimate(value, (source(residuals.sum(axis=1)),), source(residuals.sum(axis=0)), scores.bounds)


def _with_one_more_seed(seeds: Source, value: float, bounds: Range) -> Source:
    """The next seed may fail altogether, so n perfect seeds show no more than n / (n + 1) of a bounded measure.

    This is for statistics that one seed cannot move far. `mean` allows for more.
    """
    low, high = bounds
    if not np.isfinite(high - low):
        return seeds
    share = (high - low) / (seeds.n + 1)
    return seeds._replace(least=(max(value - (high - share), 0), max(low + share - value, 0)))


def _unseen(rate: float, n_episodes: int) -> tuple[float, float]:
    """How far a rate may fall and rise. The share is Wilson's upper bound for what happened in 0 of n episodes."""
    share = Z**2 / (n_episodes + Z**2)
    return share * rate, share * (1 - rate)
