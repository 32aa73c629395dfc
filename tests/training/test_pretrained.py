"""Every folder of pretrained/ loads, and some test sees it play well."""

import pytest
from commands import ROOT

import manege

# Playing is costly, so each is judged once, among the tests of its task.
JUDGES = {
    "combination_q-doudizhu": "test_card_runs.py::test_the_shipped_combination_q_beats_the_rule_player",
    "ddpg_curriculum-leo": "test_curriculum_runs.py::test_the_shipped_leo_walks",
    "dmc-doudizhu": "test_card_runs.py::test_the_shipped_policy_beats_the_rule_player",
    "dmc-doudizhu-bidding": "test_card_runs.py::test_the_shipped_bidder_earns_more_than_with_random_bids",
    "mpc-drone": "test_drone_runs.py::test_the_shipped_policy_catches_more_than_its_baseline",
    "ppo_gail-carla": "test_main_job.py::test_the_shipped_policy_drives_test_towns",
    "ppo_gail-carla-cameras": "test_camera_runs.py::test_the_shipped_policy_drives_a_test_town",
    "ppo_gail-carla-leaderboard": "test_objects_runs.py::test_the_shipped_policy_passes_most_scenarios",
    "ppo_gail-carla-objects": "test_objects_runs.py::test_the_shipped_policy_heeds_traffic",
    "ppo_gail-carla-traffic": "test_main_job.py::test_the_shipped_traffic_policy_heeds_traffic",
    "recurrent_ppo-football": "test_football_runs.py::test_the_shipped_policy_scores",
}
FOLDERS = {path.name for path in (ROOT / "pretrained").iterdir() if path.is_dir()}


@pytest.mark.parametrize("name", sorted(FOLDERS | JUDGES.keys()))
def test_a_shipped_policy_loads_and_has_a_test_of_its_play(name):
    assert name in JUDGES, f"Write a test that sees pretrained/{name} play well, and name it in JUDGES."
    file, _, test = JUDGES[name].partition("::")
    source = (ROOT / "tests" / "training" / file).read_text()
    assert f"\ndef {test}" in source and f'"{name}"' in source
    policy = manege.load_policy(ROOT / "pretrained" / name)
    assert all(values.isfinite().all() for values in policy.model.policy.parameters())
