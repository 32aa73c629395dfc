"""The planner from the command line."""

from pathlib import Path

import numpy as np
import pytest
from commands import ROOT, SMALL_ENVS, evaluate, final_state, learned, place, read_json, train

import manege
from manege.envs.drone.picture import FORECAST, PLAN, TRUE_PATH
from manege.training.config.resolve import resolve

SHIPPED = ROOT / "pretrained" / "mpc-drone"
SMALL = f"--algo mpc --n-envs 4 {SMALL_ENVS['drone']} algo.n_steps=8 algo.batch_size=16"
SMALL += " algo.forecaster_steps=64 algo.imitation_steps=64"
SWING = "--algo mpc --env Pendulum-v1 --set algo.problem_class=swing_up:SwingUp"


@pytest.fixture(scope="module")
def shipped():
    return manege.load_policy(SHIPPED)


@pytest.fixture(autouse=True)
def _examples_can_be_imported(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")


@pytest.mark.slow
def test_a_run_resumes_exactly_in_each_phase_and_stage():
    stages = "algo.curriculum.stages=[{steps: 32, env: {mobility: 0.5}}, {networks: false}]"
    flags = f"{SMALL} run.checkpoint_every=32 run.keep_checkpoints=9 run.eval_every=0"
    assert train(flags, stages, "-n", 192, "--run-dir", "run") == 0
    logged = [{key.partition("/")[2] for key in row} for row in learned("run")]
    assert [("position_error" in keys, "imitation_loss" in keys, "clip_fraction" in keys) for keys in logged] == [
        *[(True, False, False)] * 2,
        *[(False, True, False)] * 2,
        *[(False, False, True)] * 2,
    ]
    for step in (32, 96, 160):
        assert train(f"--resume {place(step)} --run-dir {step}") == 0
        np.testing.assert_equal(final_state(str(step)), final_state("run"))


@pytest.mark.slow
def test_the_shipped_policy_catches_more_than_its_baseline_and_is_told_by_object_and_difficulty(shipped, capsys):
    assert evaluate(f"{SHIPPED} --seed 1 --json full.json --video catch.mp4") == 0
    full = read_json("full.json")
    changes = {"algo": {"forecast": "Position", "sampler": "uniform", "n-candidates": 300}}
    baseline = manege.run_evaluation(shipped, changes=changes, seed=1)
    assert full["summary"]["success"]["mean"] > max(0.9, 1.28 * baseline["summary"]["success"]["mean"])
    assert (baseline["algo_settings"]["n_candidates"], shipped.model.policy.n_candidates) == (300, 100)
    assert {episode["room"].partition("-")[0] for episode in full["episodes"]} == {"test"}
    for key, groups in full["success_by"].items():
        for name, group in groups.items():
            mine = [episode["success"] for episode in full["episodes"] if episode[key] == name]
            assert (group["episodes"], group["mean"]) == (len(mine), pytest.approx(np.mean(mine)))
    assert "success by object" in capsys.readouterr().out and Path("catch.mp4").stat().st_size > 1000


@pytest.mark.slow
def test_the_search_beats_the_samplers_single_guess_for_a_weaker_drone(shipped):
    searching, guessing = (
        manege.run_evaluation(shipped, changes={"algo.n_candidates": count, "env.mobility": 0.6}, episodes=300, seed=1)
        for count in (100, 1)
    )
    assert manege.compare_results(searching, guessing)["measures"]["success"]["difference_ci95"][0] > 0


@pytest.mark.parametrize("preset", [None, "unseen", "thor", "paper"])
def test_no_checkpoint_with_an_untrained_sampler_can_become_the_best(preset):
    plan = resolve("mpc", "drone", preset)
    assert plan.run.eval_every > plan.algo.forecaster_steps + plan.algo.imitation_steps


def test_the_paper_preset_keeps_the_published_cost_and_labels():
    plan = resolve("mpc", "drone", "paper")
    assert (plan.algo.problem_class, plan.algo.horizon, plan.algo.forecaster_action_scale) == ("Catching", 3, 1)
    assert plan.algo.search_deviation == 0
    assert (plan.settings.env["label_steps"], plan.settings.env["expert_horizon"]) == (0, 3)


def test_it_acts_on_its_observations_alone_and_shows_what_it_means_to_do(shipped):
    env = shipped.make_env()
    observation, _ = env.reset(seed=0)
    assert observation.keys() == {"frames", "poses", "state"}
    for _ in range(8):  # until its path shows behind the object
        observation = env.step(shipped.predict(observation, deterministic=True)[0])[0]
    action, _ = shipped.predict(observation, deterministic=True)
    picture = shipped.illustrate(env.render(), observation)
    assert all(
        (np.abs(picture[100:] - np.array(colour)).max(axis=2) < 30).any() for colour in (TRUE_PATH, FORECAST, PLAN)
    )
    blind, _ = shipped.predict(observation | {"frames": 0 * observation["frames"]}, deterministic=True)
    assert env.action_space.contains(action) and np.abs(blind - action).max() > 0.01


def test_the_kalman_filters_memory_travels_with_the_policy_and_ends_with_an_episode(shipped):
    policy, venv = shipped.changed({"algo.forecast": "kalman"}), manege.make_vec_env("drone", 2, seed=0)
    actions, state = policy.predict(venv.reset(), deterministic=True)
    observations = venv.step(actions)[0]
    going_on = policy.predict(observations, state, np.array([True, False]), deterministic=True)[0]
    assert (going_on == policy.predict(observations, deterministic=True)[0]).all(axis=1).tolist() == [True, False]


def test_a_trained_sampler_can_be_put_aside_and_taken_up_again(shipped):
    uniform = shipped.changed({"algo.sampler": "uniform", "algo.horizon": 2})
    network = uniform.changed({"algo.sampler": "learned"}).model.policy
    assert (network.sampler, network.horizon) == ("learned", 2)


def test_a_run_too_short_to_train_its_sampler_says_so(caplog):
    assert train(f"{SMALL} run.eval_every=0 -n 32") == 0 and "stays untrained" in caplog.text


def test_a_users_own_problem_is_a_run_like_any_other():
    assert train(f"{SWING} algo.n_candidates=100 algo.rounds=1 algo.horizon=1 run.eval_every=0 -n 2 --run-dir run") == 0
    far, near = (
        manege.run_evaluation("run", episodes=6, changes={"algo.horizon": horizon})["summary"]["return"]["mean"]
        for horizon in (15, 1)
    )
    assert far > -400 and near < far - 200
    with pytest.raises(manege.InputError, match="trained no sampler"):
        manege.load_policy("run").changed({"algo.sampler": "learned"})


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--algo mpc --env Pendulum-v1", "algo.problem_class=my_module:MyProblem"),
        ("--algo mpc --env Pendulum-v1 --set algo.problem_class=os:system", "no subclass of ControlProblem"),
        ("--algo mpc --env Pendulum-v1 --set algo.problem_class=Catching", "need its observations"),
        (SWING.replace("Pendulum-v1", "CartPole-v1"), "a bounded vector"),
        (f"{SWING} algo.forecaster_steps=10", "nothing to learn"),
        (f"{SWING} algo.normalize=true", "raw observations"),
        (f"{SMALL} env.image_size=20", "that 8 divides"),
        (f"{SMALL} algo.forecast=kalman", "no forecaster's memory"),
        (f"{SMALL} algo.forecaster_steps=0", "never be trained"),
    ],
)
def test_a_bad_planner_is_refused_before_anything_is_written(flags, words, capsys):
    assert train(f"{flags} --run-dir run") == 2
    assert words in capsys.readouterr().err and not Path("run").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--set algo.horizn=5", "Did you mean algo.horizon"),
        ("--set algo.n_candidates=0", "greater than 0"),
        ("--export policy.onnx", "no export"),
    ],
)
def test_a_bad_evaluation_is_refused(flags, words, capsys):
    assert evaluate(f"{SHIPPED} {flags}") == 2 and words in capsys.readouterr().err
