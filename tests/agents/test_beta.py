import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from stable_baselines3.common.policies import ActorCriticPolicy, MultiInputActorCriticPolicy

import manege
from manege.agents.common.beta import BetaDistribution, BetaMultiInputPolicy, beta_mode
from manege.agents.networks import FusionExtractor

SPACE = spaces.Box(np.array([-1, 0], np.float32), np.array([1, 5], np.float32))


@given(st.lists(st.floats(-2, 20), min_size=4, max_size=4), st.floats(0.01, 0.99))
def test_density_and_entropy_are_scipys(logits, share):
    distribution = BetaDistribution(SPACE).proba_distribution(th.tensor([logits]))
    alpha, beta = (np.logaddexp(0, logits) + 1e-4).reshape(2, 2)
    reference = stats.beta(alpha, beta, loc=SPACE.low, scale=SPACE.high - SPACE.low)
    action = SPACE.low + share * (SPACE.high - SPACE.low)
    assert distribution.log_prob(th.tensor(action)[None]).item() == pytest.approx(
        reference.logpdf(action).sum(), abs=1e-3
    )
    assert distribution.entropy().item() == pytest.approx(reference.entropy().sum(), abs=1e-3)


def test_the_unimodal_form_keeps_alpha_and_beta_above_one():
    distribution = BetaDistribution(SPACE, unimodal=True).proba_distribution(th.tensor([[-30.0, 0, 30, 0]]))
    assert distribution.alpha[0].tolist() == pytest.approx([1, 1 + np.log(2)])


def test_samples_follow_the_density():
    th.manual_seed(0)
    samples = BetaDistribution(SPACE).proba_distribution(th.tensor([[3.0, 9, 6, 4]]).repeat(4000, 1)).sample()
    assert stats.kstest(samples[:, 1], stats.beta(9, 4.018, scale=5).cdf).pvalue > 0.01


def test_the_deterministic_action():
    assert beta_mode(th.tensor([3, 0.5, 2, 0.2]), th.tensor([2, 2, 1, 0.6])).tolist() == pytest.approx(
        [2 / 3, 0, 1, 0.25]
    )


def test_actions_on_the_bounds_and_extreme_logits_stay_finite():
    logits = th.tensor([[-200.0, 5, 5, 300]], requires_grad=True)
    log_prob = BetaDistribution(SPACE).proba_distribution(logits).log_prob(th.tensor([[-1.0, 5]]))
    log_prob.backward()
    assert log_prob.isfinite() and logits.grad.isfinite().all()


def test_a_policy_that_gets_images_as_bytes_has_the_features_of_sb3s():
    space = spaces.Dict({"view": spaces.Box(0, 255, (3, 12, 12), np.uint8), "gear": spaces.Discrete(3)})
    ours, stock = (
        kind(space, SPACE, lambda _: 1e-3, features_extractor_class=FusionExtractor)
        for kind in (BetaMultiInputPolicy, MultiInputActorCriticPolicy)
    )
    stock.features_extractor.load_state_dict(ours.features_extractor.state_dict())
    observations = {"view": th.randint(256, (4, 3, 12, 12), dtype=th.uint8), "gear": th.tensor([0, 2, 1, 1])}
    expected = stock.extract_features(observations)
    th.testing.assert_close(ours.extract_features(observations), expected)
    th.testing.assert_close(ours.extract_features(observations | {"view": observations["view"].float()}), expected)


def test_a_policy_class_with_no_beta_form_is_not_passed_off_as_one():
    class Own(ActorCriticPolicy):
        pass

    with pytest.warns(UserWarning, match="Own keeps its own distribution"):
        manege.PPO(Own, "Pendulum-v1", distribution="beta")


def test_gradients_and_samples_are_those_of_torchs_beta():
    logits, actions = 3 * th.randn(50, 4, generator=th.Generator().manual_seed(0)), th.tensor([[0.5, 1.0]] * 50)
    ours = BetaDistribution(SPACE).proba_distribution(logits.requires_grad_())
    torchs = ours.distribution
    references = torchs.log_prob(th.tensor([0.75, 0.2])), torchs.entropy()
    for pair in zip((ours.log_prob(actions), ours.entropy()), references):
        gradients = (th.autograd.grad(each.sum(), logits, retain_graph=True) for each in pair)
        th.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)
    with th.random.fork_rng():
        sample = ours.sample()
    assert th.equal(sample, ours.low + ours.span * torchs.sample())
