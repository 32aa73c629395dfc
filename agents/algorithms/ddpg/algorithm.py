"""SB3's DDPG with the details of Lillicrap et al. 2015, as Koryakovskiy's curriculum study uses it."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import stable_baselines3 as sb3
from stable_baselines3.common.noise import ActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import polyak_update, update_learning_rate

from ...common import internals
from ...common.migration import MigratesOnLoad
from .mirror import check_mirror, mirror_half
from .policy import DDPGPolicy


class DDPG(MigratesOnLoad, sb3.DDPG):
    """DDPG as first published (Lillicrap et al. 2015).

    With `policy_kwargs={"layer_norm": True}` its critic is normalised, and its updates on a CPU are compiled.

    The actor, with noise, acts from the first step: a warm-up of random actions would only add falls.

    :param learning_rate: the actor's learning rate.
    :param critic_rate_ratio: the critic's learning rate, as a multiple of the actor's.
    :param critic_penalty: the critic's L2 weight decay.
    :param actor_penalty: the weight of the actor's mean squared output before tanh. It keeps tanh from saturating.
    :param learning_starts: steps that the buffer must hold before an update, also after it has been emptied.
    :param actor_every: the number of critic updates for each actor update.
    :param noise_decay: the fraction of the Ornstein-Uhlenbeck action noise that carries over to the next step.
    :param noise_scale: the standard deviation of what each step adds to that noise, for actions scaled to [-1, 1].
    :param mirror_observations: the observation's indices with left and right exchanged, as in [0, 2, 1]. Half of each
        batch is then mirrored, for a task whose dynamics and reward treat both sides alike.
    :param mirror_actions: the same for the action. Give both or neither.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MlpPolicy": DDPGPolicy}

    def __init__(
        self,
        policy: Any,
        env: Any,
        *,
        learning_rate: float | Schedule = 1e-4,
        critic_rate_ratio: float = 10.0,
        critic_penalty: float = 1e-3,
        actor_penalty: float = 0.0,
        learning_starts: int = 1000,
        batch_size: int = 64,
        tau: float = 1e-3,
        actor_every: int = 1,
        noise_decay: float = 0.8,
        noise_scale: float = 0.15,
        mirror_observations: Sequence[int] | None = None,
        mirror_actions: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        self.critic_rate_ratio, self.actor_every = critic_rate_ratio, actor_every
        self.critic_penalty, self.actor_penalty = critic_penalty, actor_penalty
        self.noise_decay, self.noise_scale = noise_decay, noise_scale
        self.mirror_observations, self.mirror_actions = mirror_observations, mirror_actions
        options: dict[str, Any] = {"learning_starts": learning_starts, "batch_size": batch_size, "tau": tau}
        super().__init__(policy, env, learning_rate, **options, **kwargs)

    def _setup_model(self) -> None:
        if self.mirror_observations is not None or self.mirror_actions is not None:
            check_mirror("mirror_observations", self.mirror_observations, self.observation_space)
            check_mirror("mirror_actions", self.mirror_actions, self.action_space)
        super()._setup_model()
        self.critic.optimizer.param_groups[0]["weight_decay"] = self.critic_penalty
        if self.action_noise is None:
            mean = np.zeros(self.action_space.shape or ())
            self.action_noise = OrnsteinUhlenbeckActionNoise(mean, mean + self.noise_scale, 1 - self.noise_decay, dt=1)

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        return super()._sample_action(0, action_noise, n_envs)

    def _update_learning_rate(self, optimizers: Any) -> None:
        super()._update_learning_rate(self.actor.optimizer)
        update_learning_rate(self.critic.optimizer, self.critic_rate_ratio * self.actor.optimizer.param_groups[0]["lr"])

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        """SB3's update, except that all gradient steps share one target computation and one Polyak update."""
        if self.replay_buffer is None or self.replay_buffer.size() * self.n_envs <= self.learning_starts:
            return
        from .blas import one_thread
        from .updates import CompiledUpdates, TorchUpdates  # numba is slow to import, and acting does not need it

        self._update_learning_rate(None)
        steps = self.replay_buffer.sample(gradient_steps * batch_size, env=self.get_vec_normalize_env())
        if self.mirror_observations is not None and self.mirror_actions is not None:
            mirror_half(steps, self.mirror_observations, self.mirror_actions, self.get_vec_normalize_env())
        discounts = (1 - steps.dones) * (self.gamma if steps.discounts is None else steps.discounts)
        kind = CompiledUpdates if CompiledUpdates.serves(self.policy) else TorchUpdates
        with one_thread():
            updates = kind(self.policy, steps, discounts, batch_size)
            for index in range(gradient_steps):
                internals.count_updates(self)
                self.logger.record("train/critic_loss", updates.critic_step(index))
                if internals.n_updates(self) % self.actor_every == 0:
                    self.logger.record("train/actor_loss", updates.actor_step(index, self.actor_penalty))
        tau = 1 - (1 - self.tau) ** gradient_steps
        polyak_update(self.critic.parameters(), self.critic_target.parameters(), tau)
        polyak_update(self.actor.parameters(), self.actor_target.parameters(), tau)
