"""Training a model-predictive controller: first its forecaster, then its sampler."""

from enum import Enum
from typing import Any, ClassVar

import numpy as np
import stable_baselines3 as sb3
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import MaybeCallback
from stable_baselines3.common.utils import update_learning_rate

from ...common.migration import MigratesOnLoad
from ...common.updates import LossMeter, optimizer_step
from .forecaster_training import ForecasterDataset
from .policy import MPCPolicy
from .problem import Forecaster

OPTIMIZERS: dict[str, Any] = {"adam": th.optim.Adam, "sgd": th.optim.SGD}
PLANNER_KEYS = (
    "problem_class",
    "horizon",
    "n_candidates",
    "sampler",
    "forecast",
    "rounds",
    "elite_share",
    "search_deviation",
)


Phase = Enum("Phase", "FORECASTING IMITATING REINFORCING DONE")


class _SamplerBuffer(RolloutBuffer):
    """Stores the sampler's inputs and outputs in place of the environment's observations and actions."""

    def __init__(self, n_steps: int, policy: MPCPolicy, **kwargs: Any) -> None:
        inputs, outputs = (spaces.Box(-np.inf, np.inf, (n,)) for n in (policy.sampler_input_size, policy.n_planned))
        super().__init__(n_steps, inputs, outputs, policy.device, **kwargs)
        self.policy = policy

    def add(self, observations: Any, actions: Any, *rest: Any) -> None:
        super().add(self.policy.last_sampler_inputs.cpu().numpy(), self.policy.last_sampled.cpu().numpy(), *rest)


