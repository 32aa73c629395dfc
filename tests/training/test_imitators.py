"""An imitator's best checkpoint is like its expert, and the default recipes fit each other."""

import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from commands import ROOT, train
from corridor import store_of

import manege
from manege.agents.demos.store import DemonstrationWriter
from manege.training.build.models import build_model
from manege.training.config.resolve import resolve
from manege.training.evaluation.episodes import play_episodes
from manege.training.evaluation.likeness import Likeness, energy_coefficient
from manege.training.loop.callbacks.evaluation import EvaluationCallback

CORRIDOR = "corridor:Corridor-v0"


def likeness_of(player, demonstrations, venv, n_episodes=8):
    likeness = Likeness(demonstrations, venv)
    play_episodes(player, venv, n_episodes, first_seed=5, callbacks=[likeness])
    return likeness.measure()


def by_rule(rule):
    return SimpleNamespace(predict=lambda observations, *_: (rule(observations), None))


def test_the_energy_coefficient_by_hand():
    points = th.tensor([[0.0], [2], [1], [5]])  # 2.5 across on average; 1 and 2 within
    assert energy_coefficient(th.cdist(points, points), 2) == pytest.approx(1 - 3 / 5)


def test_a_driver_at_the_experts_speed_is_more_like_it_than_a_better_paid_one():
    keys = {"town": "train-0", "time_limit": 15, "birdview_size": 16}
    changes = {f"env.{key}": value for key, value in (keys | {"expert_speed": 3}).items()}
    manege.run_evaluation("expert", "carla", changes=changes, episodes=8, record="demos")
    likenesses = {}
    for speed in (1, 3, 6):
        venv = manege.make_vec_env("carla", 8, expert_speed=speed, **keys)
        driver = by_rule(lambda _, venv=venv: np.stack(venv.env_method("expert_action")))
        likenesses[speed] = likeness_of(driver, manege.Demonstrations("demos"), venv)
    assert likenesses[3] > max(likenesses[1], likenesses[6]) + 0.02


def test_likeness_needs_the_right_action_in_each_state_and_the_experts_ending():
    manege.run_evaluation("expert", "toys:Cue-v0", episodes=64, record="cues")
    cues, venv = manege.Demonstrations("cues"), manege.make_vec_env("toys:Cue-v0", 64)
    right, shifted = (
        likeness_of(by_rule(lambda seen, shift=shift: (seen.argmax(axis=1) + shift) % 4), cues, venv, 64)
        for shift in (0, 1)
    )
    assert right > 0.99 > 0.95 > shifted

    walks, venv = store_of([(4, True), (5, True)]), manege.make_vec_env(CORRIDOR, 8)
    assert likeness_of(by_rule(lambda seen: np.full(8, 2)), walks, venv) > 0.9
    dawdling = manege.make_vec_env(CORRIDOR, 8, dawdle=1)
    assert 0.3 < likeness_of(by_rule(lambda _: np.array(dawdling.env_method("expert_action"))), walks, dawdling) < 0.6
    assert likeness_of(by_rule(lambda seen: np.where(seen[:, 0] > 0.8, 1, 2)), walks, venv) == 0


@pytest.mark.slow
def test_the_best_checkpoint_copies_an_expert_that_the_task_pays_badly():
    """The expert always gives a wrong answer, so the return of a pupil that began well falls as it learns."""
    venv = manege.make_vec_env("toys:Cue-v0", 1)
    with DemonstrationWriter("demos", venv.observation_space, venv.action_space, {}) as writer:
        writer.add_episode([writer.pack(np.eye(4)[cue % 4], (cue + 2) % 4) for cue in range(8)], np.eye(4)[0], None)
    flags = "--algo bc --env toys:Cue-v0 -n 512 --set algo.batch_size=2 run.eval_episodes=8"
    assert train(f"{flags} algo.learning_rate=3e-4 run.eval_every=0 --run-dir well-paid") == 0
    flags += " algo.learning_rate=8e-4 run.eval_every=64 run.keep_checkpoints=9"
    assert train(f"{flags} --demos demos --init-from well-paid --run-dir run") == 0
    checkpoints = manege.load_policy("run").folder.checkpoints
    assert max(checkpoint.score[-1] for checkpoint in checkpoints.scan()[0] if checkpoint.score) > 4
    actions, _ = manege.load_policy("run").predict(np.eye(4), deterministic=True, action_masks=np.ones((4, 4), bool))
    assert actions.tolist() == [2, 3, 0, 1]


@pytest.mark.parametrize(
    ("algorithm", "task", "preset", "changes", "expected"),
    [
        ("ppo_gail", "carla", None, {}, True),
        ("bc", "carla", None, {}, True),
        ("ppo_gail", "Pendulum-v1", None, {}, True),
        ("ppo_gail", "carla", "traffic", {}, False),  # most of its reward is the task's
        ("ppo_gail", "carla", None, {"run.best_by": "task"}, False),
        ("ppo", "carla", None, {"algo.bc_weight": 0.1}, False),
    ],
)
def test_likeness_ranks_the_runs_that_only_imitate(algorithm, task, preset, changes, expected):
    assert resolve(algorithm, task, preset, changes=changes).ranks_by_likeness == expected


