import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch as th
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

import manege
from manege.agents.algorithms.ddpg.blas import thread_controls
from manege.agents.algorithms.ddpg.mirror import check_mirror, mirror_half
from manege.agents.algorithms.ddpg.updates import CompiledUpdates
from manege.agents.networks import FusionExtractor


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


@pytest.mark.parametrize("layer_norm", [False, True])
def test_it_learns_to_repeat_the_cue(layer_norm):
    options = {"learning_rate": 1e-3, "gamma": 0, "noise_scale": 0.3, "learning_starts": 200, "critic_penalty": 0}
    network = {"net_arch": [32, 32], "layer_norm": layer_norm}
    model = manege.DDPG("MlpPolicy", cue(4), gradient_steps=2, policy_kwargs=network, seed=0, **options)
    assert evaluate_policy(model.learn(2400), cue(), 20)[0] > 6  # of 8; chance gets about 2


class Drift(gym.Env):
    """Three numbers that two actions push. An episode terminates now and then."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (3,)), gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.normal([0, 1, -2], [1, 0.5, 2]).astype(np.float32), {}

    def step(self, action):
        observation = self.reset()[0] + np.append(action, 0).astype(np.float32)
        return observation, float(observation[0] - action[1]), bool(self.np_random.random() < 0.2), False, {}


def normalised(**network):
    network = {"net_arch": [12, 7], "layer_norm": True, "value_scale": 5} | network
    options = {"learning_starts": 60, "n_steps": 3, "actor_every": 2, "actor_penalty": 0.3, "critic_penalty": 0.01}
    return manege.DDPG("MlpPolicy", Drift(), learning_rate=1e-3, tau=0.1, policy_kwargs=network, seed=0, **options)


@pytest.mark.parametrize("output_gain", [1, 5000])  # the second saturates tanh
def test_compiled_updates_are_those_of_torchs_autograd_and_adam(monkeypatch, output_gain):
    results = []
    for compiled_rounds in ([True] * 3, [False] * 3, [True, False, True]):  # each goes on from the other's state
        model = normalised().learn(60)
        assert CompiledUpdates.serves(model.policy)
        model.learning_starts = 0
        for actor in (model.actor, model.actor_target):
            actor.mu[-2].weight.data *= output_gain
        np.random.seed(1)
        with monkeypatch.context() as patch:
            for is_compiled in compiled_rounds:
                patch.setattr(CompiledUpdates, "serves", lambda policy, answer=is_compiled: answer)
                model.train(4, 19)
        moments = [part.optimizer.state_dict()["state"] for part in (model.actor, model.critic)]
        losses = [model.logger.name_to_value[f"train/{name}_loss"] for name in ("actor", "critic")]
        results.append((model.policy.state_dict(), moments, losses))
    assert [moments[0]["step"] for moments in results[0][1]] == [6, 12]
    th.testing.assert_close(results[0], results[1], rtol=1e-3, atol=2e-5)
    th.testing.assert_close(results[2], results[1], rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize(
    "network",
    [
        {"activation_fn": th.nn.Tanh},
        {"optimizer_class": th.optim.RMSprop},
        {"optimizer_kwargs": {"amsgrad": True}},
        {"features_extractor_class": FusionExtractor},
    ],
)
def test_torch_trains_what_the_kernels_cannot(network):
    model = normalised(**network)
    assert not CompiledUpdates.serves(model.policy)
    before = th.nn.utils.parameters_to_vector(model.actor.parameters())
    assert not th.equal(before, th.nn.utils.parameters_to_vector(model.learn(64).actor.parameters()))


@pytest.mark.parametrize("is_normalised", [False, True])
def test_every_second_step_is_mirrored_in_the_tasks_own_units(is_normalised):
    normaliser = VecNormalize(normalised().env)
    normaliser.obs_rms.mean[:], normaliser.obs_rms.var[:] = (0, 1, -2), (1, 4, 9)
    seen = normaliser.normalize_obs if is_normalised else np.asarray
    raw, actions = np.float32([[1, 2, 3], [4, 5, 6]]), th.tensor([[0.1, 0.2], [0.3, 0.4]])
    steps = ReplayBufferSamples(th.tensor(seen(raw)), actions, th.tensor(seen(-raw)), th.zeros(2), th.ones(2))
    mirror_half(steps, [0, 2, 1], [1, 0], normaliser if is_normalised else None)
    mirrored = np.float32([[1, 3, 2], [4, 5, 6]])
    np.testing.assert_allclose(steps.observations, seen(mirrored), atol=1e-6)
    np.testing.assert_allclose(steps.next_observations, seen(-mirrored), atol=1e-6)
    np.testing.assert_allclose(steps.actions, [[0.2, 0.1], [0.3, 0.4]])


@pytest.mark.parametrize("order", [None, "021", [0, 1], [0, 1, 1], [1, 2, 0], [0, 2.0, 1], [0, -1, 1]])
def test_a_mirror_must_exchange_pairs(order):
    with pytest.raises(ValueError, match=r"mirror_observations is .* indices 0 to 2"):
        manege.DDPG("MlpPolicy", Drift(), mirror_observations=order, mirror_actions=[1, 0])


def test_a_mirror_needs_a_vector_whose_sides_have_the_same_bounds():
    with pytest.raises(ValueError, match="different bounds"):
        check_mirror("mirror_actions", [1, 0], gym.spaces.Box(np.float32([0, 0]), np.float32([1, 2])))
    with pytest.raises(ValueError, match="needs a vector"):
        check_mirror("mirror_observations", [1, 0], gym.spaces.Discrete(2))


def test_the_kernels_run_on_one_blas_thread_and_leave_the_count_as_it_was(monkeypatch):
    if (controls := thread_controls()) is None:
        pytest.skip("SciPy's BLAS is not OpenBLAS")
    (get_threads, set_threads), seen = controls, []
    monkeypatch.setattr(CompiledUpdates, "critic_step", lambda self, index: seen.append(get_threads()))
    before = get_threads()
    set_threads(2)
    try:
        normalised().learn(62)
        assert seen == [1, 1] and get_threads() == 2
    finally:
        set_threads(before)
