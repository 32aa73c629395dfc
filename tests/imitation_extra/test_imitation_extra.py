"""What needs the imitation extra, which holds Gymnasium at 0.29. Run by `make test-imitation`."""

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
from commands import GAIL, assert_resumes_exactly_after_a_kill, evaluate, final_state, train
from imitation.data import serialize, types
from stable_baselines3.common.evaluation import evaluate_policy
from two_ranks import assert_the_ranks_end_equal

import manege
from manege.agents.methods.airl.callback import AIRL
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


@pytest.mark.parametrize(("learning_rate", "learns"), [(3e-3, True), (0, False)])
def test_airl_teaches_off_policy_unless_its_reward_is_frozen(learning_rate, learns):
    manege.run_evaluation("expert", "toys:Cue-v0", changes={"env.continuous": True}, episodes=8, record="demos")
    venv = manege.make_vec_env("toys:Cue-v0", 4, paid=False, continuous=True)
    options = {"batch_size": 64, "train_freq": 4, "gradient_steps": 8, "policy_kwargs": {"net_arch": [32]}}
    model = sb3.SAC("MlpPolicy", venv, 0.01, 4000, learning_starts=600, gamma=0.1, ent_coef=0.1, seed=0, **options)
    model.learn(1600, AIRL(model, manege.Demonstrations("demos"), learning_rate=learning_rate, batch_size=64, every=8))
    share = evaluate_policy(model, manege.make_vec_env("toys:Cue-v0", 8, continuous=True), 16)[0] / 8
    assert share > 0.75 if learns else share < 0.55  # chance is about 0.3


@pytest.mark.parametrize(
    ("algorithm", "policy"),
    [(sb3.DQN, "MlpPolicy"), (sb3_contrib.MaskablePPO, "MlpPolicy"), (sb3_contrib.RecurrentPPO, "MlpLstmPolicy")],
)
def test_airl_refuses_a_policy_that_cannot_score_a_demonstrated_action(algorithm, policy):
    manege.run_evaluation("expert", "toys:Cue-v0", episodes=2, record="demos")
    with pytest.raises(ValueError, match="AIRL needs the probability"):
        AIRL(algorithm(policy, manege.make_vec_env("toys:Cue-v0", 1)), manege.Demonstrations("demos"))
