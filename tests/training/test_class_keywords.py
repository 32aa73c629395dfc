"""A class that the user names gets its own keywords, and none that a recipe set for another class."""

from pathlib import Path

import pytest
from commands import train

import manege
from manege.training.config.resolve import continued, resolve

EXTRACTOR, KEYWORDS = "algo.policy_kwargs.features_extractor_class", "algo.policy_kwargs.features_extractor_kwargs"


def network(changes, file=None, algo="ppo", env="carla"):
    if file is not None:
        Path("mine.yaml").write_text(file)
    return resolve(algo, env, config=file and "mine.yaml", changes=changes).settings.algo["policy_kwargs"]


def test_a_users_extractor_and_optimiser_train_over_a_recipe_that_has_others(caplog):
    caplog.set_level("INFO")
    own = f"{EXTRACTOR}=NatureCNN {KEYWORDS}.features_dim=4 algo.policy_kwargs.optimizer_class=optim.RMSprop"
    assert train(f"--algo ba3c --env atari --n-envs 1 -n 8 --run-dir run --set {own} run.eval_every=0") == 0
    policy = manege.load_policy("run").model.policy
    assert policy.features_extractor_kwargs == {"features_dim": 4} and type(policy.optimizer).__name__ == "RMSprop"
    assert caplog.text.count("are left out: convolutions") == 1


@pytest.mark.parametrize("name", ["FusionExtractor", "manege.agents.networks:FusionExtractor"])
def test_the_recipes_own_class_keeps_its_keywords_in_any_spelling(name):
    assert network({EXTRACTOR: name}) == network({}) | {"features_extractor_class": name}
    assert "features_extractor_kwargs" not in network({EXTRACTOR: "mine:FusionExtractor"})


def test_keywords_in_the_users_file_stay_unless_it_gave_them_to_another_class():
    keywords = f"{KEYWORDS}: {{depth: 2}}"
    assert network({EXTRACTOR: "mine:Deep"}, keywords)["features_extractor_kwargs"] == {"depth": 2}
    both = f"{keywords}\n{EXTRACTOR}: mine:Deep"
    assert network({f"{KEYWORDS}.width": 3}, both)["features_extractor_kwargs"] == {"depth": 2, "width": 3}
    assert network({EXTRACTOR: "mine.Deep"}, both)["features_extractor_kwargs"] == {"depth": 2}
    assert network({EXTRACTOR: "mine:Wide", f"{KEYWORDS}.width": 3}, both)["features_extractor_kwargs"] == {"width": 3}


def test_a_users_policy_class_gets_only_its_own_keywords_and_sb3s_names_share_theirs():
    mine = {"algo.policy": "mine:Policy", "algo.policy_kwargs.width": 3}
    assert network(mine) == network(mine, algo="dmc", env="doudizhu") == {"width": 3}
    assert network({"algo.policy": "MultiInputPolicy"}) == network({}) != {}


@pytest.mark.parametrize(
    ("algo", "class_key", "keywords_key"),
    [
        ("sac", "algo.replay_buffer_class", "algo.replay_buffer_kwargs"),
        ("a2c", "algo.rollout_buffer_class", "algo.rollout_buffer_kwargs"),
        ("mpc", "algo.problem_class", "algo.policy_kwargs.problem_kwargs"),
        ("mpc", "algo.policy_kwargs.forecaster_class", "algo.policy_kwargs.forecaster_kwargs"),
    ],
)
def test_a_run_that_takes_after_another_leaves_a_replaced_classs_keywords_behind(algo, class_key, keywords_key):
    source = resolve(algo, "drone", changes={class_key: "mine:Old", f"{keywords_key}.old_keyword": 1})
    assert "old_keyword" in str(continued(source, {class_key: "mine:Old"}).algo)
    assert "old_keyword" not in str(continued(source, {class_key: "mine:New"}).algo)
