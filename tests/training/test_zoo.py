"""rl-zoo3's hyperparameter files mean what they mean in the zoo."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch as th
from commands import evaluate, learned, read_json, train

import manege
from manege.training.config.resolve import resolve, resumed

ATARI_WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"
SHARED_ENTRIES = f"""
default: {{n_timesteps: 1000, policy: MlpPolicy}}
atari: &atari
  n_timesteps: !!float 1e7
  policy: CnnPolicy
  env_wrapper: [{ATARI_WRAPPER}]
  frame_stack: 4
BreakoutNoFrameskip-v4: {{<<: *atari, n_timesteps: 77}}
CartPole-v0: {{n_timesteps: 55, policy: MlpPolicy}}
"""


def zoo_file(text):
    Path("zoo.yml").write_text(text)
    return "zoo.yml"


def entry(keys=""):
    return zoo_file(f"default: {{n_timesteps: 64, policy: MlpPolicy, {keys}}}")


@pytest.mark.parametrize(
    ("env", "name", "steps", "task"),
    [
        ("PongNoFrameskip-v4", "atari", 10**7, "ale_py:PongNoFrameskip-v4"),
        ("ale/pong-v5", "atari", 10**7, "ale_py:ALE/Pong-v5"),
        ("ale_py:Pong-v4", "atari", 10**7, "ale_py:Pong-v4"),
        ("Pong-v4", "atari", 10**7, "ale_py:Pong-v4"),
        ("BreakoutNoFrameskip-v4", "BreakoutNoFrameskip-v4", 77, "ale_py:BreakoutNoFrameskip-v4"),
        ("CartPole-v0", "CartPole-v0", 55, "CartPole-v0"),
        ("CartPole-v1", "default", 1000, "CartPole-v1"),
    ],
)
def test_an_id_takes_the_entry_that_the_zoo_would_and_a_line_names_it(env, name, steps, task, caplog):
    caplog.set_level("INFO")
    settings = resolve("dqn", env, config=zoo_file(SHARED_ENTRIES)).settings
    assert (settings.run.steps, settings.environment, settings.env, settings.eval_env) == (steps, task, {}, {})
    assert caplog.messages == [f"Using the entry {name!r} of the rl-zoo3 file zoo.yml."]


def test_an_atari_entry_trains_resumes_and_is_tested_on_stacked_frames():
    sizes = "algo.buffer_size=16 algo.learning_starts=4 algo.batch_size=2 run.eval_every=0 run.threads=1"
    flags = f"--algo dqn --env PongNoFrameskip-v4 --config {zoo_file(SHARED_ENTRIES)}"
    flags += f" --set {sizes} algo.policy_kwargs.features_extractor_kwargs.features_dim=8 env.max_episode_steps=60"
    assert train(f"{flags} -n 8 --run-dir run") == 0 and train(f"{flags} -n 12 --resume run") == 0
    assert manege.load_policy("run").model.observation_space.shape == (4, 84, 84)
    assert evaluate("run --env PongNoFrameskip-v4 --episodes 1 --json out.json") == 0
    assert read_json("out.json")["env_settings"] == {"max_episode_steps": 60}


def test_sb3s_atari_wrapper_gets_the_bare_game_with_no_zoo_file_too():
    wrapper = {"algo.env_wrapper": ATARI_WRAPPER}
    assert resolve("dqn", "PongNoFrameskip-v4", changes=wrapper).task.name == "ale_py:PongNoFrameskip-v4"
    assert resolve("dqn", "PongNoFrameskip-v4").task.name == "atari"


@pytest.mark.parametrize(
    ("env", "text", "words"),
    [
        ("atari", SHARED_ENTRIES, "as in --env PongNoFrameskip-v4"),
        ("PongNoFrameskip-v4", "default: {n_timesteps: 8, policy: MlpPolicy}", "none called 'atari'"),
        ("CartPole-v1", "CartPole-v0: {n_timesteps: 8, policy: MlpPolicy}", "Did you mean CartPole-v0?"),
        (
            "CartPole-v1",
            "default: {n_timesteps: 8, policy: MlpPolicy, callback: mine.Thing}",
            "mine cannot be imported",
        ),
        ("CartPole-v1", "default: {n_timesteps: 8, policy: MlpPolicy, monitor_kwargs: {filename: x}}", "filename"),
    ],
)
def test_what_cannot_be_followed_is_refused_with_the_cure(env, text, words, capsys):
    assert train(f"--algo dqn --env {env} --config {zoo_file(text)}") == 2
    assert words in capsys.readouterr().err and not Path("runs").exists()


def test_the_zoos_own_wrappers_need_the_zoo_but_for_the_one_that_is_sb3_contribs(monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *more: None if name == "rl_zoo3" else find(name, *more)
    )
    algo = resolve("sac", "Pendulum-v1", config=entry("env_wrapper: rl_zoo3.wrappers.TimeFeatureWrapper")).settings.algo
    assert algo["env_wrapper"] == ["sb3_contrib.common.wrappers.TimeFeatureWrapper"]
    with pytest.raises(manege.InputError, match=r"FrameSkip .* pip install rl_zoo3"):
        resolve("sac", "Pendulum-v1", config=entry("env_wrapper: [{rl_zoo3.wrappers.FrameSkip: {skip: 2}}]"))


@pytest.mark.parametrize("algo", ["ppo", "ppo_lstm"])
def test_the_rarer_keys_reach_the_model_and_its_wrappers(algo):
    keys = """
      n_steps: 16, batch_size: 16, n_epochs: 1, clip_range_vf: -1, gamma: 0.9, stats_window_size: 7,
      normalize: 'dict(epsilon=0.001, gamma=0.5)', policy_kwargs: 'dict(net_arch=[4] * 3)',
      monitor_kwargs: 'dict(info_keywords=(), allow_early_resets=True)', env_wrapper: null, frame_stack: null,
      vec_env_wrapper: [{stable_baselines3.common.vec_env.VecFrameStack: {n_stack: 2}}], callback: null
    """
    flags = f"--algo {algo} --env CartPole-v1 --config {entry(keys)} --set algo.policy=auto run.eval_episodes=1"
    assert train(f"{flags} run.eval_every=64 --run-dir run") == 0 and learned("run")
    model = manege.load_policy("run").model
    assert (model.clip_range_vf, model._stats_window_size, model.policy.net_arch) == (None, 7, [4, 4, 4])
    normaliser = model.get_vec_normalize_env()
    assert (normaliser.epsilon, normaliser.gamma, model.observation_space.shape) == (0.001, 0.9, (8,))


def test_normalize_keeps_its_own_gamma_where_the_entry_has_none():
    assert (
        resolve("a2c", "CartPole-v1", config=entry("normalize: {gamma: 0.5}")).settings.algo["normalize"]["gamma"]
        == 0.5
    )


@pytest.mark.parametrize(
    ("algo", "env", "defaults"),
    [
        ("ppo_gail", "Pendulum-v1", {"n_steps": 2048, "lr_decay": 1, "ent_coef": 0, "distribution": "gaussian"}),
        ("ba3c", "Pendulum-v1", {"gamma": 0.99, "distribution": "gaussian"}),
        ("sac", "leo", {"buffer_size": 10**6, "curriculum": None}),
        ("ppo_lstm", "football", {"gamma": 0.99, "n_epochs": 10}),
    ],
)
def test_no_recipe_lies_under_an_entry(algo, env, defaults):
    settings = resolve(algo, env, config=entry()).settings
    normalize = (
        resolve(algo, env).settings.algo["normalize"] if algo == "ppo_gail" else None
    )  # its discriminator needs that
    expected = defaults | {"normalize": normalize, "policy_kwargs": {}}
    assert {key: settings.algo[key] for key in expected} == expected and settings.run.n_envs == 1


def test_how_to_imitate_and_a_presets_task_are_not_an_entrys_to_drop():
    settings, usual = resolve("ppo_gail", "carla", "traffic", entry()), resolve("ppo_gail", "carla", "traffic")
    assert settings.env == usual.env != resolve("ppo_gail", "carla").env
    assert all(
        settings.settings.algo[key] == value
        for key, value in usual.settings.algo.items()
        if key.startswith(("gail_", "bc_"))
    )


def test_ppo_under_an_entry_learns_what_sb3s_does():
    sizes = {"n_steps": 32, "batch_size": 8, "n_epochs": 2}
    algo = resolve("ppo", "Pendulum-v1", config=entry()).settings.algo
    own = {key: algo[key] for key in ("distribution", "normalize_each_minibatch")}
    theirs = sb3.PPO("MlpPolicy", "Pendulum-v1", seed=0, **sizes).learn(32)
    ours = manege.PPO("MlpPolicy", "Pendulum-v1", seed=0, **sizes, **own).learn(32)
    weights = (th.nn.utils.parameters_to_vector(model.policy.parameters()).detach() for model in (ours, theirs))
    np.testing.assert_allclose(*weights, atol=1e-5)


def test_a_resumed_run_cannot_be_given_another_game():
    stored = resolve("dqn", "PongNoFrameskip-v4")
    assert resumed(stored, "DQN", "PongNoFrameskip-v4", "Default", None, {}) == stored
    with pytest.raises(manege.InputError, match=r"env\.game \(from pong to breakout\)"):
        resumed(stored, None, "BreakoutNoFrameskip-v4", None, None, {})
