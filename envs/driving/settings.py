"""The `env.*` keys of the driving task."""

from pydantic import BaseModel, Field, field_validator


class DrivingSettings(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    town: str | list[str] = Field(
        "train",
        min_length=1,
        description="train, validation or test; one of their towns, such as test-3; an .xodr file; or a list of these.",
    )
    birdview_size: int = Field(48, ge=16, le=1024, description="Pixels a side. It always covers 38.4 m.")
    blank_birdview: bool = Field(False, description="Show an empty birdview, to check that a policy relies on it.")
    acc_as_action: bool = Field(True, description="Actions are (acceleration, steer), not (throttle, steer, brake).")
    route_length: float = Field(300.0, ge=20, le=20_000, description="Least length of a route, m.")
    route_junctions: int = Field(2, ge=0, le=100, description="Least number of junctions that a route crosses.")
    endless: bool = Field(False, description="Extend the route as the car nears its end.")
    time_limit: float = Field(1200.0, ge=0.1, le=1e9, description="Seconds after which an episode is cut off.")
    vary_dynamics: bool = Field(True, description="Draw the car's dynamics and control delay anew for each episode.")
    steer_noise: float = Field(0.0, ge=0, le=1, description="Strength of random pushes on the steering, in full locks.")
    pedal_noise: float = Field(0.0, ge=0, le=2, description="Strength of random pushes on the pedals, in full pedals.")
    expert_speed: float = Field(6.0, ge=0.5, le=9, description="The expert's cruising speed, m/s.")

    @field_validator("town", mode="before")
    @classmethod
    def _accept_paths(cls, town: object) -> object:
        if isinstance(town, list | tuple):
            return [cls._accept_paths(member) for member in town]
        return town.__fspath__() if hasattr(town, "__fspath__") else town
