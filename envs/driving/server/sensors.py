"""Sensors on the ego car. Their data arrives on other threads, late or never, and is matched to steps by frame."""

import queue
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import carla
import numpy as np

from ..observation.camera_mounts import FOV_DEG, Mount

VIDEO_SIZE = (256, 144)
STOP_TIMEOUT_S = 2.0


class Hit(NamedTuple):
    frame: int
    type_id: str
    actor: int


class Sensor:
    """The client frees `receive` on one of its own threads, so `receive` must not refer to the sensor or its actor.

    If that thread dropped the last reference to the client, the process would abort.
    """

    def __init__(self, actor: Any, receive: Callable[[Any], None]) -> None:
        self.actor, self._receive = actor, weakref.ref(receive)
        actor.listen(receive)

    def stop(self) -> None:
        """Stop, and wait until `receive` is freed. Freeing needs the GIL, which a closing client does not release."""
        self.actor.stop()
        deadline = time.monotonic() + STOP_TIMEOUT_S
        while self._receive() is not None and time.monotonic() < deadline:
            time.sleep(0.001)


class CollisionSensor(Sensor):
    """A frame with no collision sends nothing to wait for, so a hit that arrives late counts in the next step."""

    def __init__(self, world: Any, car: Any) -> None:
        hits: deque[Hit] = deque()
        self._hits = hits
        super().__init__(
            world.spawn_actor(world.get_blueprint_library().find("sensor.other.collision"), carla.Transform(), car),
            lambda event: hits.append(Hit(event.frame, event.other_actor.type_id, event.other_actor.id)),
        )

    def hits(self, after: int, until: int) -> list[Hit]:
        """Remove the hits up to frame `until` from the queue, and return those later than frame `after`."""
        taken = []
        while self._hits and self._hits[0].frame <= until:
            taken.append(self._hits.popleft())
        return [hit for hit in taken if hit.frame > after]


class Camera(Sensor):
    def __init__(self, world: Any, car: Any, mount: Mount, size: tuple[int, int]) -> None:
        images: queue.SimpleQueue[tuple[int, np.ndarray]] = queue.SimpleQueue()
        self._images = images
        self._newest: tuple[int, np.ndarray] | None = None
        blueprint = world.get_blueprint_library().find("sensor.camera.rgb")
        for name, value in zip(("image_size_x", "image_size_y", "fov"), (*size, FOV_DEG)):
            blueprint.set_attribute(name, str(value))
        pose = carla.Transform(carla.Location(*mount[:3]), carla.Rotation(yaw=mount.yaw_deg))
        super().__init__(world.spawn_actor(blueprint, pose, car), lambda image: images.put((image.frame, _rgb(image))))

    def is_sending(self, timeout_s: float) -> bool:
        """Return whether an image has arrived. The first frames after `listen` are often lost."""
        self.image(0, timeout_s)
        return self._newest is not None

    def image(self, frame: int, timeout_s: float) -> np.ndarray | None:
        """Return the RGB image of exactly this frame, or None if it does not come in time. Older ones are dropped."""
        deadline = time.monotonic() + timeout_s
        while self._newest is None or self._newest[0] < frame:
            try:
                self._newest = self._images.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                return None
        return self._newest[1] if self._newest[0] == frame else None


def _rgb(image: Any) -> np.ndarray:
    pixels = np.frombuffer(image.raw_data, np.uint8).reshape(image.height, image.width, 4)
    return pixels[:, :, 2::-1].copy()  # from BGRA; later frames overwrite the buffer
