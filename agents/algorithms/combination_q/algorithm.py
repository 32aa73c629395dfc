"""The combination Q-network (You et al. 2019), in the loop of `DMC`."""

import copy
import math
from typing import Any, ClassVar

import numpy as np
import torch as th
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import LinearSchedule, obs_as_tensor
from torch import Tensor
from torch.nn.functional import huber_loss

from ...common import internals
from ...common.updates import LossMeter, optimizer_step
from ..dmc.algorithm import DMC
from .policy import CombinationQPolicy
from .replay import DecisionReplay, Transitions


class CombinationQ(DMC):
    """The combination Q-network (You et al. 2019): Double DQN that picks a partition of a hand, then a group of it.

    The policy must be a `CombinationQPolicy`. A decision is a step with more than one legal action. The other keywords
    are those of `DMC`, or as in SB3's `DQN`.

    :param replay_ratio: how often a decision is replayed, on average.
    :param gamma: the discount from one of a player's decisions to the next. There is none between the two stages.
    :param return_steps: the decisions whose rewards a target sums before it bootstraps.
    :param huber_delta: the error above which the loss is linear.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = dict.fromkeys(DMC.policy_aliases, CombinationQPolicy)
    policy: CombinationQPolicy
    n_stages = 2

    def __init__(
        self,
        policy: Any,
        env: Any,
        *,
        learning_rate: float | Schedule = 1e-3,
        buffer_size: int = 20_000,
        replay_ratio: float = 1.0,
        gamma: float = 1.0,
        return_steps: int = 1,
        target_update_interval: int = 1,
        huber_delta: float = 1.0,
        exploration_initial_eps: float = 1.0,
        exploration_final_eps: float = 0.1,
        exploration_fraction: float = 0.1,
        **kwargs: Any,
    ) -> None:
        self.buffer_size, self.replay_ratio, self.return_steps = buffer_size, replay_ratio, return_steps
        self.target_update_interval, self.huber_delta = target_update_interval, huber_delta
        self.exploration_initial_eps, self.exploration_final_eps = exploration_initial_eps, exploration_final_eps
        self.exploration_fraction = exploration_fraction
        super().__init__(policy, env, learning_rate=learning_rate, epsilon=exploration_final_eps, **kwargs)
        self.gamma = gamma

    def _setup_model(self) -> None:
        if self.policy_class is CombinationQPolicy or not issubclass(self.policy_class, CombinationQPolicy):
            raise ValueError(
                "it needs a policy that can split a hand into groups, as its recipe for a card game has. "
                "Name a subclass of CombinationQPolicy as the policy, or use dmc or dqn."
            )
        super()._setup_model()
        self.rollout_buffer.dropped_keys = self.policy.unused_keys
        self.replay, self.copied_at = DecisionReplay(self.buffer_size), -1  # the step of the last copy to the target
        self.target = copy.deepcopy(self.policy, {id(self.policy.optimizer): None}).requires_grad_(False).eval()

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> bool:
        epsilons = LinearSchedule(self.exploration_initial_eps, self.exploration_final_eps, self.exploration_fraction)
        self.policy.epsilon = epsilons(internals.progress_remaining(self))
        return super().collect_rollouts(*args, **kwargs)

    def train(self) -> None:
        finished = self.rollout_buffer.finished
        if not (n_new := len(finished["returns"])):
            return
        players = self.policy.players(self._tensors(finished["observations"]))
        sides = self.rollout_buffer.sides(finished["observations"])
        self.replay.add(finished, sides if players is None else players.cpu().numpy())
        if self.copied_at < 0 or self.num_timesteps - self.copied_at >= self.target_update_interval:
            self.target.load_state_dict(self.policy.state_dict())
            self.copied_at = self.num_timesteps
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        meter = LossMeter()
        for _ in range(math.ceil(self.replay_ratio * n_new / self.batch_size)):
            rows = np.random.randint(len(self.replay), size=self.batch_size)
            loss = self.loss(self.replay.transitions(rows, self.return_steps, self.gamma))
            meter.add({"loss": loss})
            optimizer_step(self.policy.optimizer, loss, self.max_grad_norm)
            internals.count_updates(self)
        meter.record(self.logger, "train")
        self.logger.record("rollout/exploration_rate", self.policy.epsilon)

    def loss(self, batch: Transitions) -> Tensor:
        """The online network picks the later partition and group, and the target network values them."""
        observations = self._tensors(batch.steps["observations"])
        actions, returns = (th.tensor(array, device=self.device) for array in (batch.steps["actions"], batch.rewards))
        if batch.continues.any():
            with th.no_grad():
                later = self._tensors(batch.next_observations)
                values = self.target.values(later, *self.policy.choose_stages(later, 0.0))
                values *= self.gamma**self.return_steps * self.policy.value_scales(later)
                returns[th.as_tensor(batch.continues, device=self.device)] += values
        values = self.policy.values(observations, self.policy.best_partitions(observations, actions), actions)
        return huber_loss(values, returns / self.policy.value_scales(observations), delta=self.huber_delta)

    def _tensors(self, observations: dict[str, np.ndarray]) -> Any:
        return obs_as_tensor(observations, self.device)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "replay"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        modules, tensors = super()._get_torch_save_params()
        return [*modules, "target"], tensors

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"replay": self.replay.steps, "copied_at": self.copied_at}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.replay.steps, self.copied_at = state["replay"], state["copied_at"]
