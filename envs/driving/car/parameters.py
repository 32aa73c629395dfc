"""The cars that `env.car` names, and the JSON file that describes one. Nothing heavy is imported here."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BaseModel, Field, ValidationError, field_validator

CAR_NAMES = ("mkz_2017", "mkz_2020")
MAX_FILE_BYTES = 100_000

Positive = Annotated[float, Field(ge=1e-6, le=1e6, allow_inf_nan=False)]
Four = tuple[Positive, Positive, Positive, Positive]
Six = tuple[Positive, Positive, Positive, Positive, Positive, Positive]


class Physics(NamedTuple):
    """The constants of the model in `dynamics.py`. Both cars' fits start from the defaults; see docs/car.md."""

    mass_kg: Positive = 1696.0
    torque_rpm: Six = (1.0, 1000.0, 1500.0, 2000.0, 2800.0, 6500.0)  # the last is the engine's limit
    torque_nm: Six = (200.0, 347.0, 523.0, 606.0, 670.0, 600.0)  # at full throttle, at each of `torque_rpm`
    engine_inertia_kgm2: Positive = 1.0
    # The engine's damping, in Nm for each rad/s. Off the throttle and in gear, it is the engine braking.
    damping_full_throttle: Positive = 0.15
    damping_no_throttle: Positive = 2.0
    damping_neutral: Positive = 0.35
    clutch_strength: Positive = 10.0  # Nm for each rad/s of slip
    gear_ratios: Six = (4.58, 2.96, 1.91, 1.45, 1.0, 0.75)
    final_ratio: Positive = 3.21
    wheel_radius_m: Positive = 0.355
    launch_rpm: Positive = 975.0  # a car that stands in neutral takes first gear here
    upshift_rpm: Positive = 3000.0
    downshift_rpm: Positive = 1500.0
    shift_s: Positive = 0.1  # spent in neutral
    shift_interval_s: Positive = 0.5  # from the start of one shift to the next, at least
    rolling_mps2: Positive = 0.05
    drag_kg_per_m: Positive = 0.5  # the air's force, over the speed squared
    brake_mps2: Positive = 5.0  # at full brake, while the wheels turn; engine braking comes on top
    lock_speed_mps: Positive = 6.0  # below this, full brake locks the wheels
    grip_mps2: Positive = 26.0  # the deceleration on locked wheels, and the limit in a turn
    pedal_rise_per_s: Positive = 6.0
    pedal_fall_per_s: Positive = 10.0
    steer_rise_per_s: Positive = 2.5
    steer_fall_per_s: Positive = 5.0
    max_steer_deg: Annotated[float, Field(gt=0, lt=90)] = 70.0  # of the inner front wheel, at rest
    steering_kmh: Four = (1.0, 20.0, 60.0, 120.0)
    steering_share: Four = (1.0, 0.9, 0.8, 0.7)  # of `max_steer_deg`, at each of `steering_kmh`
    wheelbase_m: Positive = 2.86
    track_m: Positive = 1.6
    rear_axle_m: Positive = 1.42  # behind the point whose position CARLA reports
    cornering_mps2: Positive = 100.0  # the tyres' sideways acceleration for each radian of slip
    yaw_response_mps2: Positive = 120.0  # the yaw rate lags by the speed over this, in seconds


class Car(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    blueprint: str = Field(min_length=1)  # CARLA's id
    length_m: float = Field(gt=0, le=30)  # of its bounding box
    width_m: float = Field(gt=0, le=5)
    fitted_to: list[str] = []  # the names of the logs
    physics: Physics

    @field_validator("physics")
    @classmethod
    def _check_order(cls, physics: Physics) -> Physics:
        rising = {
            "torque_rpm must rise": physics.torque_rpm,
            "steering_kmh must rise": physics.steering_kmh,
            "gear_ratios must fall": physics.gear_ratios[::-1],
            "downshift_rpm must be below upshift_rpm": (physics.downshift_rpm, physics.upshift_rpm),
        }
        for rule, values in rising.items():
            if any(low >= high for low, high in pairwise(values)):
                raise ValueError(rule)
        return physics


def load_car(name: str) -> Car:
    """Return one of `CAR_NAMES`, or the car in a JSON file that the fit wrote."""
    is_shipped = name.strip().lower() in CAR_NAMES
    path = Path(__file__).with_name(f"{name.strip().lower()}.json") if is_shipped else Path(name).expanduser()
    cure = f"Name {' or '.join(CAR_NAMES)}, or a file that `python -m manege.envs.driving.car.fit` wrote."
    if not path.is_file():
        raise ValueError(f"There is no car {name!r}. {cure}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is too large to describe a car. {cure}")
    try:
        return Car.model_validate(json.loads(path.read_bytes()))
    except ValidationError as error:
        first = error.errors()[0]
        where = [str(part) for part in first["loc"]]
        cause = ": ".join(filter(None, [".".join(where), first["msg"].removeprefix("Value error, ")]))
    except (OSError, ValueError, RecursionError) as error:
        cause = str(error)
    raise ValueError(f"{path} does not describe a car: {cause}. {cure}")


def save_car(car: Car, path: Path) -> None:
    """Write the car as JSON, with each constant by name on its own line."""
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}," for key, value in car if key != "physics"]
    constants = [f"    {json.dumps(key)}: {json.dumps(value)}" for key, value in car.physics._asdict().items()]
    path.write_text("\n".join(["{", *lines, '  "physics": {', ",\n".join(constants), "  }", "}", ""]))
