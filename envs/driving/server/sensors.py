"""Sensors on the car. Their data arrives on other threads, late or not at all, and is matched to steps by its frame."""

import queue
import time
from collections import deque
from typing import Any, NamedTuple

import carla
import numpy as np

CAMERA_SIZE = (256, 144)  # hGAIL's centre camera
CAMERA_FOV_DEG = 90
CAMERA_MOUNT_M = (1.2, 0.0, 1.3)


class Hit(NamedTuple):
    frame: int
    type_id: str
    actor: int


class Bumper:
    """It sends nothing on a quiet frame, so there is nothing to wait for: a late hit counts in the next step."""

    def __init__(self, world: Any, car: Any) -> None:
        self._hits: deque[Hit] = deque()
        self.actor = world.spawn_actor(
            world.get_blueprint_library().find("sensor.other.collision"), carla.Transform(), car
        )
        self.actor.listen(self._receive)

    def _receive(self, event: Any) -> None:
        self._hits.append(Hit(event.frame, event.other_actor.type_id, event.other_actor.id))

    def hits(self, after: int, until: int) -> list[Hit]:
        """Those not yet taken, from the frames after one and up to another."""
        taken = []
        while self._hits and self._hits[0].frame <= until:
            taken.append(self._hits.popleft())
        return [hit for hit in taken if hit.frame > after]


class Camera:
    def __init__(self, world: Any, car: Any) -> None:
        self._images: queue.SimpleQueue[tuple[int, np.ndarray]] = queue.SimpleQueue()
        self._newest: tuple[int, np.ndarray] | None = None
        blueprint = world.get_blueprint_library().find("sensor.camera.rgb")
        for name, value in zip(("image_size_x", "image_size_y", "fov"), (*CAMERA_SIZE, CAMERA_FOV_DEG)):
            blueprint.set_attribute(name, str(value))
        self.actor = world.spawn_actor(blueprint, carla.Transform(carla.Location(*CAMERA_MOUNT_M)), car)
        self.actor.listen(self._receive)

    def _receive(self, image: Any) -> None:
        pixels = np.frombuffer(image.raw_data, np.uint8).reshape(image.height, image.width, 4)
        self._images.put((image.frame, pixels[:, :, 2::-1].copy()))  # from BGRA; later frames overwrite the buffer

    def is_sending(self, timeout_s: float) -> bool:
        """The first frames after `listen` are often lost."""
        self.image(0, timeout_s)
        return self._newest is not None

    def image(self, frame: int, timeout_s: float) -> np.ndarray | None:
        """RGB, of this very frame; None if it does not come in time. Older ones are dropped."""
        deadline = time.monotonic() + timeout_s
        while self._newest is None or self._newest[0] < frame:
            try:
                self._newest = self._images.get(timeout=max(deadline - time.monotonic(), 0))
            except queue.Empty:
                return None
        return self._newest[1] if self._newest[0] == frame else None
