"""What needs the imitation extra, which holds Gymnasium at 0.29. Run by `make test-imitation`."""

import gymnasium as gym
import numpy as np
import pytest
from commands import GAIL, assert_resumes_exactly_after_a_kill, evaluate, final_state, train
from imitation.data import serialize, types
from two_ranks import assert_the_ranks_end_equal

import manege
from manege.training.config.recipes import all_recipes


@pytest.mark.parametrize("continuous", [False, True])
def test_airl_teaches_with_no_reward(continuous):
    flags = f"--algo airl --env toys:Cue-v0 -n 3e4 --set env.paid=false env.continuous={continuous} algo.gamma=0.1"
    assert train(f"{flags} run.eval_every=0 --run-dir run") == 0
    assert (
        manege.run_evaluation("run", changes={"env.paid": True})["summary"]["return"]["mean"] > 0.75 * 8
    )  # chance: 0.3


def test_airl_walks_to_the_goal_and_not_into_the_nearer_pit():
    flags = "--algo airl --env corridor:Corridor-v0 -n 8000 --set env.pit=true algo.n_steps=32 algo.airl_updates=4"
    assert train(f"{flags} run.eval_every=0 --run-dir run") == 0
    cells = np.arange(1, 6).reshape(5, 1) / 6
    assert manege.load_policy("run").predict(cells, deterministic=True)[0].tolist() == [2] * 5  # to the right


def test_airl_resumes_exactly():
    assert_resumes_exactly_after_a_kill(next(recipe for recipe in all_recipes() if recipe.algorithm == "airl"))


def test_airl_stays_in_step_on_two_ranks():
    assert_the_ranks_end_equal(
        "--algo airl --env toys:Cue-v0 -n 256 --set algo.n_steps=16 algo.batch_size=32 --run-dir run"
    )
    first = final_state("run")["training"]
    ours, theirs = (state["parts"]["callback/airl"] for state in (first, *first["other_ranks"]))
    for name in ours.keys() - {"imitation_scaler", "task_scaler"}:
        np.testing.assert_equal(ours[name], theirs[name])


def test_airl_refuses_observations_that_are_not_flat(capsys):
    assert train("--algo airl --env toys:Cue-v0 --set env.shown=dict") == 2
    assert "flat observations only" in capsys.readouterr().err


def test_what_the_library_saves_is_read_step_for_step():
    rng = np.random.default_rng(0)
    episodes = [
        types.Trajectory(
            rng.uniform(-1, 1, (n + 1, 3)).astype("f4"), rng.uniform(-2, 2, (n, 1)).astype("f4"), None, True
        )
        for n in (5, 9)
    ]
    serialize.save("saved", episodes)
    assert train("--algo bc --env Pendulum-v1 -n 1 --demos saved --run-dir run") == 0
    steps = manege.Demonstrations("run/demos").read(range(5, 14))
    np.testing.assert_equal((steps.observations, steps.actions), (episodes[1].obs[:-1], episodes[1].acts))


def test_the_main_job_works_on_this_gymnasium_too():
    assert gym.__version__.startswith("0.29")
    assert train(f"{GAIL} -n 64 --workers 1 --run-dir run") == 0 and train("--resume run -n 128") == 0
    assert evaluate("run --town test-0 --episodes 2 --video drive.mp4") == 0
    assert set(gym.make("manege/Carla-v0", town="test-0").reset(seed=0)[0]) == {"birdview", "state"}
