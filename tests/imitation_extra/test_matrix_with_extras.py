"""The part of tests/training/test_matrix.py that needs the imitation extra."""

import pytest
from matrix import assert_trains_and_resumes_exactly, pairs

pytestmark = pytest.mark.usefixtures("no_curves")


@pytest.mark.parametrize(("algorithm", "method"), pairs(work=True, with_extra=True, quick=("a2c", "sac")))
def test_a_pair_trains_and_resumes_exactly(algorithm, method):
    assert_trains_and_resumes_exactly(algorithm, [method])


@pytest.mark.parametrize("algorithm", ["ppo", "sac"])
def test_airl_combines_with_the_other_methods(algorithm):
    assert_trains_and_resumes_exactly(algorithm, ["airl", "curriculum", "league"])
