"""The `World` of one CARLA server."""

import logging
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import carla
import numpy as np

from ...common.batch import SimulatorLost
from ..car.parameters import load_car
from ..map.errors import error_prefix
from ..map.towns import build_town, expand_groups, is_local_town, town_opendrive
from ..observation.camera_mounts import CENTRE, MOUNTS
from ..route import Route
from ..settings import DrivingSettings, sample_count
from ..world import STEP_S, StartOccupied, World
from .actor_snapshot import ActorSnapshot
from .background import BackgroundTraffic
from .connection import Connection, ServerError, check_restart_command
from .sensors import VIDEO_SIZE, Camera, CollisionSensor, Sensor
from .weather import Weather

log = logging.getLogger(__name__)

CARS = ("vehicle.lincoln.mkz_2017", "vehicle.lincoln.mkz*", "vehicle.tesla.model3", "vehicle.*")  # by preference
N_OTHERS = 255  # slots for the nearest vehicles and walkers
# Spawn attempts: metres along the route, and above the road. The car is dropped, or the ground would count as a hit.
SPAWN_TRIES = ((0, 0.3), (0, 1.0), (3, 0.5), (6, 0.5), (9, 0.5), (12, 0.5), (15, 1.0), (18, 2.0))
SETTLING_STEPS = 6
WARM_UP_STEPS = 50  # a camera may take this long to send its first image
WARM_UP_WAIT_S = 0.25


