import numpy as np
import torch as th
from stable_baselines3.common.buffers import DictRolloutBuffer

import manege
from manege.agents.common.batches import rollout_pairs
from manege.agents.common.packing import PackedRolloutBuffer
from manege.agents.networks import FusionExtractor

TRAFFIC = {"town": "train-0", "signals": True, "vehicles": 100, "walkers": 200, "birdview_channels": 15}
POLICY = {"features_extractor_class": FusionExtractor, "features_extractor_kwargs": {"convolutions": [[2, 16, 16]]}}


def test_packing_changes_nothing_that_is_learned():
    weights = []
    for buffer in (DictRolloutBuffer, PackedRolloutBuffer):
        venv = manege.make_vec_env("carla", 3, **TRAFFIC)
        options = {"n_steps": 8, "batch_size": 12, "n_epochs": 2, "policy_kwargs": POLICY, "seed": 0}
        model = manege.PPO("MultiInputPolicy", venv, rollout_buffer_class=buffer, **options).learn(48)
        weights.append(th.nn.utils.parameters_to_vector(model.policy.parameters()))
    assert th.equal(*weights)


def test_roachs_rollout_is_packed_unasked_and_would_fit_in_a_tenth_of_its_limit():
    venv = manege.make_vec_env("carla", 6, seed=0, birdview_size=192, **TRAFFIC)
    buffer = manege.PPO("MultiInputPolicy", venv, n_steps=2048, policy_kwargs=POLICY).rollout_buffer
    observations = venv.reset()
    for _ in range(32):
        actions, stored = np.stack(venv.env_method("expert_action")), observations
        buffer.add(observations, actions, np.zeros(6), np.zeros(6), th.zeros(6), th.zeros(6))
        observations = venv.step(actions)[0]
    read = rollout_pairs(buffer, th.arange(31 * 6, 32 * 6), th.device("cpu"))[0]
    np.testing.assert_array_equal(read["birdview"], stored["birdview"])
    assert buffer.observations["birdview"].nbytes * 2048 / 32 < 150e6
