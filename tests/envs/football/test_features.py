"""Features, masks, rewards and networks, on scenes that need no engine."""

from typing import get_args

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from manege.agents.tasks.football.networks import ParisExtractor, PooledExtractor
from manege.agents.tasks.football.policy import FootballPolicy
from manege.envs.football import egocentric
from manege.envs.football.definitions import ACTIONS
from manege.envs.football.features import feature_space, features
from manege.envs.football.masks import action_mask
from manege.envs.football.picture import draw
from manege.envs.football.reward import reward_terms
from manege.envs.football.scene import CARD, NOBODY, PRESENT, ROLE, Scene
from manege.envs.football.settings import FootballSettings, MaskRule
from manege.envs.football.zones import X_M, Y_M, zone_of

SEEDS = st.integers(0, 2**32 - 1)
KICKS = {"long_pass", "high_pass", "short_pass", "shot"}
RELEASES = {"release_direction", "release_sprint", "release_dribble"}


def random_scene(seed):
    rng = np.random.default_rng(seed)

    def team():
        size = rng.integers(1, 12)
        motion = rng.uniform((-1.1, -0.45, -0.01, -0.01, 0), (1.1, 0.45, 0.01, 0.01, 1), (size, 5))
        return np.column_stack([motion, rng.random((size, 2)) < (0.2, 0.9), rng.integers(10, size=size)])

    teams = team(), team()
    return Scene(
        ball=rng.uniform((-1.1, -0.45, 0, -0.05, -0.05, -1), (1.1, 0.45, 5, 0.05, 0.05, 1)),
        teams=teams,
        controlled=tuple(int(rng.integers(len(each))) for each in teams),
        sticky=rng.random((2, 10)) < 0.2,
        owner=int(rng.integers(-1, 2)),
        owning_player=0,
        mode=int(rng.integers(7)),
        score=tuple(rng.integers(6, size=2).tolist()),
        steps_left=int(rng.integers(100)),
    )


def attack(x=0.7, y=0.1, held=(), **changes):
    """Two against two, with one of theirs sent off."""
    ours = np.array([[-1, 0, 0, 0, 0, 0, 1, 0], [0.7, 0.1, 0.003, -0.004, 0.25, 0, 1, 9]])
    theirs = np.array([[1, 0.5, 0, 0.01, 0.5, 0, 1, 0], [0.7, 0.11, 0, 0, 0, 1, 0, 1]])
    sticky = np.zeros((2, 10), bool)
    sticky[0, list(held)] = True
    scene = Scene(np.array([x, y, 0.1, 0.03, 0.04, 0.5]), (ours, theirs), (1, NOBODY), sticky, 0, 1, 0, (2, 1), 25)
    return scene._replace(**changes)


def test_features_are_those_worked_by_hand():
    seen = features(attack(0.73, 0.14, held=(4, 8)), 100, ["sticky"])
    role = [0] * 9 + [1]
    assert seen["player"] == pytest.approx([1] * 9 + [0, 0.7, 0.1, 0.3, -0.4, 0.5, *role, 1, 0.25, 0, 1])
    assert seen["ball"] == pytest.approx([0.73, 0.14, 0.1, 0, 0, 0, 1, 0, 0, 0.03, 0.04, 0.6, 0.8, 10, 1, 0.05, 1, 1])
    assert seen["match"] == pytest.approx([1 / 3, 0.25, 1, *[0] * 6, 0, 0, 0, 0, 1, 0, 0, 0])
    assert seen["right_closest"] == pytest.approx([2, 1, 0, 1, 1, 1, 0.5])
    assert seen["right_team"][0].tolist() == [*seen["right_closest"], 1] and not seen["right_team"][1:].any()
    assert seen["left_team"][:, 0].tolist() == [-2] + [0] * 9


@pytest.mark.parametrize(
    ("x", "y", "zone"),
    [
        (-0.9, 0, 0),
        (-0.9, 0.3, 1),
        (-0.64, 0, 1),
        (-0.2, 0.4, 2),
        (0.2, 0, 2),
        (1, 0.26, 3),
        (0.64, 0, 4),
        (0, 0.42, 5),
    ],
)
def test_zones_have_the_published_borders(x, y, zone):
    assert zone_of(x, y) == zone


@pytest.mark.parametrize(
    ("rule", "scene", "is_far", "forbidden"),
    [
        ("possession", attack(), False, {"sliding"}),
        ("possession", attack(owner=1), False, KICKS | {"dribble"}),
        ("possession", attack(owner=NOBODY), True, KICKS | {"dribble"}),
        ("possession", attack(owner=NOBODY, mode=3), True, {"sliding"}),
        ("sticky", attack(), False, RELEASES),
        ("sticky", attack(held=(2, 8, 9)), False, {"sliding"}),
        ("shooting", attack(), False, {"long_pass", "high_pass"}),
        ("shooting", attack(0.6), False, {"shot"}),
        ("shooting", attack(0.9, 0.3), False, {"shot"}),
        ("long_shots", attack(0.75, 0), False, set()),
        ("long_shots", attack(0.75, 0.15), False, {"shot"}),
        ("crosses", attack(0.9, -0.35), False, {"long_pass", "short_pass", "shot", "dribble"}),
        ("set_pieces", attack(1, 0.42, mode=4), True, set(ACTIONS) - {"idle"} - KICKS | {"shot"}),
        ("set_pieces", attack(-1, 0.42, mode=4), True, set()),
        ("set_pieces", attack(0.8, 0, mode=6), True, set(ACTIONS) - {"idle", "shot"}),
    ],
)
def test_each_rule_forbids_what_it_should(rule, scene, is_far, forbidden):
    assert {name for name, is_legal in zip(ACTIONS, action_mask(scene, is_far, [rule])) if not is_legal} == forbidden
    assert action_mask(scene, is_far, []).all()


