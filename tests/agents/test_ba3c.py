import copy

import numpy as np
import pytest
import torch as th
from commands import train
from exports import assert_exports_act_alike
from gymnasium import spaces
from scipy import stats
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.policies import ActorCriticPolicy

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


def head_of(policy, head, observations):
    """One head's distribution and value, from its layers and torch's own distributions."""
    for_actor, for_critic = policy.mlp_extractor(observations)
    output = [policy.action_net, *policy.other_action_nets][head](for_actor)
    value = [policy.value_net, *policy.other_value_nets][head](for_critic)[:, 0]
    if isinstance(policy.action_space, spaces.Discrete):
        return th.distributions.Categorical(logits=output), value
    log_std = [policy.log_std, *policy.other_log_stds][head]
    return th.distributions.Independent(th.distributions.Normal(output, log_std.exp()), 1), value


@pytest.mark.parametrize("continuous", [False, True])
def test_each_step_teaches_the_head_that_acted_and_no_other(continuous):
    sgd = {"optimizer_class": th.optim.SGD, "net_arch": [8], "ortho_init": False}
    options = {"batch_size": 80, "grad_cap": 1e9, "ent_coef": 0.3, "learning_rate": 0.5, "distribution": "gaussian"}
    model = manege.BA3C("MlpPolicy", cues(continuous=continuous), heads=2, policy_kwargs=sgd, seed=0, **options)
    first = copy.deepcopy(model.policy)
    model.learn(80)  # its update makes the acting policy stale for the next one
    buffer, policy = model.rollout_buffer, copy.deepcopy(first)
    policy.load_state_dict(model.policy.state_dict())
    model.train()

    seen, returns = th.tensor(buffer.observations).flatten(0, 1), th.tensor(buffer.returns).flatten()
    actions, loss = th.tensor(buffer.actions).flatten(0, 1 if continuous else 2), 0
    for head in (0, 1):
        acted, (pi, value) = model.acting_heads == head, head_of(policy, head, seen)
        log_mu, log_pi = head_of(first, head, seen)[0].log_prob(actions), pi.log_prob(actions)
        th.testing.assert_close(model.head_log_probs[:, head], log_mu.detach())
        gain = ((log_pi - log_mu).exp().clamp(max=10) * (returns - value)).detach()
        loss += (acted * (-gain * log_pi + 0.5 * (returns - value) ** 2 - 0.3 * pi.entropy())).mean()
    for (name, before), gradient in zip(policy.named_parameters(), th.autograd.grad(loss, list(policy.parameters()))):
        th.testing.assert_close(model.policy.state_dict()[name], before.detach() - 0.5 * gradient)


def test_a_fair_coin_picks_the_head_and_the_policy_is_their_mixture():
    model = manege.BA3C("MlpPolicy", cues(), heads=2, n_steps=100, learning_rate=0.0, seed=0)
    policy, seen = model.policy, th.eye(4)
    policy.action_net.bias.data[1] = policy.other_action_nets[0].bias.data[3] = 30.0  # each head has its own action
    model.learn(1600)
    assert model.rollout_buffer.actions.ravel().tolist() == (1 + 2 * model.acting_heads).tolist()
    assert stats.binomtest(int(model.acting_heads.sum()), 1600).pvalue > 0.01
    values, log_probs, _ = policy.evaluate_actions(seen, th.arange(4))
    assert log_probs.exp().tolist() == pytest.approx([0, 0.5, 0, 0.5], abs=1e-6)
    th.testing.assert_close(values[:, 0], (head_of(policy, 0, seen)[1] + head_of(policy, 1, seen)[1]) / 2)
    many = np.tile(seen.numpy(), (20, 1))
    assert set(model.predict(many)[0]) == {1, 3} and set(model.predict(many, deterministic=True)[0]) == {1}


@pytest.mark.parametrize("continuous", [False, True])
def test_both_heads_learn_to_repeat_the_cue(continuous, tmp_path):
    options = {"batch_size": 40, "gamma": 0.0, "learning_rate": 3e-3, "seed": 0}
    manege.BA3C("MlpPolicy", cues(continuous=continuous), heads=2, **options).learn(12_000).save(tmp_path / "model")
    model = manege.BA3C.load(tmp_path / "model", cues(continuous=continuous))
    for layer in (model.policy.action_net, model.policy.other_action_nets[0]):
        model.policy.action_net = layer
        assert evaluate_policy(model, model.get_env(), 32)[0] > 6.5


def test_heads_refuse_what_they_would_bypass():
    class Own(ActorCriticPolicy):
        def forward(self, obs, deterministic=False):
            return super().forward(obs, deterministic)

    with pytest.raises(ValueError, match="Own has its own forward"):
        manege.BA3C(Own, cues(), heads=2)
    with pytest.raises(ValueError, match="use_sde"):
        manege.BA3C("MlpPolicy", cues(continuous=True), heads=2, use_sde=True)


@pytest.mark.slow
def test_a_run_with_two_heads_exports_and_starts_another():
    flags = "--algo ba3c --env toys:Cue-v0 -n 64 --set env.shown=dict env.continuous=true run.eval_episodes=2"
    assert train(f"{flags} algo.heads=2 --run-dir run") == 0 and train(f"{flags} --init-from run --run-dir next") == 0
    policy = manege.load_policy("next")
    assert policy.model.policy.n_heads == 2
    observations = {key: np.array([part, part]) for key, part in policy.make_env().reset(seed=0)[0].items()}
    assert_exports_act_alike(policy, observations, policy.predict(observations, deterministic=True)[0], 1e-5)
