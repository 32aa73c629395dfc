"""The keys, defaults and checks that GAIL and AIRL share."""

from typing import Annotated, Any

from pydantic import Field

from ...common.settings import Section, Share
from ...spec import AlgorithmSpec, Method, RunContext
from .defaults import OFF_POLICY_DEFAULTS

EVERY, EXPERT_SHARE = 16, 0.25
ExpertShare = Annotated[
    float, Field(ge=0, lt=1, description="Off policy, the share of demonstrated steps in each batch of the algorithm.")
]


class LearnedRewardSettings(Section):
    task_reward_weight: Share = Field(
        default=0.0, description="The share of the task's own reward beside the learned one."
    )


class LearnedRewardMethod(Method):
    requires_one_of = ("rollout_buffer", "replay_buffer")
    replaces = "the reward"
    needs_demonstrations = True

    @classmethod
    def defaults(cls, algorithm: AlgorithmSpec) -> dict[str, Any]:
        return {"run.demo_episodes": 10, "run.best_by": "auto"} | OFF_POLICY_DEFAULTS.get(algorithm.name, {})

    @property
    def ignores_task_reward(self) -> bool:
        return not self.settings.task_reward_weight

    def check(self, run: RunContext) -> None:
        from .replay import check_replay_buffer

        if (buffer := getattr(run.model, "replay_buffer", None)) is not None:
            check_replay_buffer(buffer)

    def callback_keywords(self) -> dict[str, Any]:
        """The method's keys, without their prefix."""
        assert self.settings_class is not None
        values = self.settings.model_dump(include=set(self.settings_class.model_fields))
        return {key.removeprefix(f"{self.name}_"): value for key, value in values.items()}