class MPC(MigratesOnLoad, sb3.PPO):
    """Model-predictive control, with a forecaster and a sampler of candidates that can be trained.

    For `forecaster_steps`, the planner acts and its forecaster learns from the environment's `labels()`.
    Then the forecaster is frozen, and a learned sampler is trained. For `imitation_steps` it clones the planner's
    chosen actions, because PPO from a cold start would seldom see a success. After that PPO trains it on the task's
    reward. The other keywords are those of `MPCPolicy` and of SB3's PPO.

    :param forecaster_learning_rate: the initial rate, which falls linearly to zero over `forecaster_steps`.
    :param forecaster_epochs: passes over each rollout.
    :param forecaster_action_scale: while the forecaster learns, half of the environments shrink the planned actions
        towards the middle of their range, by factors from this to 1. If the agent always moved alike, the forecaster
        would read the target's motion off the agent's own, and fail when that changes.
    """

    policy: MPCPolicy  # type: ignore[assignment]
    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = dict.fromkeys(
        ("MPCPolicy", *sb3.PPO.policy_aliases), MPCPolicy
    )

    def __init__(
        self,
        policy: Any,
        env: Any,
        *,
        forecaster_steps: int = 0,
        forecaster_learning_rate: float = 1e-3,
        forecaster_batch_size: int = 128,
        forecaster_epochs: int = 1,
        forecaster_optimizer: str = "adam",
        forecaster_action_scale: float = 1.0,
        imitation_steps: int = 0,
        **kwargs: Any,
    ) -> None:
        self.forecaster_steps, self.forecaster_learning_rate = forecaster_steps, forecaster_learning_rate
        self.forecaster_batch_size, self.forecaster_epochs = forecaster_batch_size, forecaster_epochs
        self.forecaster_optimizer, self.imitation_steps = forecaster_optimizer, imitation_steps
        self.forecaster_action_scale = forecaster_action_scale
        self.phase = Phase.FORECASTING
        vars(self).update({key: kwargs.pop(key) for key in PLANNER_KEYS if key in kwargs})  # where `load` puts them too
        super().__init__(policy, env, **kwargs)

    def _setup_model(self) -> None:
        planner_kwargs = {key: vars(self).pop(key) for key in PLANNER_KEYS if key in vars(self)}
        self.policy_kwargs = self.policy_kwargs | planner_kwargs
        self.rollout_buffer_class = _NoBuffer  # type: ignore[assignment]
        super()._setup_model()
        options = {"gamma": self.gamma, "gae_lambda": self.gae_lambda, "n_envs": self.n_envs}
        self.rollout_buffer = _SamplerBuffer(self.n_steps, self.policy, **options)
        self.forecaster_dataset = ForecasterDataset()
        if parameters := [values for values in self.policy.forecaster.parameters() if values.requires_grad]:
            self.forecaster_optim = OPTIMIZERS[self.forecaster_optimizer](parameters, lr=self.forecaster_learning_rate)
        elif self.forecaster_steps:
            raise ValueError("this forecaster has nothing to learn. Set forecaster_steps to 0.")

    @property
    def teacher(self) -> th.optim.Optimizer:
        """The name under which checkpoints and `.zip` files store the forecaster's optimiser."""
        return self.forecaster_optim

    def check_can_learn(self) -> None:
        assert self.env is not None
        if self.forecaster_steps and not self.env.has_attr("labels"):
            raise ValueError("A forecaster learns from the environment's labels(), and it has none. Add that method.")
        if self.forecaster_steps and type(self.policy.forecaster).losses is Forecaster.losses:
            raise ValueError(
                "A forecaster learns by its losses(observations, labels), and it has none. Add that method."
            )
        if self.policy.remembers and self.policy.sampler == "learned":
            raise ValueError(
                "Rollouts keep no forecaster's memory, so the sampler would learn from other forecasts than it gets "
                "when it acts. Choose another sampler, or a forecast with no memory."
            )

    def _init_callback(self, callback: MaybeCallback, progress_bar: bool = False) -> BaseCallback:
        self.check_can_learn()
        callbacks = CallbackList([self.forecaster_dataset, super()._init_callback(callback, progress_bar)])
        callbacks.init_callback(self)
        return callbacks

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> bool:
        sampler, sampler_steps = self.policy.sampler, self.num_timesteps - self.forecaster_steps
        if sampler_steps < 0:
            self.phase, sampler = Phase.FORECASTING, "uniform" if sampler == "learned" else sampler
        elif sampler != "learned":
            self.phase = Phase.DONE
        else:
            self.phase = Phase.IMITATING if sampler_steps < self.imitation_steps else Phase.REINFORCING
        self.forecaster_dataset.is_collecting = self.phase is Phase.FORECASTING
        self.policy.rollout_sampler = None if self.phase is Phase.REINFORCING else sampler
        least = self.forecaster_action_scale if self.phase is Phase.FORECASTING else 1.0
        scales = th.linspace(2 - least, least, self.n_envs, device=self.device).clamp(max=1)
        self.policy.rollout_scales = scales[:, None]
        try:
            return super().collect_rollouts(*args, **kwargs)
        finally:
            self.policy.rollout_scales = 1.0

    def train(self) -> None:
        if self.phase is Phase.REINFORCING:
            super().train()
        elif self.phase is Phase.IMITATING:
            self._imitate()
        elif self.phase is Phase.FORECASTING:
            done = (self.num_timesteps - self.n_steps * self.n_envs) / self.forecaster_steps
            update_learning_rate(self.forecaster_optim, self.forecaster_learning_rate * (1 - done))
            self.forecaster_dataset.fit(self.forecaster_optim, self.forecaster_batch_size, self.forecaster_epochs)

    def _imitate(self) -> None:
        """Clone the planner's actions. The critic is trained too, so that PPO starts with a useful one."""
        optimizer, meter = self.policy.optimizer, LossMeter()
        self._update_learning_rate(optimizer)
        for batch in (batch for _ in range(self.n_epochs) for batch in self.rollout_buffer.get(self.batch_size)):
            values, log_probs, _ = self.policy.evaluate_actions(batch.observations, batch.actions)
            terms = {
                "imitation_loss": -log_probs.mean(),
                "value_loss": (values.flatten() - batch.returns).square().mean(),
            }
            meter.add(terms)
            optimizer_step(optimizer, self.vf_coef * terms["value_loss"] + terms["imitation_loss"], self.max_grad_norm)
        meter.record(self.logger, "train")

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.policy_kwargs |= {key: getattr(self.policy, key) for key in ("horizon", "n_candidates", "sampler")}
        super().save(*args, **kwargs)

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer", *(["teacher"] if hasattr(self, "teacher") else [])], []

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "forecaster_dataset", "forecaster_optim"]


class _NoBuffer:
    """A placeholder: SB3 makes its buffer before the policy, but `_SamplerBuffer` needs the policy's sizes."""

    def __init__(self, *args: Any, **kwargs: Any) -> None: ...
