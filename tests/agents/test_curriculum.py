"""The curriculum callback, on toys."""

from pathlib import Path

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch as th
from toys import Ledge

import manege
from manege import Bar, Curriculum, Stage
from manege.agents.methods.curriculum.callback import _terminated_without_success
from manege.agents.methods.curriculum.fitting import StageHistory, fit_switch
from manege.agents.methods.curriculum.indicators import Indicators
from manege.agents.methods.curriculum.switches import LinearSwitch, RecurrentSwitch
from manege.wrappers.task_score import success_of

WAGES = [{"wage": 1}, {"wage": 2}, {"wage": 3}]


def learner(n_envs=1, stages=WAGES, kind=manege.DDPG, workers=0, **options):
    venv = manege.make_vec_env("toys:Ledge-v0", n_envs, workers, seed=0, stages=stages)
    options = {"learning_starts": 5, "batch_size": 4, "buffer_size": 400} | options
    return kind("MlpPolicy", venv, policy_kwargs={"net_arch": [4, 4]}, seed=0, **options)


def stored(model, name="observations"):
    return getattr(model.replay_buffer, name)[: model.replay_buffer.size()]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stage_begins_when_each_episode_ends_and_falls_are_counted_over_all(workers):
    model = learner(
        2, [{"wage": 1}, {"wage": 2, "length": 3, "is_safe": True}, {"wage": 3, "length": 2}], workers=workers
    )
    curriculum = Curriculum(model, [Stage(steps=10), Stage(steps=14), Stage()])
    model.learn(36, callback=curriculum)
    assert stored(model)[..., 0].T.tolist() == [[1] * 8 + [2] * 6 + [3] * 4] * 2
    assert (curriculum.starts, curriculum.damage) == ({0: 0, 1: 10, 2: 24}, 2 * (2 + 0 + 2))
    model.env.close()


def test_a_worker_that_is_started_again_is_in_the_stage_of_the_others():
    venv = manege.make_vec_env("toys:Ledge-v0", 2, 1, seed=0, stages=WAGES, crash_file="crash")
    venv.set_attr("stage", 1)
    venv.set_attr("stage", 2)
    venv.reset()
    Path("crash").touch()
    observations, _, _, infos = venv.step(np.zeros((2, 1)))
    assert infos[0]["worker_restarted"] and observations[:, 0].tolist() == [3, 3]
    venv.close()


def test_a_skipped_first_stage_is_never_played():
    model = learner()
    model.learn(6, callback=Curriculum(model, [Stage(steps=0), Stage(steps=-1), Stage()]))
    assert set(stored(model)[:, 0, 0]) == {3}


def test_a_short_test_resets_the_count_and_the_target_takes_all_its_tests():
    results, played = iter([9, 1, 9, 9, 9, 9, 10, 0, 2, 10, 10]), []

    def test(stage):
        played.append(stage)
        return {"duration": next(results)}

    model, bar = learner(), Bar("duration", 5, tests=2)
    stages = [Stage(until=bar), Stage(until=bar), Stage()]
    curriculum = Curriculum(model, stages, test=test, test_every=2, target=Bar("duration", 7, tests=3), stop=True)
    model.learn(400, callback=curriculum)
    assert played == [0] * 4 + [1] * 2 + [2] * 5
    assert (curriculum.damage_to_target, model.num_timesteps) == (22, 89)


@pytest.mark.parametrize("kind", [manege.DDPG, sb3.TD3, sb3.SAC])
def test_reassessing_rewrites_the_buffer_and_the_steps_of_episodes_that_lag_behind(kind):
    model = learner(3, kind=kind, buffer_size=24)  # eight rows, so it wraps
    model.learn(33, callback=Curriculum(model, [Stage(steps=27), Stage(steps=0), Stage(reassess=Ledge(3).rewards_of)]))
    assert set(stored(model)[..., 0].ravel()) == {1}
    np.testing.assert_equal(stored(model, "rewards"), 3 * (stored(model)[..., 1] + 1))


