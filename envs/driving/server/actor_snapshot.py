"""Reading a server's vehicles, walkers and lights into the world state."""

import math
from typing import Any, NamedTuple

import carla

from ..actors import Actors
from ..map.opendrive.roads import Signal
from ..world import Lights

RANGE_M = 100.0
MOVING_MPS = 0.2  # above this, a walker's heading is that of its motion


class _Body(NamedTuple):
    is_walker: bool
    extent: tuple[float, float]


class ActorSnapshot:
    """Reads the actors and lights of one loaded map, whichever client spawned them."""

    def __init__(self, world: Any, signals: list[Signal]) -> None:
        self.world = world
        self._bodies: dict[int, _Body | None] = {}  # cached, since reading a bounding box is a round trip
        wanted = {line: signal.id for line, signal in enumerate(signals) if signal.is_light}
        found = world.get_actors().filter("traffic.traffic_light") if wanted else []
        by_id = {light.get_opendrive_id(): light for light in found}
        self._lights = {line: by_id[name] for line, name in wanted.items() if name in by_id}
        self.missing_lights = sorted(set(wanted.values()) - set(by_id))

    def read_lights(self, lights: Lights) -> None:
        lights.is_red[:] = lights.is_yellow[:] = False
        for line, light in self._lights.items():
            state = light.state
            lights.is_red[0, line] = state == carla.TrafficLightState.Red
            lights.is_yellow[0, line] = state == carla.TrafficLightState.Yellow

    def read_actors(self, snapshot: Any, ego_id: int, actors: Actors) -> None:
        """Fill the slots of `actors` with the vehicles and walkers nearest to the ego car."""
        seen = {actor.id: actor for actor in snapshot}
        if new := [actor_id for actor_id in seen if actor_id not in self._bodies]:
            self._bodies = {known: body for known, body in self._bodies.items() if known in seen}
            self._bodies |= dict.fromkeys(new) | {actor.id: _body(actor) for actor in self.world.get_actors(new)}
        centre, near = seen[ego_id].get_transform().location, []
        for actor_id, actor in seen.items():
            if (body := self._bodies[actor_id]) is not None and actor_id != ego_id:
                transform = actor.get_transform()
                if (distance := transform.location.distance(centre)) < RANGE_M:
                    near.append((distance, actor_id, body, transform, actor.get_velocity()))
        actors.is_vehicle[0, 1:] = actors.is_walker[0, 1:] = False
        for slot, (_, _, body, transform, velocity) in zip(range(1, actors.speed.shape[1]), sorted(near)):
            faces_its_motion = body.is_walker and math.hypot(velocity.x, velocity.y) > MOVING_MPS
            yaw = math.atan2(velocity.y, velocity.x) if faces_its_motion else math.radians(transform.rotation.yaw)
            actors.position[0, slot] = transform.location.x, transform.location.y, transform.location.z
            actors.heading[0, slot], actors.extent[0, slot] = (math.cos(yaw), math.sin(yaw)), body.extent
            actors.speed[0, slot] = velocity.x * math.cos(yaw) + velocity.y * math.sin(yaw)
            actors.is_vehicle[0, slot], actors.is_walker[0, slot] = not body.is_walker, body.is_walker


def _body(actor: Any) -> _Body | None:
    if not actor.type_id.startswith(("vehicle.", "walker.")):
        return None
    extent = actor.bounding_box.extent
    return _Body(actor.type_id.startswith("walker."), (extent.x, extent.y))
