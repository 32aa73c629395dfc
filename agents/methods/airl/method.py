"""`algo.airl=true`."""

from typing import TYPE_CHECKING

from gymnasium import spaces
from pydantic import Field

from ...common.settings import BatchSize
from ...spec import RunContext
from ..learned_reward.method import LearnedRewardMethod, LearnedRewardSettings

if TYPE_CHECKING:
    from .callback import AIRL


class AIRLSettings(LearnedRewardSettings):
    airl_learning_rate: float = Field(1e-3, gt=0, description="The reward network's step size.")
    airl_batch_size: BatchSize = Field(256, description="Expert steps, and as many of the policy's, in a minibatch.")
    airl_updates: int = Field(8, gt=0, description="The reward network's gradient steps for each rollout.")


class AIRLMethod(LearnedRewardMethod):
    """Learn from the reward that the imitation library's AIRL infers from the demonstrations."""

    name = "airl"
    settings_class = AIRLSettings
    extra = "imitation"

    def check(self, run: RunContext) -> None:
        from stable_baselines3.common.preprocessing import is_image_space

        space = run.model.observation_space
        if not isinstance(space, spaces.Box) or is_image_space(space):
            raise ValueError("imitation's AIRL takes flat observations only. For others, choose ppo_gail.")

    def make_callback(self, run: RunContext) -> "AIRL":
        from .callback import AIRL

        assert run.demonstrations is not None
        return AIRL(run.model, run.demonstrations, **self.callback_keywords())
