"""Check that a CARLA server behaves as manege expects, and log its car to compare it with the embedded one.

python -m manege.envs.driving.server.conformance localhost:2000 --town Town02
"""

import argparse
import math
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import carla
import numpy as np

from ...common.batch import Outcome, SimulatorLost
from ..car.logs import write_log
from ..car.parameters import load_car
from ..car.replay import Prediction, mean_errors, predict
from ..map.errors import TownError
from ..server_settings import parse_address
from ..settings import DrivingSettings
from ..task import DrivingTask
from ..world import STEP_S
from .connection import Connection
from .manoeuvres import record_manoeuvres
from .world import CarlaWorld

LIGHT_CYCLE_STEPS = 700
N_ACTORS = 20
MOVING_STEPS = {"walkers": 30, "vehicles": LIGHT_CYCLE_STEPS}  # a vehicle may start at a red light


class Mismatch(Exception):
    """The server does not behave as `CarlaWorld` expects."""


def require(condition: Any, message: str) -> None:
    if not condition:
        raise Mismatch(message)


class Trial:
    """One episode on the server."""

    def __init__(self, keys: dict[str, Any]) -> None:
        settings = DrivingSettings(**keys)
        self.world = CarlaWorld(settings)
        self.task, self.state = DrivingTask(settings, self.world), self.world.state
        self._outcome = Outcome.empty(1)

    def step(self, action: Sequence[float] | None = None) -> bool:
        """Take an action, by default the expert's, and return whether the episode has ended."""
        self.task.step(self.task.expert_action() if action is None else np.array([action]), self._outcome)
        return bool(self._outcome.terminated[0] or self._outcome.truncated[0])


@contextmanager
def started(keys: dict[str, Any], **more: Any) -> Iterator[Trial]:
    trial = Trial(keys | more)
    with closing(trial.task):
        trial.task.reset(0, seed=0)
        yield trial


def steps_are_synchronous(keys: dict[str, Any]) -> str:
    with started(keys) as trial:
        stamps = []
        for _ in range(5):
            trial.step((0, 0))
            stamps.append(trial.world.connection.world.get_snapshot().timestamp)
        frames, seconds = np.diff([(stamp.frame, stamp.elapsed_seconds) for stamp in stamps], axis=0).T
        require(np.all(frames == 1) and np.allclose(seconds, STEP_S, atol=1e-4), f"steps took {seconds.tolist()} s")
        offset_m = math.dist(trial.state.position[0, :2], trial.task.routes.points[0, 0, :2])
        require(offset_m < 1, "the car is not at the start of its route")
    return f"one frame of {STEP_S} s"


def controls_act(keys: dict[str, Any]) -> str:
    with started(keys) as trial:
        yaw = trial.state.yaw[0]
        for _ in range(10):
            trial.step((0.7, 0.15))
        speed, turn = trial.state.velocity[0, 0], math.remainder(trial.state.yaw[0] - yaw, math.tau)
        require(speed > 0.5, f"after a second of throttle the car makes {speed:.2f} m/s")
        require(turn > 0, "steering to the right does not raise the yaw")
        for _ in range(15):
            trial.step((-1, 0))
        require(abs(trial.state.velocity[0, 0]) < 0.1, "the brake does not stop the car")
    return f"{speed:.1f} m/s after 1 s at throttle 0.7"


def expert_arrives(keys: dict[str, Any]) -> str:
    with started(keys, signals=True, time_limit=600) as trial:
        while not trial.step():
            pass
        measures = trial.task.final_info(0)["measures"]
        require(measures["success"], f"the episode ended as {measures['ending']} at {measures['route_completion']:.0%}")
    return f"{1000 * measures['km']:.0f} m"


def lights_change(keys: dict[str, Any]) -> str:
    with started(keys, signals=True) as trial:
        world = trial.world
        missing = world.snapshot.missing_lights
        require(not missing, f"the server lacks the map's lights {', '.join(missing)}")
        reds = []
        for _ in range(LIGHT_CYCLE_STEPS):
            trial.step((-1, 0))
            reds.append(world.lights.is_red[0, world.stop_lines.is_light].copy())
        changed = np.any(reds, axis=0) & ~np.all(reds, axis=0)
        require(changed.any() or not len(changed), f"no light changed in {LIGHT_CYCLE_STEPS * STEP_S:.0f} s")
    return f"{changed.sum()} of {len(changed)} stop lines"


def collision_is_reported(keys: dict[str, Any]) -> str:
    with started(keys, route_length=100, time_limit=30) as trial:
        server, (x, y, yaw) = trial.world.connection.world, trial.task.routes.points[0, 25].tolist()
        location = carla.Location(x, y, trial.state.position[0, 2] + 0.5)
        place = carla.Transform(location, carla.Rotation(yaw=math.degrees(yaw)))
        parked = server.spawn_actor(server.get_blueprint_library().find(trial.world.vehicle.type_id), place)
        try:
            while not trial.step():  # with no traffic configured, the expert ignores obstacles
                pass
            seen = trial.world.actors.position[0, 1:][trial.world.actors.is_vehicle[0, 1:]]
            require(any(math.dist(other[:2], (x, y)) < 3 for other in seen), "a parked car is not among the actors")
            require(trial.state.hit_vehicle[0] and trial.state.hit_id[0] == parked.id, "no collision was reported")
        finally:
            parked.destroy()
    return "with a parked car"


def camera_keeps_up(keys: dict[str, Any]) -> str:
    with started(keys, camera=True) as trial:
        for _ in range(20):
            trial.step()
        image = trial.world.camera_image()
        require(image is not None and image.any(), "the camera's images are black")
    return "20 frames of 20"


