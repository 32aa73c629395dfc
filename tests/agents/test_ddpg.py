import numpy as np
import pytest
import stable_baselines3 as sb3
import torch as th
from stable_baselines3.common.evaluation import evaluate_policy

import manege


def cue(n_envs=1):
    return manege.make_vec_env("toys:Cue-v0", n_envs, seed=0, continuous=True)


def test_it_starts_as_published():
    model = manege.DDPG("MlpPolicy", cue(), seed=0)
    actor, critic = (
        [layer for layer in part.modules() if isinstance(layer, th.nn.Linear)] for part in (model.actor, model.critic)
    )
    assert [tuple(layer.weight.shape) for layer in actor] == [(400, 4), (300, 400), (1, 300)]
    assert [tuple(layer.weight.shape) for layer in critic] == [(400, 4), (300, 401), (1, 300)]
    for layers in (actor, critic):
        assert [layer.weight.abs().max().item() for layer in layers] == pytest.approx([0.5, 0.05, 0.003], rel=0.05)
    for network, target in ((model.actor, model.actor_target), (model.critic, model.critic_target)):
        th.testing.assert_close(network.state_dict(), target.state_dict())


def test_the_noisy_actor_acts_from_the_first_step_and_learns_only_after_a_thousand():
    model = manege.DDPG(
        "MlpPolicy", manege.make_vec_env("toys:Ledge-v0", 1, length=10), policy_kwargs={"net_arch": [4, 4]}, seed=0
    )
    model.learn(1000)
    actions = model.replay_buffer.actions[:1000].reshape(100, 10)  # a new actor's own are nearly 0
    assert model._n_updates == 0 and actions[:, 0].std() == pytest.approx(0.15, rel=0.2)
    assert (actions[:, 1:] - 0.8 * actions[:, :-1]).std() == pytest.approx(0.15, rel=0.06)
    model.learn(3, reset_num_timesteps=False)
    assert model._n_updates == 3
    assert [part.optimizer.param_groups[0]["lr"] for part in (model.actor, model.critic)] == pytest.approx([1e-4, 1e-3])


def test_one_update_is_sb3s():
    models = [
        manege.DDPG(
            "MlpPolicy",
            cue(),
            learning_starts=20,
            tau=0.1,
            critic_rate_ratio=1,
            policy_kwargs={"net_arch": [8, 8]},
            seed=0,
        ).learn(30)
        for _ in range(2)
    ]
    for model, train in zip(models, (manege.DDPG.train, sb3.DDPG.train)):
        np.random.seed(1)
        train(model, 1, 16)
    th.testing.assert_close(models[0].policy.state_dict(), models[1].policy.state_dict())


def test_it_learns_to_repeat_the_cue():
    options = {"learning_rate": 1e-3, "gamma": 0, "noise_scale": 0.3, "learning_starts": 200, "critic_penalty": 0}
    model = manege.DDPG("MlpPolicy", cue(4), gradient_steps=2, policy_kwargs={"net_arch": [32, 32]}, seed=0, **options)
    assert evaluate_policy(model.learn(2400), cue(), 20)[0] > 6  # of 8; chance gets about 2