def test_among_checkpoints_that_are_like_enough_the_tasks_measures_decide():
    validation = SimpleNamespace(plan=resolve("ppo_gail", "carla"))
    unsteady, steady, unlike = (
        EvaluationCallback._score(validation, {"likeness": likeness, "success": 1.0, "return": value})
        for likeness, value in ((0.986, 520), (0.978, 580), (0.9, 600))
    )
    assert steady > unsteady > unlike


def test_likeness_is_refused_with_no_demonstrations(capsys):
    assert train("--algo ppo --env toys:Cue-v0 --set run.best_by=likeness") == 2
    assert "no demonstrations to be like" in capsys.readouterr().err


def test_an_older_run_goes_on_ranking_by_the_measures_of_its_stored_scores():
    shutil.copytree(ROOT / "tests" / "stored" / "format-1", "run")
    assert train("--resume run -n 96 --set run.eval_every=32") == 0
    latest, _ = manege.load_policy("run").folder.checkpoints.latest()
    assert len(latest.score) == 3  # success, route completion and return


@pytest.mark.parametrize(("task", "keys"), [("Pendulum-v1", {}), ("CartPole-v1", {}), ("carla", {"town": "train-0"})])
def test_the_default_recipes_build_the_same_policy(task, keys):
    venv = manege.make_vec_env(task, 8, **keys)
    built = set()
    for algorithm in ("bc", "ppo", "ppo_gail"):
        settings = resolve(algorithm, task)
        policy = build_model(settings, venv, th.device("cpu"), 0).policy
        built.add((str(policy), type(policy), type(policy.action_dist), settings.algo.distribution))
    assert len(built) == 1


class Docking(gym.Env):
    """Twenty steps, of which only the last counts: it succeeds if it brakes."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Box(-1, 1, (1,))

    def __init__(self, throttle=1.0):
        self.throttle = throttle

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.float32([0]), {}

    def step(self, action):
        self.steps += 1
        info = {"is_success": bool(action[0] < 0)} if self.steps == 20 else {}
        return np.float32([self.steps / 20]), 0.0, self.steps == 20, False, info

    def expert_action(self):
        return np.float32([self.throttle if self.steps < 19 else -0.1])


gym.register("Docking-v0", Docking)


def test_a_policy_that_crashes_where_its_expert_succeeds_is_unlike_it():
    manege.run_evaluation("expert", "Docking-v0", episodes=2, record="demos")
    demonstrations, venv = manege.Demonstrations("demos"), manege.make_vec_env("Docking-v0", 8)
    crashes, docks = (
        likeness_of(
            by_rule(lambda seen, early=early, last=last: np.where(seen > 0.92, last, early)), demonstrations, venv
        )
        for early, last in ((1.0, 0.01), (0.8, -0.5))
    )
    assert crashes == 0 and docks > 0.5


def test_an_experts_stray_actions_are_clipped_and_those_in_other_units_refused(capsys):
    manege.run_evaluation("expert", "Docking-v0", changes={"env.throttle": 1.2}, episodes=1, record="stray")
    assert manege.Demonstrations("stray").read(range(20)).actions.max() == 1
    assert train("--algo bc --env Docking-v0 --set env.throttle=50") == 2
    assert "to 50, but the environment's go from -1 to 1" in capsys.readouterr().err

    with DemonstrationWriter("far", Docking.observation_space, Docking.action_space, {}) as writer:
        writer.add_episode([writer.pack([0], [50])], [1], None)
    assert train("--algo bc --env Docking-v0 --demos far --run-dir run") == 2
    assert "from 50 to 50, but" in capsys.readouterr().err and not Path("run").exists()


def test_imitators_normalise_observations_by_default_and_under_a_zoo_entry():
    Path("zoo.yml").write_text("MountainCar-v0: {n_timesteps: 100, policy: MlpPolicy}")
    for algorithm, config in (("bc", None), ("ppo_gail", None), ("ppo_gail", "zoo.yml")):
        assert resolve(algorithm, "MountainCar-v0", config=config).settings.algo["normalize"]["norm_obs"]
    assert resolve("ppo", "MountainCar-v0", config="zoo.yml").settings.algo["normalize"] is None


@pytest.mark.slow
def test_the_default_clone_swings_up_like_an_expert_that_switches_between_full_torques():
    runpy.run_path(str(ROOT / "benchmarks/gail_classic_control.py"))["record"]("Pendulum-v1", Path("demos"), 10, 101)
    assert train("--algo bc --env Pendulum-v1 --demos demos --seed 101 --run-dir run --set run.eval_every=0") == 0
    assert manege.run_evaluation("run", episodes=16)["summary"]["return"]["mean"] > -500  # at random: -1229