class CarlaWorld(World):
    """One environment. A server that crashes or freezes raises `SimulatorLost`, and a new world must be made."""

    episodes_per_town = 20  # CARLA is known to crash after loading many maps

    def __init__(self, settings: DrivingSettings) -> None:
        if len(settings.server) != 1:
            raise ServerError(
                "One environment takes one server. Give one, or use make_vec_env with an environment for each."
            )
        check_restart_command(settings)
        self.settings, self._names = settings, list(expand_groups(settings.town))
        texts = {}
        for name in filter(is_local_town, self._names):
            with error_prefix(f"Town {name}:"):
                texts[name] = town_opendrive(name)
        self.connection = Connection(settings)
        try:
            with self.connection.guarded():
                self.connection.refuse_if_busy()
                texts |= {name: self.connection.load_map(name).encode() for name in self._names if name not in texts}
        except SimulatorLost as loss:
            raise ServerError(f"{loss} Restart it, or raise env.server_patience if it is slow to load maps.") from None
        towns = []
        for name in self._names:
            with error_prefix(f"Town {name}:"):
                towns.append(build_town(Path(name).name, texts[name]))
        super().__init__(towns, load_car(settings.car), 1, N_OTHERS, settings.has_signals)
        self._texts = texts
        self._background: BackgroundTraffic | None = None
        self.car: Any = None
        self.frame = self._first_frame = 0
        self._sensors: list[Sensor] = []
        self._cameras: list[Camera] = []
        self._images: list[np.ndarray] = []

    def place(self, index: int, town: int, route: Route, rng: np.random.Generator) -> None:
        with self.connection.guarded():
            self._destroy_actors()
            if self.connection.world is None or town != self.state.town[0]:
                self._load_town(town)
            self.state.clear(0)
            self.state.town[0], world = town, self.connection.world
            self._weather = Weather(self.settings.weather, rng)
            self._set_weather(0.0)
            self.car, location = self._spawn_car(route)
            self._collision_sensor = CollisionSensor(world, self.car)
            self._sensors.append(self._collision_sensor)
            self._mount_cameras()
            counts = sample_count(self.settings.vehicles, rng), sample_count(self.settings.walkers, rng)
            assert self._background is not None
            self._background.populate(*counts, location, rng)
            self._settle()
            self._first_frame = self.frame
            self._read_state()

    def advance(self, controls: np.ndarray) -> None:
        with self.connection.guarded():
            if self._weather.pace:
                self._set_weather((self.frame - self._first_frame) * STEP_S)
            self._tick(carla.VehicleControl(*controls[0].tolist()))
            self.state.control[:] = controls
            self._read_state()

    def _load_town(self, town: int) -> None:
        self._release_town()
        connection, name = self.connection, self._names[town]
        if is_local_town(name):
            connection.load_opendrive(self._texts[name].decode("utf-8-sig", errors="replace").lstrip())
        else:
            connection.load_map(name)
        connection.acquire()
        self._background = BackgroundTraffic(connection.client, connection.world)
        self.snapshot = ActorSnapshot(connection.world, list(self.town_signals[town].values()))
        if missing := self.snapshot.missing_lights:
            address = connection.address
            log.warning(f"{len(missing)} lights of {name} are not on the server at {address}, and count as green.")

    def _spawn_car(self, route: Route) -> tuple[Any, Any]:
        world = self.connection.world
        library = world.get_blueprint_library()
        blueprint = next(found[0] for pattern in CARS if len(found := library.filter(pattern)))
        blueprint.set_attribute("role_name", "hero")
        for along_m, height_m in SPAWN_TRIES:
            x, y, yaw = route.points[min(along_m, len(route.points) - 1)].tolist()
            location = carla.Location(x, y, route.start_height + height_m)
            place = carla.Transform(location, carla.Rotation(yaw=math.degrees(yaw)))
            try:  # `try_spawn_actor` would give the same None for a dead server
                return world.spawn_actor(blueprint, place), location
            except RuntimeError as error:
                if "collision" not in str(error):
                    raise
        raise StartOccupied(f"On the server at {self.connection.address}, the start of the route is occupied.")

    def _mount_cameras(self) -> None:
        settings = self.settings
        if settings.has_cameras:
            mounts, size = list(MOUNTS), (settings.camera_width, settings.camera_height)
        else:
            mounts, size = [MOUNTS[CENTRE]] if settings.camera else [], VIDEO_SIZE
        for mount in mounts:
            self._cameras.append(Camera(self.connection.world, self.car, mount, size))
            self._sensors.append(self._cameras[-1])

    def _settle(self) -> None:
        """Let the car land and the cameras start. Without forcing first gear, the throttle does nothing for 2 s."""
        for _ in range(SETTLING_STEPS):
            self._tick(carla.VehicleControl(brake=1.0, manual_gear_shift=True, gear=1))
        for _ in range(WARM_UP_STEPS):
            self._tick(carla.VehicleControl())
            if all(camera.is_sending(WARM_UP_WAIT_S) for camera in self._cameras):
                return
        raise ServerError(
            f"The camera of the CARLA server at {self.connection.address} sends no images. "
            "Start it with -RenderOffScreen, not -nullrhi."
        )

    def _tick(self, control: Any) -> None:
        # A batch reports errors, and `apply_control` would skip a control that it takes for a repeat.
        (reply,) = self.connection.client.apply_batch_sync([carla.command.ApplyVehicleControl(self.car.id, control)])
        if reply.error:
            raise RuntimeError(reply.error)
        self.frame = self.connection.world.tick()

    def _read_state(self) -> None:
        snapshot, state = self.connection.world.get_snapshot(), self.state
        ego = snapshot.find(self.car.id)
        if ego is None or snapshot.frame != self.frame:
            raise RuntimeError("the car is gone" if ego is None else "another client ticks it too")
        transform, velocity = ego.get_transform(), ego.get_velocity()
        state.position[0] = transform.location.x, transform.location.y, transform.location.z
        state.yaw[0] = yaw = math.radians(transform.rotation.yaw)
        cos, sin = math.cos(yaw), math.sin(yaw)
        state.velocity[0] = velocity.x * cos + velocity.y * sin, velocity.y * cos - velocity.x * sin
        state.gear[0] = self.car.get_control().gear
        self._copy_ego_to_actors()
        self.snapshot.read_actors(snapshot, self.car.id, self.actors)
        self.snapshot.read_lights(self.lights)
        self._read_collisions()
        self._images = [self._image_of(camera) for camera in self._cameras]

    def _image_of(self, camera: Camera) -> np.ndarray:
        image = camera.image(self.frame, self.settings.server_timeout)
        if image is None:
            raise RuntimeError(f"its camera sent no image of frame {self.frame}")
        return image

    def _read_collisions(self) -> None:
        """Read this step's collisions. Of several, a walker counts before a vehicle, and that before an object."""
        state, hits = self.state, self._collision_sensor.hits(self._first_frame, self.frame)
        walkers, vehicles = ([hit for hit in hits if hit.type_id.startswith(kind)] for kind in ("walker.", "vehicle."))
        state.collided[0] = bool(hits)
        state.hit_walker[0], state.hit_vehicle[0] = bool(walkers), bool(vehicles and not walkers)
        state.hit_id[0] = next((hit.actor for hit in walkers + vehicles), 0)

    def _set_weather(self, seconds: float) -> None:
        preset = getattr(carla.WeatherParameters, self._weather.preset)
        fields = {name: getattr(preset, name) for name in dir(preset) if isinstance(getattr(preset, name), float)}
        self.connection.world.set_weather(carla.WeatherParameters(**fields | self._weather.changes(seconds)))

    def _destroy_actors(self) -> None:
        """Destroy what the episode spawned."""
        ids = self._stop_sensors()
        if self.car is not None and self._background is not None:
            ids, self.car = [*ids, *self._background.dismiss(), self.car.id], None
            self.connection.client.apply_batch_sync([carla.command.DestroyActor(actor) for actor in ids])
            self.connection.world.tick()

    def _stop_sensors(self) -> list[int]:
        sensors, self._sensors, self._cameras = self._sensors, [], []
        for sensor in sensors:
            sensor.stop()
        return [sensor.actor.id for sensor in sensors]

    def _release_town(self) -> None:
        if self._background is not None:
            self._background.close()
        self._background = None
        self.connection.release()

    def render_cameras(self, indices: np.ndarray, out: np.ndarray) -> None:
        out[indices] = np.concatenate(self._images, axis=2).transpose(2, 0, 1)

    def camera_image(self) -> np.ndarray | None:
        return self._images[CENTRE] if self._images else None

    def state_dict(self) -> None:
        return None

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise ValueError("A CARLA server cannot be put back in a saved state. Start a new episode.")

    def close(self) -> None:
        """Restore the server, unless it is lost: then every call would wait for its timeout."""
        with suppress(SimulatorLost), self.connection.guarded():
            self._destroy_actors()
            self._release_town()
        self._stop_sensors()
        # Any of these may keep the client's threads alive, and those can abort the process when the server dies.
        self.car = self._background = None
        for name in ("snapshot", "_collision_sensor"):
            vars(self).pop(name, None)
        self.connection.close()
