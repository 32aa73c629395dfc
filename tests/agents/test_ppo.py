import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch as th
from scipy import integrate, stats
from stable_baselines3.common.distributions import kl_divergence
from stable_baselines3.common.evaluation import evaluate_policy

import manege
from manege.agents.algorithms.ppo.losses import clipped_policy_loss, exploration_loss, spread_priors, value_loss
from manege.agents.common.beta import BetaDistribution
from manege.agents.common.categorical import FastCategorical
from manege.agents.networks import FusionExtractor


def test_the_policy_loss_by_hand():
    loss = clipped_policy_loss(th.tensor([1.5, 0.5, 1.5, 0.5]).log(), th.tensor([1.0, 1, -1, -1]), clip=0.2)
    assert loss.item() == pytest.approx(-(1.2 + 0.5 - 1.5 - 0.8) / 4)


def test_the_value_loss_by_hand():
    values, old, returns = th.tensor([1.0, 0.1]), th.zeros(2), th.ones(2)
    assert value_loss(values, old, returns, clip=0.2).item() == pytest.approx((0.8**2 + 0.9**2) / 2)
    assert value_loss(values, old, returns, clip=None).item() == pytest.approx(0.9**2 / 2)


def test_the_exploration_loss_is_the_integral_of_the_divergence_over_all_entries():
    policy, prior = stats.beta(2, 3), stats.beta(2.5, 1)
    divergence = integrate.quad(lambda x: policy.pdf(x) * (policy.logpdf(x) - prior.logpdf(x)), 0, 1)[0]
    priors = th.full((3, 2, 2), np.nan)
    priors[1, 0] = th.tensor([2.5, 1])
    logits = th.tensor([1.0, 1, 2, 2]).expm1().log().repeat(3, 1)  # the inverse of softplus
    betas = BetaDistribution(gym.spaces.Box(-1, 1, (2,)), unimodal=True).proba_distribution(logits)
    assert exploration_loss(betas, priors).item() == pytest.approx(divergence / 6, rel=1e-4)


def test_priors_cover_the_final_step_and_stop_at_the_episodes_start():
    starts = np.zeros((8, 2))
    starts[3, 0] = 1
    priors = spread_priors([(4, 0, [(2, 1)]), (6, 1, [(1, 3)])], starts, n_actions=1, n_steps=4)
    assert [np.flatnonzero(~np.isnan(priors[:, env, 0, 0])).tolist() for env in (0, 1)] == [[3, 4], [3, 4, 5, 6]]


@pytest.mark.parametrize("continuous", [False, True])
def test_with_no_additions_an_update_is_sb3s(continuous):
    options = {
        "n_steps": 32,
        "batch_size": 64,
        "n_epochs": 3,
        "clip_range_vf": 0.01,
        "ent_coef": 0.1,
        "normalize_advantage": False,
        "seed": 0,
    }
    weights = []
    for algorithm, more in ((sb3.PPO, {}), (manege.PPO, {"distribution": "gaussian"})):
        venv = manege.make_vec_env("toys:Cue-v0", n_envs=2, continuous=continuous)
        weights.append(algorithm("MlpPolicy", venv, **options, **more).learn(64).policy.parameters_to_vector())
    np.testing.assert_allclose(*weights, atol=1e-6)


def test_the_distribution_of_a_few_actions_is_torchs_with_the_same_samples():
    logits = th.randn(200, 5, generator=th.Generator().manual_seed(0))
    logits[::2, 1] = -np.inf
    ours, torchs = FastCategorical(5).proba_distribution(logits), th.distributions.Categorical(logits=logits)
    with th.random.fork_rng():
        actions = ours.sample()
    assert th.equal(actions, torchs.sample()) and th.equal(ours.mode(), torchs.mode)
    th.testing.assert_close(ours.entropy(), torchs.entropy())
    for asked in (actions, th.tensor(2), th.arange(5)[:, None]):
        th.testing.assert_close(ours.log_prob(asked), torchs.log_prob(asked))


def test_a_trained_policy_has_sb3s_own_distribution():
    ours = manege.PPO("MlpPolicy", "toys:Cue-v0", n_steps=16, batch_size=16, n_epochs=1).learn(16)
    stock = sb3.PPO("MlpPolicy", "toys:Cue-v0")
    assert kl_divergence(*(model.policy.get_distribution(th.eye(4)) for model in (ours, stock))).shape == (4,)
    with pytest.raises(ValueError, match="nan"):
        ours.predict(np.full(4, np.nan, np.float32))


