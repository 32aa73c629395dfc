"""What only a GPU can show. With one, `make test` runs there too."""

import numpy as np
import pytest
from commands import CUE, GAIL, final_state, place, train

import manege
from manege.training.common.machine import find_device

CARDS = "--env doudizhu --n-envs 4 --set algo.n_steps=16 algo.batch_size=32 run.eval_episodes=2"
OFTEN = "--set run.checkpoint_every=128 run.eval_every=0 run.keep_checkpoints=9 -n 256"


def test_auto_takes_the_gpu():
    assert find_device("auto").type == "cuda"


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
@pytest.mark.parametrize(
    "flags",
    [GAIL, CUE, f"--algo recurrent_ppo {CARDS}", f"--algo dmc {CARDS}", "--algo sac --env Pendulum-v1"],
    ids=["ppo_gail", "ppo", "league", "dmc", "sac"],
)
def test_a_checkpoint_goes_on_and_acts_alike_on_the_other_device(flags, first, second):
    assert train(f"{flags} {OFTEN} --device {first} --run-dir run") == 0
    assert train(f"--resume {place(128)} --device {second} --run-dir moved") == 0
    assert final_state("moved")["step"] == 256
    policies = [manege.load_policy("moved", device) for device in ("cpu", "cuda")]
    observation, _ = policies[0].make_env().reset(seed=0)
    np.testing.assert_allclose(*(policy.predict(observation, deterministic=True)[0] for policy in policies), atol=1e-3)
