import copy

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import manege
from manege.agents.algorithms.ba3c.losses import value_at
from manege.agents.algorithms.ba3c.networks import TensorpackCNN


def cues(**keys):
    return make_vec_env("toys:Cue-v0", 16, seed=0, env_kwargs=keys)


def test_an_update_follows_the_published_loss_worked_step_by_step():
    sgd = {"optimizer_class": th.optim.SGD, "net_arch": [8]}
    options = {"batch_size": 80, "max_weight": 1.5, "grad_cap": 0.02, "ent_coef": 0.3, "learning_rate": 1.0}
    model = manege.BA3C("MlpPolicy", cues(), policy_kwargs=sgd, seed=0, **options).learn(80)
    buffer, reference = model.rollout_buffer, copy.deepcopy(model.policy.state_dict())
    buffer.log_probs += np.random.default_rng(0).normal(0, 0.5, buffer.log_probs.shape).astype(np.float32)
    model.train()
    after = copy.deepcopy(model.policy.state_dict())
    model.policy.load_state_dict(reference)

    policy, loss, weights = model.policy, 0, []
    for place in np.ndindex(5, 16):
        seen, action = th.tensor(buffer.observations[place])[None], int(buffer.actions[place][0])
        for_actor, for_critic = policy.mlp_extractor(seen)
        pi, error = (
            policy.action_net(for_actor)[0].softmax(0),
            buffer.returns[place] - policy.value_net(for_critic)[0, 0],
        )
        weights.append(min(pi[action].item() / np.exp(buffer.log_probs[place]), 1.5))
        loss += (-weights[-1] * error.item() * pi[action].log() + 0.5 * error**2 + 0.3 * (pi * pi.log()).sum()) / 80
    gradients, scales = th.autograd.grad(loss, list(policy.parameters())), []
    for (name, before), gradient in zip(policy.named_parameters(), gradients):
        scales.append(min(1, 0.02 * gradient.numel() / gradient.norm().item()))
        th.testing.assert_close(after[name], before.detach() - scales[-1] * gradient)
    assert min(weights) < 0.7 and max(weights) == 1.5 and min(scales) < 1 == max(scales)


@pytest.mark.parametrize(("batch_size", "departs"), [(80, False), (16, True)])
def test_the_weight_departs_from_one_after_a_rollouts_first_minibatch(batch_size, departs):
    model = manege.BA3C("MlpPolicy", cues(), batch_size=batch_size, seed=0).learn(80)
    assert (model.logger.name_to_value["train/weight_deviation"] > 1e-4) == departs


def test_a_schedule_changes_at_its_steps():
    assert [value_at(step, 1e-3, [(120, 1e-4), (20, 3e-4)]) for step in (19, 20, 500)] == [1e-3, 3e-4, 1e-4]
    model = manege.BA3C("MlpPolicy", cues(), learning_rate_from=[(100, 0.5)], ent_coef_from=[(100, 0.25)]).learn(160)
    assert model.policy.optimizer.param_groups[0]["lr"] == 0.5 and model.logger.name_to_value["train/ent_coef"] == 0.25


@pytest.mark.parametrize("continuous", [False, True])
def test_it_learns_to_repeat_the_cue(continuous):
    model = manege.BA3C("MlpPolicy", cues(continuous=continuous), batch_size=40, gamma=0.0, learning_rate=3e-3, seed=0)
    assert evaluate_policy(model.learn(12_000), model.get_env(), 32)[0] > 6.5  # of 8; by chance, about 2


def test_the_published_network_has_its_sizes():
    network = TensorpackCNN(spaces.Box(0, 255, (12, 84, 84), np.uint8))
    assert network(th.zeros(2, 12, 84, 84)).shape == (2, 512) and network.layers[-2].in_features == 6400
