"""Check that a CARLA server behaves as manege expects, and measure how far its car is from the embedded one.

python -m manege.envs.driving.server.conformance localhost:2000 --town Town02
"""

import argparse
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import carla
import numpy as np

from ...common.batch import Outcome, SimulatorLost
from ..embedded.vehicle import HIGH_TRAITS, LOW_TRAITS, POWER, STEERING, Cars, drive
from ..server_settings import parse_address
from ..settings import DrivingSettings
from ..task import DrivingTask
from ..world import STEP_S
from .connection import Connection
from .world import CarlaWorld

HORIZON_STEPS = 10
LIGHT_CYCLE_STEPS = 700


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
        parked = server.spawn_actor(server.get_blueprint_library().find(trial.world.car.type_id), place)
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


def traffic_moves(keys: dict[str, Any]) -> str:
    with started(keys, vehicles=30, walkers=30, signals=True) as trial:
        actors, fastest = trial.world.actors, np.zeros(2)
        for _ in range(300):
            trial.step((-1, 0))
            speeds = [actors.speed[0, 1:][kind[0, 1:]].max(initial=0) for kind in (actors.is_vehicle, actors.is_walker)]
            fastest = np.maximum(fastest, speeds)
        require(fastest.min() > 0.5, f"the fastest vehicle and walker in sight made {fastest.round(1).tolist()} m/s")
    return f"vehicles up to {fastest[0]:.1f} m/s, walkers {fastest[1]:.1f}"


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


def compare_cars(keys: dict[str, Any]) -> str:
    """Let the expert drive with control noise, and replay each second of its controls on the embedded car."""
    with started(keys, steer_noise=0.3, pedal_noise=0.4, rules="1.0", time_limit=60) as trial:
        state, rows = trial.state, []
        while not (trial.step() or state.collided[0]):
            rows.append([*state.position[0, :2], state.yaw[0], np.hypot(*state.velocity[0]), *state.control[0]])
    require(len(rows) > 5 * HORIZON_STEPS, "the car did not drive for five seconds")
    track = np.array(rows)
    track[:, 2] = np.unwrap(track[:, 2])
    starts, ends = track[:-HORIZON_STEPS], track[HORIZON_STEPS:]
    cars, position, yaw = Cars.empty(len(starts)), np.pad(starts[:, :2], ((0, 0), (0, 1))), starts[:, 2].copy()
    cars.speed[:] = starts[:, 3]
    for step in range(1, HORIZON_STEPS + 1):
        controls = track[step : step + len(starts), 4:].copy()
        drive(cars, controls, STEP_S, position, yaw, np.zeros((len(starts), 2)), np.zeros(len(starts)))
    apart_m = np.linalg.norm(position[:, :2] - ends[:, :2], axis=1)
    speed_mps, yaw_deg = np.abs(cars.speed - ends[:, 3]).mean(), np.degrees(np.abs(yaw - ends[:, 2]).mean())
    lines = [
        f"after 1 s of the same controls, {apart_m.mean():.2f} m apart (at most {apart_m.max():.2f}), "
        f"{speed_mps:.2f} m/s and {yaw_deg:.1f} degrees"
    ]
    for name, trait, column, fitted in (("turns", STEERING, 2, yaw), ("changes speed", POWER, 3, cars.speed)):
        ratio = np.abs(ends[:, column] - starts[:, column]).sum() / np.abs(fitted - starts[:, column]).sum()
        lines.append(
            f"it {name} {ratio:.2f} times as much; training draws from {LOW_TRAITS[trait]} to {HIGH_TRAITS[trait]}"
        )
    return "\n        ".join(lines)


CHECKS: dict[str, Callable[[dict[str, Any]], str]] = {
    "A step is synchronous": steps_are_synchronous,
    "Throttle, steering and brake act": controls_act,
    "The expert completes a route": expert_arrives,
    "The map's lights are there, and change": lights_change,
    "A collision is reported": collision_is_reported,
    "The camera gives each step its own frame": camera_keeps_up,
    "The server is left as it was found": is_left_as_found,
    "The server's car, compared with the embedded one": compare_cars,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("server", metavar="HOST:PORT")
    parser.add_argument("--town", default="Town02", help="one of its maps, or an .xodr file; default: %(default)s")
    parser.add_argument("--traffic", action="store_true", help="also start a Traffic Manager, and check what it moves")
    arguments = parser.parse_args(argv)
    keys, n_failed = {"server": arguments.server, "town": arguments.town}, 0
    try:
        parse_address(arguments.server)
        Trial(keys).task.close()  # a server that cannot be used at all is one error, not a failure of each check
    except ValueError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    for claim, check in (CHECKS | ({"Background traffic moves": traffic_moves} if arguments.traffic else {})).items():
        try:
            print(f"ok      {claim}: {check(keys)}", flush=True)
        except (Mismatch, SimulatorLost, RuntimeError, ValueError) as error:
            print(f"FAILED  {claim}: {error}", flush=True)
            n_failed += 1
    return 1 if n_failed else 0


if __name__ == "__main__":
    sys.exit(main())
