import numpy as np
import pytest
from commands import CUE, evaluate, train
from scipy import stats

import manege
from manege.training.common.seeds import PURPOSES, first_seed
from manege.training.evaluation.episodes import play_episodes
from manege.training.evaluation.predictors import Expert
from manege.training.evaluation.summary import bootstrap_interval, summarise


def test_the_interval_of_a_mean_is_close_to_students():
    values = np.random.default_rng(0).normal(5, 2, 200)
    assert bootstrap_interval(values) == pytest.approx(
        stats.t.interval(0.95, 199, values.mean(), stats.sem(values)), abs=0.03
    )


def test_a_summary_has_numbers_only_and_counts_a_missing_success_as_failure():
    summary = summarise([{"return": 1.0, "town": "a", "success": True}, {"return": 3.0, "town": "b"}])
    assert {key: measure["mean"] for key, measure in summary.items()} == {"success": 0.5, "return": 2}


def test_episodes_do_not_depend_on_the_number_of_environments():
    results = []
    for n_envs in (2, 5):
        venv = manege.make_vec_env("carla", n_envs=n_envs, town="test-0", route_length=40, route_junctions=0)
        results.append(play_episodes(Expert(venv, "carla"), venv, 5, first_seed=11))
    assert results[0] == results[1] and len({episode["length"] for episode in results[0]}) > 2


def test_no_two_runs_or_purposes_share_episode_seeds():
    starts = sorted(first_seed(seed, purpose) for seed in range(5) for purpose in PURPOSES)
    assert np.diff(starts).min() > 10_000


def test_the_table_of_one_episode_promises_no_intervals(capsys):
    assert evaluate("random --env toys:Cue-v0 --episodes 1") == 0
    assert "One episode from seed 0" in capsys.readouterr().out


def test_a_device_may_be_named_in_capitals():
    assert train(f"{CUE} -n 32 --device CPU --run-dir run") == 0
    assert evaluate("run --device CPU --episodes 1") == 0