@pytest.mark.parametrize(("networks", "buffer"), [(True, False), (False, True)])
def test_a_stage_inherits_what_it_chooses(networks, buffer):
    model = learner(learning_starts=10)
    curriculum = Curriculum(model, [Stage(steps=20), Stage(networks=networks, buffer=buffer)])
    before = th.nn.utils.parameters_to_vector(model.learn(20, callback=curriculum).policy.parameters())
    model.gradient_steps = 0
    model.learn(4, callback=curriculum, reset_num_timesteps=False)
    assert th.equal(th.nn.utils.parameters_to_vector(model.policy.parameters()), before) == networks
    assert bool(model.critic.optimizer.state) == networks and len(stored(model)) == (24 if buffer else 4)
    if not networks:
        th.testing.assert_close(model.critic.state_dict(), model.critic_target.state_dict())


def test_the_indicators_by_hand_and_across_stages():
    model = learner(gamma=0.5, gradient_steps=0).learn(40)
    with th.no_grad():
        for values in (*model.critic.parameters(), *model.critic_target.parameters()):
            values.zero_()
        model.critic_target.qf0.rest[-1].bias += 2
        indicators = Indicators(model, "length", 10)
        model.critic.qf0.rest[-1].bias += 4
    model._n_updates += 8
    # Q is 2 everywhere. The TD targets of the four steps are 1 + 1, 2 + 1, 3 + 1 and 4.
    assert indicators.after({"length": 4}) == pytest.approx([0.4, 1.25 * 64 / 600, 0.001 * 16 / 2 / 8], rel=0.08)
    assert indicators.after({"length": 10})[[0, 2]] == pytest.approx([1, 0.001])


def test_a_linear_switch_reads_signs_as_bits_and_may_skip_but_not_go_back():
    switch = LinearSwitch([1, 0, 0, -0.3, 1, 0, 0, -0.8], 3)
    assert [switch(np.array([[1, 0, 0], [duration, 9, 9]])) for duration in (0.2, 0.5, 0.9)] == [0, 1, 2]
    assert (switch(np.zeros((0, 3))), LinearSwitch([0, 0, 0, 1], 2)(np.zeros((0, 3)))) == (0, 1)
    for lengths, expected in (([2, 5, 1, 9, 1], [0, 0, 1, 1, 2]), ([9, 1], [0, 2])):
        model, results = learner(), iter(lengths)
        options = {"test": lambda _, results=results: {"length": next(results)}, "test_every": 1, "switch": switch}
        curriculum = Curriculum(model, [Stage()] * 3, indicators=Indicators(model, "length", 10), **options)
        model.learn(4 * len(lengths) + 1, callback=curriculum)
        assert curriculum.history[:, 0].tolist() == expected


def test_a_recurrent_switch_learns_a_rule_that_takes_two_tests_and_survives_as_a_list_of_numbers():
    """The teacher names stage 1 just when the TD error has fallen, which one test alone cannot tell."""
    rng = np.random.default_rng(0)
    th.manual_seed(0)

    def lesson():
        indicators = rng.uniform(size=(40, 3)) * (1, 0.5, 0.003)
        fell = np.diff(indicators[:, 1], prepend=0) < 0
        return StageHistory(indicators, np.append(0, fell[:-1]))

    switch, accuracy = fit_switch([lesson() for _ in range(10)], 2, n_updates=1000)
    restored, new = RecurrentSwitch.of(switch.weights(), 2), lesson()
    assert accuracy > 0.9 and np.mean([restored(new.indicators[:k]) == new.stages[k] for k in range(40)]) > 0.85


@pytest.mark.parametrize(
    ("info", "is_damage"),
    [
        ({}, True),
        ({"is_success": True}, False),
        ({"measures": {"success": True}}, False),
        ({"is_success": True, "measures": {"success": False}}, True),
    ],
)
def test_damage_goes_by_the_success_that_validation_counts(info, is_damage):
    assert _terminated_without_success(info) == (not success_of(info)) == is_damage
