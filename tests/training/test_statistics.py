"""The statistics over seeds and episodes: against SciPy, against numbers worked by hand, and against known truths."""

import math

import numpy as np
import pytest
from scipy import stats
from simulated_results import TRUTHS, intervals, plain_percentile, simulate

from manege.envs.driving.spec import CARLA
from manege.envs.spec import TaskSpec
from manege.training.evaluation import bootstrap, estimates
from manege.training.evaluation.differences import compare_results
from manege.training.evaluation.estimates import Scores
from manege.training.evaluation.results import count_missing_successes, episodes_of, figures_of, group_result, notes
from manege.training.evaluation.summary import summarise_runs

pytestmark = pytest.mark.filterwarnings("error")

QUICK_TRUTHS = ("seeds differ much, far apart", "log-normal scores", "success near 95%, seeds differ much")


def episodes(**measures):
    return [dict(zip(measures, values), seed=seed) for seed, values in enumerate(zip(*measures.values()))]


def result(name, *runs, task=None):
    task, header = task or TaskSpec(), {"env": "toy", "simulator": "embedded", "seed": 0, "env_settings": {}}
    members = [
        {"run_seed": seed, "policy": name, **header, "episodes": run} | figures_of([{"episodes": run}], task, {})
        for seed, run in enumerate(runs)
    ]
    return members[0] if len(runs) == 1 else group_result(name, members, [], task)


@pytest.mark.parametrize("n_seeds", [3, 10])
@pytest.mark.parametrize(
    "name", [name if name in QUICK_TRUTHS else pytest.param(name, marks=pytest.mark.slow) for name in TRUTHS]
)
def test_every_interval_covers_the_truth(name, n_seeds, monkeypatch):
    """With fewer resamples and trials than benchmarks/interval_coverage.py."""
    monkeypatch.setattr(bootstrap, "RESAMPLES", 200)
    covered, _ = simulate(TRUTHS[name], n_seeds, 50, n_trials=120)
    assert covered.min() >= 0.9, covered


def test_a_plain_bootstrap_would_fail_that_test():
    covered, _ = simulate(TRUTHS["seeds differ much"], 3, 50, 120, plain_percentile)
    assert covered[0] < 0.85


@pytest.mark.parametrize("shape", [(1, 7), (3, 10), (10, 33)])
def test_the_statistics_are_scipys(shape):
    first, second = np.random.default_rng(0).poisson([[[4]], [[3]]], (2, *shape))  # with ties
    assert estimates.interquartile_mean(Scores.of(first)).value == pytest.approx(stats.trim_mean(first, 0.25, None))
    by_episode = stats.mannwhitneyu(first, second, axis=0, method="asymptotic").statistic / shape[0] ** 2
    assert estimates.probability_of_improvement(Scores.of(first), Scores.of(second))[0] == pytest.approx(
        by_episode.mean()
    )


def test_with_many_seeds_and_episodes_the_intervals_near_scipys_bootstrap():
    """The widening fades, and what is left is the bootstrap of seeds within each policy, and of shared episodes."""
    first, second = TRUTHS["normal"]._replace(seeds=0.7, noise=0.3).play(np.random.default_rng(0), (40, 1), 60)

    def statistics(seeds, others, played):
        ours, theirs = first[seeds][:, played], second[others][:, played]
        iqm, wins = stats.trim_mean(ours, 0.25, None), (ours[:, None] > theirs).mean()
        return [ours.mean(), iqm, ours.mean() - theirs.mean(), iqm - stats.trim_mean(theirs, 0.25, None), wins]

    units = np.arange(40), np.arange(40), np.arange(60)
    reference = stats.bootstrap(units, statistics, n_resamples=600, method="percentile", rng=np.random.default_rng(0))
    theirs, ours = np.transpose(reference.confidence_interval), intervals(first, second)
    widths = np.diff(theirs)[:, 0]
    assert (abs(ours.mean(axis=1) - theirs.mean(axis=1)) < 0.08 * widths).all()
    assert np.diff(ours)[:, 0] / widths == pytest.approx(1.15, abs=0.17)


@pytest.mark.parametrize(("n_seeds", "most"), [(3, 1.3), (10, 1.2)])
def test_evenly_spread_seeds_get_a_little_more_than_students_and_welchs_intervals(n_seeds, most):
    first, second = 5 + np.linspace(-1, 1, n_seeds), np.linspace(-2, 2, n_seeds)
    ours = intervals(*(np.tile(each[:, None], 8) for each in (first, second)))
    tests = stats.ttest_1samp(first, 0), stats.ttest_ind(first, second, equal_var=False)
    for interval, test in zip(ours[[0, 2]], tests):
        assert 1 < np.ptp(interval) / np.ptp(test.confidence_interval()) < most
        assert interval.mean() == pytest.approx(5, abs=0.1)


def test_pairing_finds_a_small_lead_among_episodes_that_differ_much():
    first, second = TRUTHS["seeds alike, episodes shared"].play(np.random.default_rng(0), (3, 1), 200)
    own, _, paired, _, chance = intervals(first, second)
    assert np.ptp(own) > 0.25 and 0 < paired[0] < 0.05 < paired[1] < 0.1 and chance[0] > 0.5


def test_swapping_the_policies_mirrors_their_comparison():
    rng = np.random.default_rng(0)
    first, second = rng.exponential(2, (3, 20)), rng.exponential(1, (5, 20))
    forth, back = intervals(first, second)[2:], intervals(second, first)[2:, ::-1]
    assert forth + back == pytest.approx(np.array([[0, 0], [0, 0], [1, 1]]))