@given(SEEDS, st.sets(st.sampled_from(get_args(MaskRule))))
def test_any_scene_fits_the_space_from_either_side_and_leaves_an_action(seed, rules):
    scene = random_scene(seed)
    np.testing.assert_equal(tuple(scene.mirrored().mirrored()), tuple(scene))
    for side in (scene, scene.mirrored()):
        seen = features(side, 100, rules)
        assert feature_space().contains(seen) and seen["action_mask"][0]
        assert seen["right_team"][:, -1].sum() == side.teams[1][:, PRESENT].sum()


def test_the_reward_is_that_worked_by_hand():
    before, after = attack(score=(1, 1)), attack()
    after.teams[0][0, CARD] = 1
    assert reward_terms(before, after, True, FootballSettings()) == (5, 5, 0.006, -1, 0)
    assert reward_terms(after, after, False, FootballSettings()) == (0, 0, 0.006, 0, 0)


def test_progress_is_paid_for_the_balls_way_in_play_alone():
    def progress(after):
        return reward_terms(attack(0.5, 0), after, False, FootballSettings(progress_reward=2)).progress

    assert progress(attack(0.75, 0)) == pytest.approx(0.5)
    assert progress(attack(1, 1.5 * X_M / Y_M)) == pytest.approx(0)  # 2.5 from one goal, and 1.5 from the other
    assert progress(attack(0, 0, score=(3, 1))) == progress(attack(0.9, 0, mode=2)) == 0


def test_the_view_is_that_worked_by_hand():
    scene = attack(0.7 + 3 / X_M, 0.1 + 4 / Y_M)
    seen = egocentric.view(scene, np.zeros(egocentric.ORDERS_SIZE), 100)
    length = np.log(1 + 5 / 4)
    assert seen[5:9] == pytest.approx([0.7, 0.4, 0.003 * X_M / 0.5, -0.004 * Y_M / 0.5])
    assert seen[10:15] == pytest.approx([0.6 * length, 0.8 * length, length - 1, 0.6, 0.8], abs=1e-5)
    rows = seen[egocentric.OWN_SIZE + egocentric.BALL_SIZE : egocentric.PLACES_SIZE].reshape(7, -1)
    assert rows.any(axis=1).tolist() == [True] + [False] * 5 + [True]  # a team-mate, and their keeper
    assert seen[egocentric.PLACES_SIZE :][:4].tolist() == [0, 0, 1, 0]  # the active player has the ball


@given(SEEDS)
def test_the_view_fits_its_space_and_does_not_read_the_players_order(seed):
    scene, orders = random_scene(seed)._replace(owner=1), np.zeros(egocentric.ORDERS_SIZE)
    scene.teams[1][:, ROLE] = np.arange(len(scene.teams[1]))  # one keeper
    own = len(scene.teams[0]) - 1 - scene.controlled[0]
    backwards = scene._replace(teams=tuple(team[::-1].copy() for team in scene.teams), controlled=(own, NOBODY))
    seen = egocentric.view(scene, orders, 100)
    assert egocentric.view_space()["view"].contains(seen)
    np.testing.assert_array_equal(seen, egocentric.view(backwards, orders, 100))


def test_a_kick_is_remembered_for_some_steps_after_its_order():
    orders = np.zeros(egocentric.ORDERS_SIZE)
    for name in ("shot", "shot", "left"):
        egocentric.remember_order(orders, ACTIONS.index(name))
    assert orders[:19].nonzero()[0].tolist() == [1]
    assert orders[19:] == pytest.approx([0, 0, 0, 0.85, 0, 0, 0, 0.5 * (0.85 + 0.85**2)])


@given(SEEDS, st.booleans())
def test_what_one_side_gains_the_other_loses(seed, is_final_whistle):
    before, after = random_scene(seed), random_scene(seed + 1)
    after = after._replace(mode=0, score=before.score) if seed % 2 else after
    left = reward_terms(before, after, is_final_whistle, FootballSettings(progress_reward=1))
    right = reward_terms(before.mirrored(), after.mirrored(), is_final_whistle, FootballSettings(progress_reward=1))
    assert not np.add(left, right).any()


def test_a_frame_can_be_drawn_on():
    assert draw(random_scene(0), 100).flags.writeable


@given(SEEDS)
def test_the_default_network_does_not_read_the_players_order(seed):
    th.manual_seed(0)
    network, scene = PooledExtractor(feature_space()), random_scene(seed)
    own = len(scene.teams[0]) - 1 - scene.controlled[0]
    backwards = scene._replace(teams=tuple(team[::-1].copy() for team in scene.teams), controlled=(own, NOBODY))
    seen = [features(each, 100, []) for each in (scene, backwards, random_scene(seed + 1))]
    same, reordered, other = network({key: th.tensor(np.array([each[key] for each in seen])) for key in seen[0]})
    assert th.allclose(same, reordered, atol=1e-5) and not th.allclose(same, other, atol=1e-2)


def test_the_published_network_has_its_size_and_a_weight_for_each_added_input():
    keywords = {"features_extractor_class": ParisExtractor, "lstm_hidden_size": 256, "head_width": 164}
    policy = FootballPolicy(feature_space(), spaces.Discrete(len(ACTIONS)), lambda _: 1e-4, **keywords)
    assert sum(weights.numel() for weights in policy.parameters()) == 846_484 + 17 * 256
    assert sum(len(group["params"]) for group in policy.optimizer.param_groups) == len(list(policy.parameters()))
