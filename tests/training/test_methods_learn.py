"""Curricula and self-play teach what the same run without them does not learn, on each kind of buffer."""

import numpy as np
import pytest
from staged_toys import Ambush

import manege

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_curves")]
SETTINGS = {
    "ppo": {
        "n_steps": 16,
        "batch_size": 64,
        "n_epochs": 4,
        "learning_rate": 0.01,
        "ent_coef": 0.05,
        "normalize": False,
    },
    "dqn": {"learning_rate": 0.01, "target_update_interval": 64, "gamma": 0.95, "exploration_final_eps": 0.3},
}


def trained(algorithm, task, steps, **method):
    algo = SETTINGS[algorithm] | {"policy_kwargs": {"net_arch": []}} | method
    changes = {"algo": algo, "run": {"steps": steps, "n_envs": 4, "eval_every": 0, "checkpoint_every": steps}}
    return manege.load_policy(manege.run_training(algorithm, f"staged_toys:{task}-v0", changes=changes))


@pytest.mark.parametrize("algorithm", SETTINGS)
def test_a_curriculum_opens_a_lock_that_stays_shut_without_it(algorithm):
    stages = [*({"env": {"start": start}, "steps": 700} for start in range(7, 0, -1)), {}]
    policies = [trained(algorithm, "CombinationLock", 6400, curriculum=each) for each in ({"stages": stages}, False)]
    assert [manege.run_evaluation(each, episodes=1)["summary"]["success"]["mean"] for each in policies] == [1, 0]


@pytest.mark.parametrize("algorithm", SETTINGS)
def test_self_play_finds_a_counter_that_its_first_snapshot_alone_does_not_teach(algorithm):
    leagues = ({"snapshot_every": every, "size": 2} for every in (128, 10**9))
    policies = [trained(algorithm, "Ambush", 4096, league=league) for league in leagues]
    moves = [each.predict(np.zeros(8, np.float32), deterministic=True)[0] for each in policies]
    assert moves == [Ambush.COUNTER, Ambush.ATTACK]