def test_every_epoch_gets_the_same_normalised_advantages(monkeypatch):
    seen = []

    def spy(log_ratio, advantages, clip):
        seen.append(advantages.sort().values)
        return clipped_policy_loss(log_ratio, advantages, clip=clip)

    monkeypatch.setattr("manege.agents.algorithms.ppo.algorithm.clipped_policy_loss", spy)
    manege.PPO("MlpPolicy", gym.make("toys:Cue-v0"), n_steps=64, batch_size=64, n_epochs=2, seed=0).learn(64)
    assert th.equal(*seen) and (seen[0].mean(), seen[0].std(correction=0)) == pytest.approx((0, 1), abs=1e-5)


def test_the_loss_is_the_weighted_sum_of_its_terms_and_cloning_fades(monkeypatch):
    manege.run_evaluation("expert", "toys:Cue-v0", episodes=2, record="demos")
    weights = {"bc_weight": 0.4, "bc_decay": 0.5, "vf_coef": 0.3, "ent_coef": 0.2}
    demonstrations = manege.Demonstrations("demos")
    model = manege.PPO(
        "MlpPolicy",
        gym.make("toys:Cue-v0"),
        demonstrations=demonstrations,
        n_steps=16,
        batch_size=8,
        n_epochs=1,
        **weights,
    )
    seen, loss_of = [], model._loss
    monkeypatch.setattr(model, "_loss", lambda *arguments: seen.append(loss_of(*arguments)) or seen[-1])
    model.learn(48)
    for g, (loss, terms) in zip([0.4, 0.2, 0.1], seen[::2], strict=True):
        expected = (
            g * terms["bc_loss"] + (1 - g) * terms["policy_loss"] + 0.3 * terms["value_loss"] - 0.2 * terms["entropy"]
        )
        assert loss.item() == pytest.approx(expected.item(), abs=1e-6)


@pytest.mark.parametrize(("target_kl", "gradient_steps"), [(None, 5), (1e-9, 1)])
def test_an_update_stops_at_the_target_divergence(target_kl, gradient_steps):
    options = {"n_steps": 16, "batch_size": 16, "n_epochs": 5, "learning_rate": 1e-2, "target_kl": target_kl, "seed": 0}
    model = manege.PPO("MlpPolicy", gym.make("toys:Cue-v0"), **options).learn(16)
    assert model.policy.optimizer.state_dict()["state"][0]["step"] == gradient_steps


def test_the_learning_rate_decays_to_its_floor_and_no_further():
    model = manege.PPO(
        "MlpPolicy", gym.make("toys:Cue-v0"), n_steps=8, batch_size=8, learning_rate=1e-3, lr_decay=0.5, lr_floor=0.2
    )
    rates = [model.learn(8, reset_num_timesteps=False).policy.optimizer.param_groups[0]["lr"] for _ in range(5)]
    assert rates == pytest.approx([1e-3, 5e-4, 2.5e-4, 2e-4, 2e-4])


@pytest.mark.parametrize("continuous", [False, True])
def test_ppo_learns_to_repeat_the_cue(continuous):
    venv = manege.make_vec_env("toys:Cue-v0", n_envs=8, continuous=continuous)
    model = manege.PPO("MlpPolicy", venv, n_steps=32, n_epochs=4, gamma=0, learning_rate=3e-3, seed=0).learn(6000)
    assert evaluate_policy(model, venv, n_eval_episodes=40)[0] > 0.85 * 8  # chance is about 0.3


def test_the_exploration_loss_alone_pulls_the_policy_to_the_prior():
    class Advising(gym.Wrapper):
        def step(self, action):
            *outcome, _ = self.env.step(action)
            return *outcome, {"exploration_prior": [(6.0, 2.0)]}

    env = Advising(gym.make("toys:Cue-v0", continuous=True, paid=False))
    model = manege.PPO(
        "MlpPolicy", env, n_steps=64, gamma=0, explore_coef=5, learning_rate=1e-2, normalize_advantage=False, seed=0
    )
    assert model.learn(1000).predict(env.reset()[0], deterministic=True)[0] == pytest.approx(-2 + 4 * 5 / 6, abs=0.15)


def test_the_paper_preset_builds_the_published_network():
    from manege.training.config.resolve import resolve

    settings = resolve("ppo_gail", "carla", "paper").settings
    space = manege.make_env("carla", **settings.env | {"town": "train-0"}).observation_space
    extractor = FusionExtractor(space, **settings.algo["policy_kwargs"]["features_extractor_kwargs"])
    assert [tuple(layer.weight.shape) for layer in extractor.fusion[::2]] == [(512, 1280), (256, 512)]
    assert extractor.images[0](th.zeros(1, 3, 192, 192)).shape == (1, 1024)
