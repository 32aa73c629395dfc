"""No player of ours takes a masked action. The toys raise if one does."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from commands import evaluate, final_state, learned, read_json, train
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from masked_toys import Legal
from sb3_contrib import MaskablePPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv
from strangers import edit_manifests

import manege
from manege.training.evaluation.predictors import RandomPolicy
from manege.wrappers.masks import next_legal

pytestmark = pytest.mark.usefixtures("no_curves")

QUICK = "--run-dir run --n-envs 2 -n 32 --set run.eval_episodes=4 run.eval_every=32"
SIZES = {
    "ppo": "algo.n_steps=16 algo.batch_size=16 algo.n_epochs=1",
    "dqn": "algo.buffer_size=50 algo.learning_starts=8",
}
SIZES["maskable_ppo"] = SIZES["recurrent_ppo"] = SIZES["ppo"]
WAYS = ("method", "info", "action_mask")


@pytest.mark.parametrize("by", WAYS)
@pytest.mark.parametrize("algo", SIZES)
@pytest.mark.slow
def test_masks_hold_in_training_in_tests_and_in_sb3s_evaluate_policy(algo, by):
    assert train(f"--algo {algo} --env masked_toys:Legal-v0 {QUICK} {SIZES[algo]} env.by={by} env.start=-2") == 0
    assert evaluate("run random --episodes 4 --stochastic") == 0
    policy = manege.load_policy("run")
    envs = [policy.make_env() for _ in range(3)]
    assert (
        len(
            evaluate_policy(
                policy, DummyVecEnv([lambda e=e: e for e in envs]), 6, False, return_episode_rewards=True, warn=False
            )[0]
        )
        == 6
    )

    # The policy's own choices are legal: it does not lean on the environment to replace them.
    env, state = policy.make_env(), None
    observation, _ = env.reset(seed=0)
    for _ in range(7):
        action, state = policy.predict(observation, state)
        assert env.unwrapped.mask[action + 2]
        observation, *_ = env.step(action)


@pytest.mark.parametrize("algo", ["maskable_ppo", "recurrent_ppo"])
def test_a_policy_that_trained_with_masks_refuses_to_act_without_them(algo):
    assert train(f"--algo {algo} --env masked_toys:Legal-v0 {QUICK} {SIZES[algo]}") == 0
    policy, env = manege.load_policy("run"), Legal()
    policy.make_env().reset(seed=1)  # its masks are not those of `env`
    observation, _ = env.reset(seed=0)
    with pytest.raises(ValueError, match="Pass action_masks"):
        policy.predict(observation)
    assert env.mask[policy.predict(observation, action_masks=env.action_masks())[0]]


def test_recurrent_ppo_learns_under_the_masks_that_it_acted_under():
    """With the masks of other steps in the loss, the probability ratios would be far from 1 at once."""
    model = manege.RecurrentPPO(
        "MlpLstmPolicy", gym.make("masked_toys:Legal-v0"), n_steps=64, batch_size=16, learning_rate=1e-12, seed=0
    )
    logged = model.learn(64).logger.name_to_value
    assert logged["train/approx_kl"] < 1e-6
    assert logged["train/entropy_loss"] == pytest.approx(-np.log(2), abs=0.01)


def test_a_mask_survives_a_wrapper_that_flattens_the_observation():
    flags = f"{SIZES['ppo']} env.by=action_mask algo.env_wrapper=gymnasium.wrappers.FlattenObservation"
    assert train(f"--algo maskable_ppo --env masked_toys:Legal-v0 {QUICK} {flags}") == 0
    assert evaluate("run --episodes 4") == 0


@pytest.mark.parametrize("algo", ["ppo", "recurrent_ppo"])
def test_a_run_with_masks_in_its_infos_resumes_exactly(algo):
    flags = f"--algo {algo} --env masked_toys:Legal-v0 --n-envs 2 --set algo.n_steps=5 algo.batch_size=5 "
    flags += "algo.learning_rate=1e-3 env.by=info run.eval_every=0"
    assert train(f"{flags} -n 40 --run-dir alone") == train(f"{flags} -n 20 --run-dir cut") == 0
    assert train("--resume cut -n 40") == 0
    np.testing.assert_equal(final_state("cut")["policy"], final_state("alone")["policy"])


@pytest.mark.parametrize(("algo", "by"), [("recurrent_ppo", "free"), ("maskable_ppo", "method"), ("ppo", "info")])
def test_in_self_play_neither_the_snapshots_nor_the_random_opponent_forfeit(algo, by):
    key = "algo.mask_key=free" if by == "free" else ""
    assert (
        train(f"--algo {algo} --env masked_toys:Cells-v0 {QUICK} {SIZES[algo]} algo.league=true env.by={by} {key}") == 0
    )
    assert learned("run")[-1]["eval/draw"] == 1
    assert evaluate("run random --opponent run --episodes 4 --stochastic --json out.json") == 0
    assert [result["summary"]["draw"]["mean"] for result in read_json("out.json")] == [1, 1]


def test_each_of_two_seats_gets_its_own_mask():
    assert train(f"--algo maskable_ppo --env masked_toys:Lanes-v0 {QUICK} {SIZES['ppo']} algo.league=true") == 0
    assert evaluate("run --opponent run --episodes 4 --stochastic") == 0
    seated = manege.SeatedVecEnv(manege.make_vec_env("masked_toys:Lanes-v0", 2))
    seated.reset()
    assert np.stack(seated.env_method("action_masks"))[:, 0].tolist() == [True, False]
    assert seated.opponent_masks()[:, 0].tolist() == [False, True]


@pytest.mark.parametrize("by", WAYS)
def test_a_mask_that_allows_nothing_is_an_error(by, capsys):
    assert train(f"--algo maskable_ppo --env masked_toys:Legal-v0 {QUICK} {SIZES['ppo']} env.by={by} env.gap=3") == 1
    assert evaluate(f"random --env masked_toys:Legal-v0 --json out.json --set env.by={by} env.gap=3") == 1
    assert capsys.readouterr().err.count("allows no action") == 2 and not Path("out.json").exists()


def test_random_actions_are_drawn_evenly_from_the_legal_ones():
    venv = manege.make_vec_env("masked_toys:AnySpaces-v0", 1, acts="shifted_many")
    player, masks = RandomPolicy(venv, 0), np.array([[1, 0, 1, 0, 0, 1]], bool)
    actions = np.concatenate([player.predict(action_masks=masks)[0] for _ in range(1000)])
    assert set(map(tuple, actions.tolist())) == {(-1, 7), (1, 7)} and abs(actions[:, 0].mean()) < 0.1


@given(st.lists(st.booleans(), min_size=1, max_size=9).filter(any), st.integers(0, 8), st.integers(-5, 5))
def test_the_next_legal_action_is_the_first_that_counting_upwards_finds(flags, choice, start):
    count, choice = len(flags), choice % len(flags)
    expected = next(index % count for index in range(choice, choice + count) if flags[index % count])
    found = next_legal(np.array([choice + start]), np.array([flags]), spaces.Discrete(count, start=start))
    assert found.tolist() == [expected + start]


def test_a_mask_in_the_shape_of_a_board_holds_in_the_exports_too():
    flags = f"{SIZES['ppo']} env.by=action_mask env.shape=[2,3]"
    assert train(f"--algo maskable_ppo --env masked_toys:Legal-v0 {QUICK} {flags}") == 0
    assert evaluate("run --episodes 2 --export out.onnx") == evaluate("run --episodes 2 --export out.zip") == 0
    observations = manege.make_vec_env("masked_toys:Legal-v0", 20, by="action_mask", shape=(2, 3)).reset()
    from_onnx = onnxruntime.InferenceSession("out.onnx").run(None, dict(observations))[0]
    for actions in (from_onnx, MaskablePPO.load("out.zip").predict(observations)[0]):
        assert observations["action_mask"].reshape(20, 6)[np.arange(20), actions].all()


@pytest.mark.parametrize("by", WAYS)
def test_masks_hold_behind_a_wrapper_that_changes_the_action_space(by):
    flags = f"{SIZES['ppo']} env.by={by} algo.env_wrapper=masked_toys.Halves"
    assert train(f"--algo maskable_ppo --env masked_toys:Legal-v0 {QUICK} {flags}") == 0


def test_a_policy_that_learned_with_masks_plays_a_task_that_has_none():
    assert train(f"--algo maskable_ppo --env CartPole-v1 {QUICK} {SIZES['ppo']}") == 0
    edit_manifests({"action_masks": True})  # as is assumed of a run of release 0.1
    assert evaluate("run --episodes 2") == 0
    policy = manege.load_policy("run")
    assert evaluate_policy(policy, policy.make_env(), 2, warn=False)[0] > 0
