"""Confidence intervals, against references that do not use SciPy."""

import subprocess
import sys
from statistics import NormalDist

import numpy as np
import pytest

from manege.training.evaluation.summary import summarise, wilson_interval


@pytest.mark.parametrize(("successes", "trials"), [(0, 1), (1, 1), (0, 20), (7, 10), (100, 100), (81, 263)])
def test_wilsons_bounds_are_where_the_score_test_just_rejects(successes, trials):
    """The bounds solve (rate - p)^2 = z^2 p (1 - p) / n for p."""
    rate, k = successes / trials, NormalDist().inv_cdf(0.975) ** 2 / trials
    roots = sorted(np.roots([1 + k, -2 * rate - k, rate**2]))
    assert wilson_interval(successes, trials) == pytest.approx(roots, abs=1e-9)


def test_the_interval_of_a_rate_resamples_whole_episodes_with_their_weights():
    """One long episode and 19 short ones. A resample holds the long one 0 times (36%) to 3 times (P(<= 3) = 98.4%)."""
    episodes = [{"km": 100.0, "stops_per_km": 1.0}] + [{"km": 1.0, "stops_per_km": 0.0}] * 19
    rate = summarise(episodes)["stops_per_km"]
    assert rate["mean"] == pytest.approx(100 / 119) and rate["ci95"] == pytest.approx([0, 300 / 317])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_episodes", [1, 3])
def test_a_constant_has_an_interval_of_no_width(n_episodes):
    assert summarise([{"return": 2.5}] * n_episodes) == {"return": {"mean": 2.5, "ci95": [2.5, 2.5]}}


def test_validation_does_not_import_scipys_statistics():
    code = (
        "import sys; from manege.training.evaluation.summary import means; "
        "assert means([{'success': True}]) == {'success': 1} and 'scipy.stats' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
