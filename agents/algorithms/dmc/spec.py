"""`--algo dmc`."""

from pydantic import Field

from ...common.settings import AlgorithmSettings, BatchSize, Schedule, Share
from ...spec import AlgorithmSpec


class DMCSettings(AlgorithmSettings):
    learning_rate: Schedule = Field(1e-3, description="The learning rate.")
    n_steps: int = Field(32, gt=0, description="Steps of each environment between updates.")
    batch_size: BatchSize = Field(256, description="The most transitions in one gradient step.")
    epsilon: Share = Field(0.01, description="The probability of a random legal action.")
    max_grad_norm: float = Field(40.0, gt=0, description="Gradients are clipped to this norm.")
    side_key: str | None = Field(
        None, description="For self-play in a turn-based game: the observation key that says whose turn it is."
    )


DMC = AlgorithmSpec(
    model_class=f"{__package__}.algorithm:DMC",
    settings_class=DMCSettings,
    capabilities={"step_callbacks", "legal_action_lists", "export"},
    tunable_keys=("epsilon",),
    network_keys=("side_key",),
    export_class="stable_baselines3:PPO",
)
