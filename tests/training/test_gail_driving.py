"""On the driving task, the discriminator alone teaches: no cloning term can hide a dead one."""

import pytest

import manege

KEYS = {"env.town": "train-0", "eval_env.town": "validation-0", "algo.bc_weight": 0, "algo.task_reward_weight": 0}
KEYS |= {"run.steps": 120_000, "run.demo_episodes": 16}  # it learns to steer at about half of that
KEYS |= {"run.eval_every": 0, "run.video_every": 0, "run.threads": 1}


@pytest.mark.slow
@pytest.mark.parametrize("constant_reward", [False, True])
def test_with_no_cloning_the_car_drives_only_if_the_discriminator_pays(constant_reward):
    run = manege.run_training("ppo_gail", "carla", changes=KEYS | {"algo.constant_reward": constant_reward})
    result = manege.run_evaluation(run, changes={"env.town": "test-0", "env.time_limit": 120}, episodes=16)
    completion = result["summary"]["route_completion"]["mean"]
    assert completion < 0.2 if constant_reward else completion > 0.5
