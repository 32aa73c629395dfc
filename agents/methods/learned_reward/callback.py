"""The base class of GAIL and AIRL: a callback that trains a reward, and puts it in place of the task's."""

from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from ...demos.store import Demonstrations
from .replay import ReplayAdapter
from .reward import BaseReward
from .rollout import RolloutAdapter


def is_off_policy(model: BaseAlgorithm) -> bool:
    return getattr(model, "replay_buffer", None) is not None


class LearnedReward(BaseReward):
    """A subclass defines the reward. An adapter feeds it to the model, through a rollout buffer or a replay buffer.

    :param task_reward_weight: the share of the task's own reward in the mix.
    :param every: off policy, the environment steps between two gradient steps of the reward.
    :param expert_share: off policy, the share of demonstrated steps in each batch that the model samples.
    """

    def __init__(
        self,
        model: BaseAlgorithm,
        demonstrations: Demonstrations,
        task_reward_weight: float,
        every: int,
        expert_share: float,
    ) -> None:
        super().__init__(model, demonstrations, task_reward_weight)
        self.adapter = ReplayAdapter(self, every, expert_share) if is_off_policy(model) else RolloutAdapter(self)

    def _on_training_start(self) -> None:
        self.adapter.on_training_start()

    def _on_step(self) -> bool:
        self.adapter.on_step(self.locals)
        return True

    def _on_rollout_end(self) -> None:
        self.adapter.on_rollout_end(self.locals)

    def _on_training_end(self) -> None:
        self.adapter.on_training_end()

    def state_dict(self) -> dict[str, Any]:
        return self.adapter.state_dict() | {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.adapter.load_state_dict(state)
        state = {"ending_odds": self.ending_odds.state_dict()} | state  # older checkpoints have counted no endings
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        """The objects whose state is saved, by their keys in a checkpoint."""
        return {"ending_odds": self.ending_odds}
