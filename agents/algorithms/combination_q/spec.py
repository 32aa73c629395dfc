"""`--algo combination_q`."""

from pydantic import Field

from ...common.settings import AlgorithmSettings, BatchSize, Schedule, Share
from ...spec import AlgorithmSpec


class CombinationQSettings(AlgorithmSettings):
    learning_rate: Schedule = Field(1e-3, description="The learning rate.")
    n_steps: int = Field(32, gt=0, description="Steps of each environment between updates.")
    batch_size: BatchSize = Field(256, description="The decisions in one gradient step.")
    buffer_size: int = Field(20_000, gt=0, description="The most decisions that the replay buffer holds.")
    replay_ratio: float = Field(1.0, gt=0, le=1000, description="How often a decision is replayed, on average.")
    gamma: Share = Field(1.0, description="The discount from one of a player's decisions to the next.")
    return_steps: int = Field(1, gt=0, le=1000, description="The decisions whose rewards a target sums.")
    target_update_interval: int = Field(1, gt=0, description="The least steps between copies to the target network.")
    huber_delta: float = Field(1.0, gt=0, description="The error above which the loss is linear.")
    exploration_initial_eps: Share = Field(1.0, description="Each stage's probability of a random choice, at first.")
    exploration_final_eps: Share = Field(0.1, description="The same probability, once it has fallen.")
    exploration_fraction: float = Field(0.1, gt=0, le=1, description="The share of the run over which it falls.")
    max_grad_norm: float = Field(40.0, gt=0, description="Gradients are clipped to this norm.")
    side_key: str | None = Field(
        None, description="For self-play in a turn-based game: the observation key that says whose turn it is."
    )


COMBINATION_Q = AlgorithmSpec(
    model_class=f"{__package__}.algorithm:CombinationQ",
    settings_class=CombinationQSettings,
    capabilities={"step_callbacks", "legal_action_lists", "export"},
    tunable_keys=("replay_ratio", "return_steps", "huber_delta"),
    network_keys=("side_key",),
    export_class="stable_baselines3:PPO",
)
