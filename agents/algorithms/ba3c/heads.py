"""Several policies and values on one trunk, for `algo.heads`."""

import copy
import math
from functools import cache
from typing import Any, NamedTuple

import torch as th
from stable_baselines3.common.distributions import DiagGaussianDistribution, Distribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from torch import Tensor, nn


class Choice(NamedTuple):
    """Which head acted in each environment, (batch,), and each head's log-probability of the action, (batch, heads)."""

    heads: Tensor
    log_probs: Tensor


class MultiHeadPolicy(ActorCriticPolicy):
    """Each head has an action layer and a value layer. For each action, a fair draw picks the head that acts.

    To SB3 and to methods this is one policy, the even mixture of the heads, whose value is the mean of theirs. The
    first head is SB3's own `action_net` and `value_net`. It gives `get_distribution` and deterministic actions.
    """

    def __init__(self, *args: Any, n_heads: int = 2, **kwargs: Any) -> None:
        self.n_heads = n_heads
        self.choices: list[Choice] | None = None  # while this is a list, `forward` adds to it
        super().__init__(*args, **kwargs)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"n_heads": self.n_heads}

    def _build(self, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)
        others = range(self.n_heads - 1)
        self.other_action_nets = nn.ModuleList(_sibling(self.action_net) for _ in others)
        self.other_value_nets = nn.ModuleList(_sibling(self.value_net) for _ in others)
        if isinstance(self.action_dist, DiagGaussianDistribution):
            self.other_log_stds = nn.Parameter(self.log_std.detach().repeat(len(others), 1))
        options: dict[str, Any] = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **options)

    def forward(self, obs: Tensor, deterministic: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        outputs, values = self._outputs(obs)
        rows = th.arange(len(values), device=values.device)
        heads = th.zeros_like(rows) if deterministic else th.randint_like(rows, self.n_heads)
        actions = self._distribution(outputs[rows, heads], heads).get_actions(deterministic)
        log_probs, _ = self._judge(outputs, actions)
        if self.choices is not None:
            self.choices.append(Choice(heads, log_probs))
        return actions.reshape(-1, *self.action_space.shape or ()), values.mean(1, keepdim=True), _mixed(log_probs)

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        if deterministic:
            return super()._predict(observation, deterministic)
        outputs, _ = self._outputs(observation)
        rows = th.arange(len(outputs), device=outputs.device)
        heads = th.randint_like(rows, self.n_heads)
        return self._distribution(outputs[rows, heads], heads).sample()

    def predict_values(self, obs: PyTorchObs) -> Tensor:
        return self._outputs(obs)[1].mean(dim=1, keepdim=True)

    def evaluate_actions(self, obs: PyTorchObs, actions: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """A mixture's entropy has no closed form, so it is None, and SB3 estimates it."""
        values, log_probs, _ = self.evaluate_heads(obs, actions)
        return values.mean(dim=1, keepdim=True), _mixed(log_probs), None

    def evaluate_heads(self, obs: PyTorchObs, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each head's value, log-probability of the action, and entropy. All are (batch, heads)."""
        outputs, values = self._outputs(obs)
        return values, *self._judge(outputs, actions)

    def _outputs(self, obs: PyTorchObs) -> tuple[Tensor, Tensor]:
        """Return the parameters of each head's distribution, (batch, heads, n), and its value, (batch, heads)."""
        features = self.extract_features(obs)
        for_actor, for_critic = features if isinstance(features, tuple) else (features, features)
        for_actor, for_critic = (
            self.mlp_extractor.forward_actor(for_actor),
            self.mlp_extractor.forward_critic(for_critic),
        )
        outputs = th.stack([net(for_actor) for net in (self.action_net, *self.other_action_nets)], dim=1)
        return outputs, th.cat([net(for_critic) for net in (self.value_net, *self.other_value_nets)], dim=1)

    def _distribution(self, outputs: Tensor, heads: Tensor) -> Distribution:
        """`outputs` is (rows, n), and `heads` says which head gave each row."""
        if isinstance(self.action_dist, DiagGaussianDistribution):
            log_stds = th.cat([self.log_std[None], self.other_log_stds])
            return self.action_dist.proba_distribution(outputs, log_stds[heads])
        return self.action_dist.proba_distribution(outputs)

    def _judge(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Return each head's log-probability of the actions, and its entropy. Both are (batch, heads)."""
        heads = th.arange(self.n_heads, device=outputs.device).repeat(len(outputs))
        distribution = self._distribution(outputs.flatten(0, 1), heads)
        log_probs, entropy = distribution.log_prob(actions.repeat_interleave(self.n_heads, 0)), distribution.entropy()
        assert entropy is not None
        return log_probs.view(-1, self.n_heads), entropy.view(-1, self.n_heads)


def _mixed(log_probs: Tensor) -> Tensor:
    return log_probs.logsumexp(dim=1) - math.log(log_probs.shape[1])


def _sibling(layer: Any) -> nn.Module:
    """A copy of a linear layer with its weights shuffled: another draw, at the scale that the policy chose for it."""
    sibling = copy.deepcopy(layer)
    sibling.weight.data = layer.weight.detach().flatten()[th.randperm(layer.weight.numel())].view_as(layer.weight)
    return sibling


@cache
def with_heads(policy_class: type[ActorCriticPolicy]) -> type[ActorCriticPolicy]:
    """Return the version of a policy class that takes `n_heads`."""
    if issubclass(policy_class, MultiHeadPolicy):
        return policy_class
    replaced = "forward", "evaluate_actions", "predict_values"
    if own := [name for name in replaced if getattr(policy_class, name) is not getattr(ActorCriticPolicy, name)]:
        raise ValueError(
            f"{policy_class.__name__} has its own {own[0]}, which several heads would bypass. Set algo.heads=1, or "
            "move your changes into a features extractor."
        )
    return type(f"MultiHead{policy_class.__name__}", (MultiHeadPolicy, policy_class), {"__module__": __name__})
