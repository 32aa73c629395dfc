"""Deep Monte Carlo (Zha et al. 2021), in SB3's on-policy loop."""

import math
from typing import Any, ClassVar

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import obs_as_tensor

from ...common import internals
from ...common.migration import MigratesOnLoad
from ...common.rollouts import EndedEpisodesOnly
from ...common.spaces import members
from ...common.updates import LossMeter, optimizer_step
from .buffer import EpisodeBuffer, select
from .policy import DMCPolicy

MOST_SIDES = 16


class DMC(MigratesOnLoad, EndedEpisodesOnly, OnPolicyAlgorithm):
    """Deep Monte Carlo (Zha et al. 2021): it regresses Q-values on returns, with no discount, bootstrap or replay.

    :param n_steps: steps of each environment between updates. An update learns from the episodes that have ended.
    :param epsilon: the probability of a random legal action.
    :param side_key: for a turn-based game in which the model plays both sides: the observation key that says whose turn
        it is, 0 or 1. A reward then counts for the side that moved, and against the other. If that part's bound
        allows more than two sides, their rewards come from `info["seat_rewards"]`.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = dict.fromkeys(
        ("MultiInputPolicy", "MlpPolicy", "CnnPolicy"), DMCPolicy
    )
    policy: DMCPolicy  # type: ignore[assignment]
    rollout_buffer: EpisodeBuffer  # type: ignore[assignment]
    n_stages = 1  # of the policies that it can train

    def __init__(
        self,
        policy: Any,
        env: Any,
        *,
        learning_rate: float | Schedule = 1e-3,
        n_steps: int = 32,
        batch_size: int = 256,
        epsilon: float = 0.01,
        max_grad_norm: float = 40.0,
        side_key: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.batch_size, self.epsilon, self.side_key = batch_size, epsilon, side_key
        unused: dict[str, Any] = {"gae_lambda": 1.0, "ent_coef": 0.0, "vf_coef": 0.0, "sde_sample_freq": -1}
        super().__init__(
            policy,
            env,
            learning_rate,
            n_steps,
            gamma=1.0,
            max_grad_norm=max_grad_norm,
            use_sde=False,
            rollout_buffer_class=EpisodeBuffer,  # type: ignore[arg-type]
            supported_action_spaces=(spaces.Discrete,),
            **unused | kwargs,
        )

    def _setup_model(self) -> None:
        if getattr(self.policy_class, "n_stages", 1) > self.n_stages:
            raise ValueError("this policy first picks a partition of its hand, which only combination_q can teach it.")
        side = members(self.observation_space).get(self.side_key or "")
        if self.side_key is not None and (side is None or side.shape not in ((), (1,))):
            raise ValueError(f"the observation has no single number {self.side_key!r}. Correct side_key.")
        if self.env is not None and self.env.has_attr("side_key") and self.side_key is None:
            raise ValueError(
                f"both sides of this game are its own. Pass side_key={self.env.get_attr('side_key')[0]!r}."
            )
        self.policy_kwargs = self.policy_kwargs | {"epsilon": self.epsilon}
        super()._setup_model()
        self.rollout_buffer.dropped_keys, self.rollout_buffer.side_key = (self.policy.mask_key,), self.side_key
        self.rollout_buffer.n_sides = _count_sides(side)

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: np.ndarray | None = None) -> None:
        """SB3's loop calls this just before it adds the step to the buffer, to which it shows no infos."""
        super()._update_info_buffer(infos, dones)
        self.rollout_buffer.infos = infos

    def train(self) -> None:
        steps = self.rollout_buffer.finished
        if not (n_rows := len(steps["returns"])):
            return
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        meter = LossMeter()
        for rows in np.array_split(np.random.permutation(n_rows), math.ceil(n_rows / self.batch_size)):
            batch = select(steps, rows)
            observations: Any = obs_as_tensor(batch["observations"], self.device)
            actions, returns = (th.as_tensor(batch[key], device=self.device) for key in ("actions", "returns"))
            values = self.policy.q_values(observations, th.arange(len(rows), device=self.device), actions)
            loss = (values - returns / self.policy.value_scales(observations)).square().mean()
            meter.add({"loss": loss})
            optimizer_step(self.policy.optimizer, loss, self.max_grad_norm)
            internals.count_updates(self)
        meter.record(self.logger, "train")

    def state_dict(self) -> dict[str, Any]:
        return {"waiting": self.rollout_buffer.waiting}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rollout_buffer.waiting = state["waiting"]


def _count_sides(space: spaces.Space | None) -> int:
    """The sides that the space of `side_key` has room for. An unbounded one has two."""
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.integer) and space.high.max() < MOST_SIDES:
        return max(int(space.high.max()) + 1, 2)
    return max(int(space.n), 2) if isinstance(space, spaces.Discrete) else 2
