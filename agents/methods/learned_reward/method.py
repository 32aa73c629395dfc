"""What the methods that learn a reward from demonstrations declare alike."""

from typing import Any

from pydantic import Field

from ...common.settings import Section, Share
from ...spec import AlgorithmSpec, Method


class LearnedRewardSettings(Section):
    task_reward_weight: Share = Field(0.0, description="The share of the task's own reward beside the learned one.")


class LearnedRewardMethod(Method):
    requires_one_of = ("rollout_buffer", "replay_buffer")
    replaces = "the reward"
    needs_demonstrations = True

    @classmethod
    def defaults(cls, algorithm: AlgorithmSpec) -> dict[str, Any]:
        return {"run.demo_episodes": 10, "run.best_by": "auto"}

    @property
    def ignores_task_reward(self) -> bool:
        return not self.settings.task_reward_weight

    def callback_keywords(self) -> dict[str, Any]:
        """The method's keys, without their prefix."""
        assert self.settings_class is not None
        values = self.settings.model_dump(include=set(self.settings_class.model_fields))
        return {key.removeprefix(f"{self.name}_"): value for key, value in values.items()}
