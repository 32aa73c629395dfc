"""Any Gymnasium space trains, or the error names the wrapper that it needs. The toy raises outside its space."""

import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from commands import evaluate, read_json, train
from masked_toys import AnySpaces

import manege
from manege.agents.common.spaces import as_parts
from manege.training.build.preprocessing import preprocess
from manege.training.config.resolve import resolve

pytestmark = pytest.mark.usefixtures("no_curves")

TASK = "--env masked_toys:AnySpaces-v0 --run-dir run --n-envs 2 -n 16 --set run.eval_episodes=2 run.eval_every=16"
PPO = f"--algo ppo {TASK} algo.n_steps=8 algo.batch_size=8 algo.n_epochs=1"
SAC = f"--algo sac {TASK} algo.buffer_size=40 algo.learning_starts=12 algo.batch_size=4 algo.policy_kwargs.net_arch=[8]"
CHOICES = ("shifted", "shifted_many", "narrow", "narrow_many", "grid", "bits", "whole_numbers", "scalar")


def assert_plays_and_resumes(**keys):
    assert evaluate("run random --episodes 2 --stochastic") == 0
    policy, task = manege.load_policy("run"), AnySpaces(**keys)
    assert task.action_space.contains(policy.predict(task.reset(seed=0)[0])[0])
    assert train("--resume run -n 32") == 0


@pytest.mark.parametrize("space", CHOICES)
def test_unusual_actions_and_observations_train(space):
    assert train(f"{PPO} env.sees={space} env.acts={space}") == 0
    assert_plays_and_resumes(sees=space, acts=space)


@pytest.mark.parametrize("space", ["small_image", "with_small_image"])
@pytest.mark.parametrize("command", [PPO, SAC], ids=["ppo", "sac"])
def test_images_too_small_for_the_usual_cnn_train(command, space):
    assert train(f"{command} env.sees={space}") == 0
    assert_plays_and_resumes(sees=space)


@pytest.mark.parametrize("space", ["image", "with_image", "shifted", "scalar"])
def test_an_off_policy_algorithm_trains_with_normalize(space):
    assert train(f"{SAC} env.sees={space} algo.normalize=true") == 0
    assert_plays_and_resumes(sees=space)


@pytest.mark.parametrize("key", ["sees=text", "sees=nested", "sees=pair", "acts=nested", "acts=pair", "acts=unbounded"])
def test_the_wrapper_that_an_error_names_makes_the_task_train(key, capsys):
    assert train(f"{PPO} env.{key}") == 2 and not Path("run").exists()
    cure = re.search(r"--set (algo.env_wrapper=\S+)", capsys.readouterr().err)[1]
    assert train(f"{PPO} env.{key} {cure}") == 0
    assert evaluate("run random --episodes 2") == 0


def test_a_space_with_no_fixed_size_names_the_wrapper_that_drops_it(capsys):
    assert train(f"{PPO} env.sees=sequence") == 2 and "FilterObservation" in capsys.readouterr().err


def test_cloning_learns_choices_that_do_not_start_at_zero():
    assert train("--algo bc --env masked_toys:Echo-v0 --run-dir run -n 16000 --set run.eval_every=0") == 0
    assert evaluate("run --episodes 10 --json out.json") == 0
    assert read_json("out.json")["summary"]["return"]["mean"] == 8
    assert manege.load_policy("run").predict(np.array([-1, 0, 1]), deterministic=True)[0].tolist() == [-1, 0, 1]


def test_a_scalar_box_is_stacked_normalised_and_exported():
    assert train(f"{PPO} env.sees=scalar env.acts=scalar") == 0
    policy, observations = manege.load_policy("run"), np.linspace(-1, 1, 5, dtype=np.float32)
    manege.export_policy(policy, "out.onnx")
    expected = policy.predict(observations, deterministic=True)[0]
    from_onnx = onnxruntime.InferenceSession("out.onnx").run(None, {"observation": observations})[0]
    assert len(set(expected.tolist())) == 5 and from_onnx == pytest.approx(expected, abs=1e-5)
    assert train(f"{PPO} env.sees=scalar algo.frame_stack=2 --run-dir stacked") == 0


def test_a_vec_env_for_a_script_takes_any_space_that_sb3s_does():
    assert len(manege.make_vec_env("Blackjack-v1", 2, seed=0).reset()) == 3


@pytest.mark.parametrize("space", ["whole_numbers", "with_whole_numbers"])
def test_a_rollout_keeps_the_normalised_values_of_integer_observations(space):
    venv = manege.make_vec_env("masked_toys:AnySpaces-v0", 2, seed=0, sees=space)
    venv = preprocess(venv, resolve("ppo", "CartPole-v1"))
    policy = "MlpPolicy" if space == "whole_numbers" else "MultiInputPolicy"
    stored = manege.PPO(policy, venv, n_steps=16, batch_size=16, n_epochs=1).learn(32).rollout_buffer.observations
    assert (as_parts(stored).get("x", stored) % 1 != 0).mean() > 0.9


def test_images_that_neither_the_normaliser_nor_the_policy_would_scale_are_refused(capsys):
    assert train(f"{PPO} env.sees=image algo.policy_kwargs.normalize_images=false") == 2
    assert "normalize_images=true" in capsys.readouterr().err
