"""The `imitation` library's AIRL (Fu et al. 2018) as a callback, so that it logs, saves and resumes like the rest.

Its reward network and its discriminator update are the library's. Its own training loop is not used: that calls
`learn` once a round, which breaks schedules, and it cannot be saved.
"""

import copy
from typing import Any

import numpy as np
from gymnasium import spaces
from imitation.algorithms.adversarial import airl
from imitation.rewards.reward_nets import BasicShapedRewardNet
from imitation.util.logger import HierarchicalLogger
from imitation.util.networks import RunningNorm, training
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space

from ...common import ranks
from ...demos.cloning import model_actions, model_inputs
from ...demos.store import Demonstrations
from ..learned_reward.relabelling import LearnedReward


class _Silent(HierarchicalLogger):
    """The library's own would write a folder of logs."""

    def __init__(self) -> None:
        super().__init__(Logger(None, []))
        self._cached_loggers = {"disc": self.default_logger}


def _transitions(before: np.ndarray, actions: np.ndarray, after: np.ndarray) -> dict[str, np.ndarray]:
    """None is `done`: the library would drop the shaping term there, as if all that follows an ending were worth 0."""
    return {"obs": before, "acts": actions, "next_obs": after, "dones": np.zeros(len(before), bool)}


class AIRL(LearnedReward):
    def __init__(
        self,
        model: OnPolicyAlgorithm,
        demonstrations: Demonstrations,
        *,
        learning_rate: float = 1e-3,
        batch_size: int = 256,
        updates: int = 8,
        task_reward_weight: float = 0.0,
    ) -> None:
        super().__init__(model, demonstrations, task_reward_weight)
        if not isinstance(model.observation_space, spaces.Box) or is_image_space(model.observation_space):
            raise ValueError("imitation's AIRL takes flat observations only. For others, choose ppo_gail.")
        self.batch_size, self.updates = batch_size, updates
        self.reward_net = BasicShapedRewardNet(
            model.observation_space, model.action_space, discount_factor=model.gamma, normalize_input_layer=RunningNorm
        )
        self.trainer = airl.AIRL(
            demonstrations=None,
            demo_batch_size=batch_size,
            venv=model.env,
            gen_algo=copy.copy(model),  # it swaps the model's environment and logger; only the policy must be shared
            reward_net=self.reward_net,
            disc_opt_kwargs={"lr": learning_rate},
            custom_logger=_Silent(),
            debug_use_ground_truth=True,  # or it would wrap the environment, and reset it
        )
        ranks.sync_gradients(self.reward_net)
        self._steps: list[dict[str, np.ndarray]] = []

    def _on_step(self) -> bool:
        following, dones = self.locals["new_obs"].copy(), self.locals["dones"]
        for env in np.flatnonzero(dones):
            following[env] = self.locals["infos"][env]["terminal_observation"]
        actions = self.locals["clipped_actions"]
        self._steps.append(_transitions(np.array(self.model._last_obs), actions, following))
        return super()._on_step()

    def _rollout_rewards(self, ending_log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rollout = {key: np.concatenate([step[key] for step in self._steps]) for key in self._steps[0]}
        self._steps = []
        with training(self.reward_net):
            for _ in range(self.updates):
                rows = np.random.randint(len(rollout["obs"]), size=self.batch_size)
                mine = {key: values[rows] for key, values in rollout.items()}
                statistics = self.trainer.train_disc(expert_samples=self._expert_steps(), gen_samples=mine)
        ranks.broadcast_state(self.reward_net)  # for the statistics of its inputs, which no gradient carries
        self.logger.record("gail/discriminator_loss", statistics["disc_loss"])
        rewards = self.reward_net.predict(rollout["obs"], rollout["acts"], rollout["next_obs"], rollout["dones"])
        rewards = rewards.reshape(ending_log_odds.shape)
        # These rewards are log-odds with no floor. An ending that is never the expert's is as bad as the worst step.
        return rewards, np.maximum(rewards + ending_log_odds, rewards.min())

    def _expert_steps(self) -> dict[str, np.ndarray]:
        rows = np.random.randint(len(self.demonstrations), size=self.batch_size)
        steps, (following, _) = self.demonstrations.read(rows), self.demonstrations.read_following(rows)
        before, after = (model_inputs(self.model, raw).cpu().numpy() for raw in (steps.observations, following))
        return _transitions(before, model_actions(self.model, steps.actions), after)

    def _parts(self) -> dict[str, Any]:
        return super()._parts() | {"reward_net": self.reward_net, "optimizer": self.trainer._disc_opt}
