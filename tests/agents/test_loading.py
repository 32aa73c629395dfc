"""`load` of our algorithms, on their own `.zip` files and on those of the SB3 classes that they derive from."""

import copy
import sys

import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3

import manege
from manege.agents.common import internals

OBSERVATIONS = np.random.default_rng(0).uniform(-1, 1, (8, 3)).astype(np.float32)
NETWORK = {"net_arch": [8, 8]}
ON_POLICY = {"n_steps": 16, "policy_kwargs": NETWORK}
PPO = ON_POLICY | {"batch_size": 8, "n_epochs": 1}
LSTM = PPO | {"policy_kwargs": NETWORK | {"lstm_hidden_size": 4}}
OFF_POLICY = {"buffer_size": 64, "learning_starts": 8, "batch_size": 8, "policy_kwargs": NETWORK}


def actions(model):
    return model.predict(OBSERVATIONS, deterministic=True)[0]


@pytest.mark.parametrize(
    ("saver", "loader", "keywords"),
    [
        (sb3.PPO, manege.PPO, PPO),
        (sb3.PPO, manege.PPO, PPO | {"use_sde": True}),
        (sb3.PPO, manege.BC, PPO),
        (sb3.PPO, manege.BC, PPO | {"use_sde": True}),
        (sb3.A2C, manege.BA3C, ON_POLICY),
        (sb3.DDPG, manege.DDPG, OFF_POLICY),
        (sb3_contrib.RecurrentPPO, manege.RecurrentPPO, LSTM),
        *((manege.PPO, manege.PPO, PPO | {"distribution": name}) for name in ("auto", "beta", "gaussian")),
        (manege.PPO, sb3.PPO, PPO),
        (manege.PPO, manege.BC, PPO),
        (manege.BA3C, manege.BA3C, ON_POLICY),
        (manege.DDPG, manege.DDPG, OFF_POLICY),
        (manege.RecurrentPPO, manege.RecurrentPPO, LSTM),
    ],
    ids=lambda value: f"{value.__module__.partition('.')[0]}.{value.__name__}" if isinstance(value, type) else "",
)
def test_a_loaded_model_acts_as_the_saved_one_and_goes_on_learning(saver, loader, keywords):
    policy = "MlpLstmPolicy" if keywords is LSTM else "MlpPolicy"
    saved = saver(policy, "Pendulum-v1", seed=0, **copy.deepcopy(keywords)).learn(16)  # SB3 adds to policy_kwargs
    saved.save("model.zip")
    loaded = loader.load("model.zip", env=saved.env)
    np.testing.assert_equal(actions(loaded), actions(saved))
    assert type(loaded.policy) is type(saved.policy)
    if "distribution" in keywords:
        assert loaded.distribution == keywords["distribution"]
    if loader is not manege.BC:  # which would need demonstrations
        assert (actions(loaded.learn(32)) != actions(saved)).any()


@pytest.mark.parametrize("distribution", ["auto", "gaussian"])
def test_a_cloned_policy_loads_into_bc_and_into_ppo(distribution):
    saved = manege.BC("MlpPolicy", "Pendulum-v1", distribution=distribution, seed=0)
    saved.save("model.zip")
    for loader in (manege.BC, manege.PPO):
        np.testing.assert_equal(actions(loader.load("model.zip")), actions(saved))


def test_a_model_that_is_saved_during_a_run_loads_with_sb3s_own_methods():
    model = sb3.SAC("MlpPolicy", "Pendulum-v1", buffer_size=8, policy_kwargs={"net_arch": [2]})
    internals.act_from_first_step(model)
    internals.pin_progress_remaining(model, 0.5)
    model.learn(2)
    assert internals.progress_remaining(model) == 0.5
    model.save("model.zip")
    loaded = sb3.SAC.load("model.zip", env=model.env).learn(2)
    assert internals.progress_remaining(loaded) == 0 and "_sample_action" not in vars(loaded)


def test_a_zip_that_names_its_policy_as_release_0_1_did_loads(monkeypatch):
    model = manege.PPO("MlpPolicy", "Pendulum-v1", seed=0, **PPO)
    with monkeypatch.context() as old:
        old.setitem(sys.modules, "manege.agents.beta", sys.modules[model.policy_class.__module__])
        old.setattr(model.policy_class, "__module__", "manege.agents.beta")
        model.save("old.zip")
    with pytest.raises(ModuleNotFoundError):
        sb3.PPO.load("old.zip")
    manege.PPO.load("old.zip").save("new.zip")
    np.testing.assert_array_equal(actions(sb3.PPO.load("new.zip")), actions(model))
    assert "manege.agents.beta" not in sys.modules
