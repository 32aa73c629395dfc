import torch as th

from manege.agents.common.pooling import set_max


def test_it_is_amax_with_the_first_and_second_derivatives_that_a_gradient_penalty_needs():
    features = th.randn(3, 4, 2, dtype=th.float64, generator=th.Generator().manual_seed(0), requires_grad=True)
    assert th.equal(set_max(features), features.amax(dim=1))
    assert th.autograd.gradcheck(set_max, features) and th.autograd.gradgradcheck(set_max, features)
