"""The `env.*` keys of the driving task."""

import os
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, field_validator, model_validator

from ..common.words import as_list, word
from .server.address import identity, parse_address
from .server.weather import check_weather

MAX_ACTORS = 2000  # of each kind
USUAL_TIME_LIMIT_S = 1200.0
Count = int | list[int]
OBSERVATIONS = ("birdview", "cameras", "cmd", "state", "traj", "traj_plot")
SPARSE_ROUTE = ("cmd", "traj", "traj_plot")


def _count(value: Any) -> Count:
    try:
        numbers = [float(str(n)) for n in as_list(value)]
    except ValueError:
        numbers = [-1]
    are_counts = all(0 <= n <= MAX_ACTORS and n % 1 == 0 for n in numbers)
    is_range = are_counts and len(numbers) == 2 and numbers[0] <= numbers[1]
    if not (is_range if isinstance(value, list | tuple) else are_counts):
        raise ValueError(f"it should be a whole number from 0 to {MAX_ACTORS}, or a range of them such as [20, 150]")
    return [int(n) for n in numbers] if is_range else int(numbers[0])


def least(count: Count) -> int:
    return count if isinstance(count, int) else count[0]


def most(count: Count) -> int:
    return count if isinstance(count, int) else count[1]


def draw_count(count: Count, rng: np.random.Generator) -> int:
    return count if isinstance(count, int) else int(rng.integers(count[0], count[1], endpoint=True))


def _rules(value: Any) -> Any:
    """YAML reads 2.0 as a number."""
    return f"{value:.1f}" if type(value) in (int, float) else word(value)


def _observations(value: Any) -> list[str]:
    names = [word(name) for name in as_list(value)]
    if not names or not all(name in OBSERVATIONS for name in names):
        raise ValueError(f"it should be a list of some of {', '.join(OBSERVATIONS)}")
    return sorted(set(names))


def _servers(value: Any) -> list[str]:
    given = [] if value is None else as_list(value)
    addresses = [str(parse_address(str(address))) for address in given]
    if len(set(map(identity, addresses))) < len(addresses):
        raise ValueError("it names a server twice, and a server holds only one environment")
    return addresses


def _arguments(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError("it should be a list of arguments, such as [docker, restart, carla]: no shell reads it")
    return [str(argument) for argument in value] if isinstance(value, list | tuple) else value or []


class DrivingSettings(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    town: str | list[str] = Field(
        "train",
        min_length=1,
        description="train, validation or test; one of their towns, such as test-3; an .xodr file; "
        "a map of the server; or a list of these.",
    )
    observations: Annotated[list[str], BeforeValidator(_observations)] = Field(
        ["birdview", "state"], description=f"The parts of an observation: some of {', '.join(OBSERVATIONS)}."
    )
    camera_width: int = Field(96, ge=16, le=2048, description="Pixels across each of the three cameras.")
    camera_height: int = Field(54, ge=16, le=2048, description="Pixels from the top of each to its bottom.")
    birdview_size: int = Field(48, ge=16, le=1024, description="Pixels a side. It always covers 38.4 m.")
    birdview_channels: Literal[3, 15] = Field(3, description="15 adds vehicles, walkers and lights, with history.")
    blank_birdview: bool = Field(False, description="Show an empty birdview, to check that a policy relies on it.")
    blank_pedals: bool = Field(False, description="Show 0 for the last throttle and brake, which a pupil would repeat.")
    acc_as_action: bool = Field(True, description="Actions are (acceleration, steer), not (throttle, steer, brake).")
    route_length: float = Field(300.0, ge=20, le=20_000, description="Least length of a route, m.")
    route_junctions: int = Field(2, ge=0, le=100, description="Least number of junctions that a route crosses.")
    routes: str | None = Field(None, description="A leaderboard route file, to drive in place of random routes.")
    endless: bool = Field(False, description="Extend a random route as the car nears its end.")
    time_limit: float | None = Field(
        None,
        ge=0.1,
        le=1e9,
        description="Seconds after which an episode is cut off; null is 1200, or a leaderboard's own limit.",
    )
    vary_dynamics: bool = Field(True, description="Draw the car's dynamics and control delay anew for each episode.")
    steer_noise: float = Field(0.0, ge=0, le=1, description="Strength of random pushes on the steering, in full locks.")
    pedal_noise: float = Field(0.0, ge=0, le=2, description="Strength of random pushes on the pedals, in full pedals.")
    pedal_lapses: float = Field(0.0, ge=0, le=0.9, description="The share of the time in which the pedals are stuck.")
    expert_speed: float = Field(6.0, ge=0.5, le=9, description="The expert's cruising speed, m/s.")

    vehicles: Annotated[Count, BeforeValidator(_count)] = Field(
        0, description="Other vehicles in the town: a number, or [least, most] to draw one for each episode."
    )
    walkers: Annotated[Count, BeforeValidator(_count)] = Field(0, description="Walkers, in the same way.")
    signals: bool | None = Field(
        None, description="Traffic lights and stop signs count; null is on with a route file or a leaderboard's rules."
    )
    reward: Annotated[Literal["valeo", "carl"], BeforeValidator(word)] = Field(
        "valeo", description="Roach's or CaRL's."
    )
    rules: Annotated[Literal["auto", "training", "1.0", "2.0", "2.1"], BeforeValidator(_rules)] = Field(
        "auto",
        description="training ends an episode at its first infraction; under a leaderboard's rules it goes on. "
        "auto is training, or the rules of the route file's format.",
    )

    server: Annotated[list[str], BeforeValidator(_servers)] = Field(
        [], description="HOST:PORT of a CARLA server for each environment. With none, the world is the embedded one."
    )
    server_timeout: float = Field(20.0, ge=0.1, le=3600, description="Seconds of silence after which a server is lost.")
    server_patience: float = Field(
        120.0, ge=0.1, le=3600, description="Seconds that a server may take to load a map, or to come back."
    )
    server_restart: Annotated[list[str], BeforeValidator(_arguments)] = Field(
        [], description="The command that restarts a lost server, as a list of arguments. {host} and {port} are filled."
    )
    weather: Annotated[str, AfterValidator(check_weather)] = Field(
        "simple", description="A server's: a group, one of CARLA's presets, or dynamic_K."
    )
    camera: bool = Field(False, description="Let the server render, and show its front camera in videos.")

    @field_validator("town", "routes", mode="before")
    @classmethod
    def _accept_paths(cls, town: object) -> object:
        if isinstance(town, list | tuple):
            return [cls._accept_paths(member) for member in town]
        return os.fspath(town) if isinstance(town, os.PathLike) else town

    @model_validator(mode="after")
    def _refuse_endless_files(self) -> "DrivingSettings":
        if self.routes and self.endless:
            raise ValueError("the routes of a file cannot be endless; set env.endless=false")
        return self

    @property
    def has_cameras(self) -> bool:
        return "cameras" in self.observations

    @property
    def has_signals(self) -> bool:
        is_benchmark = bool(self.routes) or self.rules not in ("auto", "training")
        return is_benchmark if self.signals is None else self.signals

    @property
    def has_traffic(self) -> bool:
        return self.has_signals or most(self.vehicles) > 0 or most(self.walkers) > 0
