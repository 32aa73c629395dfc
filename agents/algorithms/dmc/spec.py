"""`--algo dmc`."""

from pydantic import Field

from ...common.settings import AlgorithmSettings, BatchSize, Schedule, Share
from ...spec import AlgorithmSpec


class DMCSettings(AlgorithmSettings):
    learning_rate: Schedule = Field(1e-3, description="The optimiser's step size.")
    n_steps: int = Field(32, gt=0, description="Steps of each environment between updates.")
    batch_size: BatchSize = Field(256, description="The most moves in one gradient step.")
    epsilon: Share = Field(0.01, description="The chance of a random legal action.")
    max_grad_norm: float = Field(40.0, gt=0, description="Gradients are scaled down to this norm.")
    side_key: str | None = Field(
        None, description="To play both sides of a game in turns: the part of the observation that says whose it is."
    )


DMC = AlgorithmSpec(
    model_class=f"{__package__}.algorithm:DMC",
    settings_class=DMCSettings,
    capabilities={"step_callbacks", "legal_action_lists"},
    network_keys=("side_key",),
)