def test_perfect_seeds_are_not_certain():
    """One more seed may fail (1 in 4), and so may unseen episodes (Wilson's 3.84 in 103.84)."""
    success = summarise_runs([episodes(success=[True] * 100)] * 3)["success"]
    assert success["ci95"] == pytest.approx([1 - math.hypot(1 / 4, 3.8415 / 103.8415), 1], abs=1e-4)


def test_seeds_that_agree_allow_for_one_more_at_either_bound():
    """Half of all groups of three look like this if one seed in five scores 0, which makes the true mean 56."""
    score = summarise_runs([episodes(score=[70.0] * 10)] * 3, {"score": (0, 100)})["score"]
    assert score["ci95"] == pytest.approx([(3 * 70 + 0) / 4, (3 * 70 + 100) / 4])


def test_three_seeds_that_agree_show_a_lead_of_fifteen_points_of_success():
    rng = np.random.default_rng(0)
    first, second = (rng.random((3, 500)) < rate for rate in (0.95, 0.8))
    low, high = intervals(first, second)[2]
    assert 0.07 < low < 0.15 < high < 0.23


def test_seeds_that_always_win_are_no_less_sure_than_tosses_of_a_coin():
    """These are so far apart that the interval of their mean reaches below the baseline."""
    seeds, baseline = np.tile([[2.0], [3.0], [30.0]], 1000), np.ones((1, 1000))
    chance, interval = estimates.probability_of_improvement(Scores.of(seeds), Scores.of(baseline))
    assert chance == 1 and interval == pytest.approx(stats.binomtest(3, 3).proportion_ci(), abs=1e-3)


def test_a_groups_table_of_routes_names_each_seed():
    run = episodes(route=["7"], ending=["completed"], success=[True], route_completion=[1.0])
    group = result("a", run, run)
    (table,) = CARLA.result_tables(group | {"episodes": episodes_of(group)})
    assert [row[:2] for row in (table.headings, *table.rows)] == [["route", "seed"], ["7", "0"], ["7", "1"]]


def test_a_groups_rate_per_km_is_its_total_count_over_its_total_distance():
    runs = [episodes(km=[1.0, 3.0], stops_per_km=[2.0, 0.0]), episodes(km=[4.0, 2.0], stops_per_km=[1.0, 0.5])]
    assert summarise_runs(runs)["stops_per_km"]["mean"] == pytest.approx(7 / 10)


def test_a_measure_that_some_episodes_or_seeds_lack():
    partly = [{"seed": 0, "return": 0.0, "lap_s": 10.0}, {"seed": 1, "return": 1.0, "lap_s": 20.0}]
    first = result("a", partly, episodes(**{"return": [0.0, 2.0]}), [partly[0], {"seed": 1, "return": 0.0}])
    assert first["summary"]["lap_s"]["mean"] == pytest.approx(40 / 3)
    assert "Only 2 of the seeds of a reported lap_s." in notes([first])
    second = result("b", [{"seed": 0, "return": 0.0}, {"seed": 1, "return": 0.0, "lap_s": 15.0}])
    assert compare_results(first, second)["measures"]["lap_s"]["difference"] == 5  # in the one episode that both have


def test_a_seed_that_reports_no_success_has_failed():
    lost, won = episodes(**{"return": [0.0, 0.0]}), episodes(**{"return": [1.0, 1.0]}, success=[True, True])
    results = [result("a", lost, won), result("b", lost, lost)]
    count_missing_successes(results, TaskSpec())
    assert [each["summary"]["success"]["mean"] for each in (*results, *results[0]["runs"])] == [0.5, 0, 0, 1]


def test_a_score_that_is_no_number_spoils_only_its_own_measure():
    run = episodes(**{"return": [1.0, 2.0]}, error=[1.0, math.nan])
    group = result("a", run, run)
    assert math.isnan(group["summary"]["error"]["mean"]) and group["summary"]["return"]["mean"] == 1.5
    assert list(compare_results(group, group)["measures"]) == ["return"]


def test_a_groups_scenarios_have_intervals_over_seeds_within_their_range():
    def run(passed):
        scenario = {"type": "Accident", "name": "a", "triggered": True, "passed": passed}
        return episodes(success=[passed] * 50, driving_score=[100.0 * passed] * 50, scenarios=[[scenario] * 2] * 50)

    runs = [{"run_seed": seed, "episodes": run(passed)} for seed, passed in enumerate([True, True, False])]
    figures = figures_of(runs, CARLA, CARLA.defaults)["scenarios"]["by_type"]["Accident"]
    for key, most in (("success", 1), ("pass_rate", 1), ("driving_score", 100)):
        assert figures[key] == {"mean": pytest.approx(most * 2 / 3), "ci95": [0, most]}


def test_a_breakdown_that_forgets_the_seeds_is_not_passed_off_as_over_seeds():
    class Forgetful(TaskSpec):
        def breakdowns(self, episodes, summarise):
            return {"doubled": summarise([{"return": 2 * each["return"]} for each in episodes])}

    group = result("a", *[episodes(**{"return": [1.0, 2.0]})] * 2, task=Forgetful())
    assert "doubled" not in group and group["runs"][0]["doubled"]["return"]["mean"] == 3
