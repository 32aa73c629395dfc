"""A run that starts from another begins by acting as that one did."""

from pathlib import Path

import numpy as np
import pytest
from commands import DRIVE, ROOT, final_state, learned, place, train

import manege

TASK = "--env toys:Cue-v0 --n-envs 2 -n 32 --set env.continuous=true run.eval_every=0 run.demo_episodes=2 run.threads=1"
ROLLOUT = "algo.n_steps=16 algo.batch_size=16 algo.n_epochs=1"
SMALL = {"ppo": ROLLOUT, "ppo_gail": f"{ROLLOUT} algo.gail_batch_size=8", "bc": "algo.batch_size=1", "a2c": ""}
OBSERVATIONS = np.random.default_rng(0).uniform(-3, 3, (64, 4)).astype(np.float32)


def actions(run, observations=OBSERVATIONS):
    return manege.load_policy(run).predict(observations, episode_start=np.ones(64, bool), deterministic=True)[0]


def start(algo, more="", run="new"):
    return train(f"--algo {algo} {TASK} {SMALL[algo]} {more} --run-dir {run}")


@pytest.mark.parametrize(
    ("source", "keys", "algo"),
    [
        ("bc", "", "ppo_gail"),
        ("bc", "algo.policy_kwargs.activation_fn=ELU algo.policy_kwargs.net_arch=[5] algo.distribution=beta", "ppo"),
        ("ppo", "algo.normalize.clip_obs=1 algo.env_wrapper=extras:Mirrored", "ppo_gail"),
        ("ppo", "algo.distribution=gaussian", "bc"),
        ("ppo_gail", "algo.normalize=false algo.policy_kwargs.activation_fn=ReLU", "ppo"),
        ("a2c", "algo.frame_stack=2", "ppo"),
    ],
)
@pytest.mark.slow
def test_it_takes_the_network_of_its_source_whatever_the_recipes_say(source, keys, algo):
    assert start(source, keys, "source") == 0 and start(algo, "--init-from source") == 0
    np.testing.assert_array_equal(actions(place(0, "new")), actions("source"))
    assert manege.load_policy("new").settings.algo["env_wrapper"] == ["extras:Mirrored"] * ("Mirrored" in keys)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "source"
    assert start("ppo", run=run) == 0
    return run


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ("algo.policy_kwargs.activation_fn=ReLU", "algo.policy_kwargs.activation_fn"),
        ("algo.policy_kwargs.net_arch=[8]", "algo.policy_kwargs.net_arch"),
        ("algo.distribution=beta", "algo.distribution"),
        ("algo.distribution=gaussian", "algo.distribution"),
        ("algo.normalize=false", "algo.normalize.norm_obs"),
        ("algo.normalize.clip_obs=1", "algo.normalize.clip_obs"),
        ("algo.frame_stack=2", "algo.frame_stack"),
        ("algo.env_wrapper=extras:Mirrored", "algo.env_wrapper"),
    ],
)
def test_a_change_that_would_act_differently_is_refused_with_its_key(source, change, key, capsys):
    assert start("ppo", f"{change} --init-from {source}") == 2
    assert f"{key} is" in capsys.readouterr().err and not Path("new").exists()


@pytest.mark.parametrize(
    "change",
    [
        "algo.policy_kwargs.activation_fn=nn.Tanh algo.policy_kwargs.net_arch=[64,64] algo.policy=MlpPolicy",
        "algo.env_wrapper=[toys:Halved,extras:Shaped] algo.normalize.norm_reward=false",
    ],
)
def test_a_change_that_acts_alike_is_accepted(source, change):
    assert start("ppo", f"{change} --init-from {source}") == 0
    np.testing.assert_array_equal(actions(place(0, "new")), actions(source))


def test_an_off_policy_run_does_not_start_by_acting_at_random():
    keys = "--algo dqn --env toys:Cue-v0 --set algo.buffer_size=100 algo.exploration_final_eps=0 run.eval_every=0"
    assert train(f"{keys} -n 4 --run-dir source") == 0 and train(f"{keys} -n 40 --init-from source --run-dir new") == 0
    stored = final_state("new")["training"]["replay_buffer"]["arrays"]
    expected = manege.load_policy("source").predict(stored["observations/"][:40, 0], deterministic=True)[0]
    np.testing.assert_array_equal(stored["actions/"][:40].ravel(), expected)
    assert {row["rollout/exploration_rate"] for row in learned("new")} == {0}


@pytest.mark.parametrize(
    "stored", sorted(path.parent for path in (ROOT / "tests" / "stored").glob("*/demos")), ids=lambda run: run.name
)
@pytest.mark.slow
def test_a_run_of_an_earlier_release_serves_as_a_source(stored):
    old = manege.load_policy(stored)
    flags = f"--algo ppo --env {old.settings.environment} --n-envs 2 -n 32 --set {ROLLOUT} run.eval_every=0"
    assert train(f"{flags} --run-dir new --init-from", stored) == 0
    observations = manege.Demonstrations(stored / "demos").read(range(8)).observations
    new = manege.load_policy(place(0, "new"))
    np.testing.assert_array_equal(*(policy.predict(observations, deterministic=True)[0] for policy in (old, new)))


def test_ppo_starts_from_the_shipped_policy_for_traffic_though_its_recipe_has_another_network(capsys):
    shipped = ROOT / "pretrained" / "ppo_gail-carla-traffic"
    flags = f"--algo ppo --n-envs 2 -n 32 {DRIVE} run.eval_every=0 {ROLLOUT} --init-from {shipped}"
    assert train(f"{flags} --set env.blank_pedals=false") == 2 and "env.blank_pedals is True" in capsys.readouterr().err
    assert train(f"{flags} --run-dir new") == 0
    old, new = manege.load_policy(shipped), manege.load_policy(place(0, "new"))
    old.observation_space.seed(0)
    observation = old.observation_space.sample()
    np.testing.assert_array_equal(*(policy.predict(observation, deterministic=True)[0] for policy in (old, new)))