def stop_signs_are_on_lanes(keys: dict[str, Any]) -> str:
    with started(keys, signals=True) as trial:
        world = trial.world
        n_lines = np.count_nonzero(~world.stop_lines.is_light)
        n_actors = len(world.connection.world.get_actors().filter("traffic.stop"))
        require(n_lines or not n_actors, f"none of the server's {n_actors} stop signs covers a lane")
        return f"{n_actors} signs give {n_lines} stop lines; the map also has {len(world.snapshot.parked)} parked cars"


def _moving(keys: dict[str, Any], kind: str, **more: Any) -> str:
    """Spawn `kind`, which is walkers or vehicles, and require that at least half of them get going."""
    with started(keys, **{kind: N_ACTORS}, **more) as trial:
        world, fastest = trial.world, dict[int, float]()
        for _ in range(MOVING_STEPS[kind]):
            trial.step((-1, 0))
            for actor, box in world.snapshot.boxes.items():
                if actor != world.vehicle.id and box.is_walker == (kind == "walkers"):
                    fastest[actor] = max(fastest.get(actor, 0.0), box.speed)
    n_moved = sum(speed > 0.5 for speed in fastest.values())
    require(n_moved >= N_ACTORS / 2, f"of {N_ACTORS} {kind}, {len(fastest)} appeared and {n_moved} moved")
    return f"{n_moved} of {N_ACTORS}, at up to {max(fastest.values()):.1f} m/s"


def walkers_walk(keys: dict[str, Any]) -> str:
    try:
        return _moving(keys, "walkers")
    except TownError:  # the town's lack, and no fault of the server
        return "not tried, since this town has no sidewalks"


def vehicles_drive(keys: dict[str, Any]) -> str:
    return _moving(keys, "vehicles", speed_limits=True)


def is_left_as_found(keys: dict[str, Any]) -> str:
    def server_state() -> tuple:
        world = Connection(DrivingSettings(**keys)).client.get_world()
        require(not world.get_settings().synchronous_mode, "the server is still in synchronous mode")
        world.wait_for_tick()
        return world.get_settings(), world.get_weather(), sorted(actor.id for actor in world.get_actors())

    with started(keys):  # loads the map
        pass
    before = server_state()
    with started(keys, weather="HardRainSunset") as trial:
        trial.step()
    require(server_state() == before, "the server's settings, weather or actors have changed")
    return "settings, weather and actors"


def compare_cars(keys: dict[str, Any], folder: Path) -> str:
    """Log the server's car through the manoeuvres, and replay each log's controls on the embedded car."""
    name = keys["car"]
    physics, lines, predictions = load_car(name).physics, [], []
    for log in record_manoeuvres(keys):
        path = folder / f"{Path(name).stem}-{log.name}"
        write_log(path, log)
        predictions.append(predict(physics, log))
        lines.append(f"{path}: {_errors(predictions[-1:])}")
    pattern = shlex.quote(str(folder / Path(name).stem)) + "-*.csv"
    refit = f"python -m manege.envs.driving.car.fit {pattern} --car {shlex.quote(name)} --out my_car.json"
    return "\n        ".join([_errors(predictions), *lines, f"To refit the embedded car: {refit}"])


def _errors(predictions: list[Prediction]) -> str:
    errors = mean_errors(*predictions)
    return f"{errors['error_1s_m']:.2f} m apart after 1 s, and {errors['error_3s_m']:.2f} m after 3 s"


def checks(log_folder: Path, with_vehicles: bool) -> dict[str, Callable[[dict[str, Any]], str]]:
    return {
        "A step is synchronous": steps_are_synchronous,
        "Throttle, steering and brake act": controls_act,
        "The expert completes a route": expert_arrives,
        "The map's lights are there, and change": lights_change,
        "The map's stop signs are on its lanes": stop_signs_are_on_lanes,
        "A collision is reported": collision_is_reported,
        "The camera gives each step its own frame": camera_keeps_up,
        "Walkers walk": walkers_walk,
        **({"Other vehicles drive": vehicles_drive} if with_vehicles else {}),
        "The server's car, compared with the embedded one": partial(compare_cars, folder=log_folder),
        "The server is left as it was found": is_left_as_found,
    }


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("server", metavar="HOST:PORT")
    parser.add_argument("--town", default="Town02", help="one of its maps, or an .xodr file; default: %(default)s")
    parser.add_argument("--car", default="mkz_2017", help="a value of env.car; default: %(default)s")
    parser.add_argument(
        "--logs", type=Path, default="drive_logs", metavar="DIR", help="where to log the drives; default: %(default)s"
    )
    parser.add_argument("--traffic", action="store_true", help="also start a Traffic Manager, and check what it moves")
    arguments = parser.parse_args(argv)
    keys, n_failed = {"server": arguments.server, "town": arguments.town, "car": arguments.car}, 0
    folder = arguments.logs.expanduser()
    try:
        parse_address(arguments.server)
        load_car(arguments.car)
        keys["car"] = DrivingSettings.model_validate({"car": arguments.car}).car
        Trial(keys).task.close()  # a server that cannot be used at all is one error, not a failure of each check
        _make_folder(folder)
    except ValueError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    for claim, check in checks(folder, arguments.traffic).items():
        try:
            print(f"ok      {claim}: {check(keys)}", flush=True)
        except (Mismatch, SimulatorLost, RuntimeError, ValueError, OSError) as error:
            print(f"FAILED  {claim}: {error}", flush=True)
            n_failed += 1
    return 1 if n_failed else 0


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"The folder {folder} cannot be made ({error.strerror}). Give another with --logs.") from None


if __name__ == "__main__":
    sys.exit(main())
