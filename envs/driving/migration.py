"""Migrating the episodes in progress that a checkpoint stored before the cars were fitted to CARLA's logs."""

from typing import Any

from .car.dynamics import Cars
from .car.parameters import Physics


def migrated(state: dict[str, Any], physics: Physics, has_generated_towns: bool) -> dict[str, Any]:
    """Return the task's state in today's terms. Each car goes on at its speed, as the fitted one.

    The traffic in a town file is left out, so that the world spawns it again. It refers to lanes and stop lines by
    index, and a file may now give more stop lines, or other lanes.
    """
    if "traits" not in state["world"]["cars"]:
        return state
    speeds = state["world"]["cars"]["speed"]
    cars = Cars.empty(len(speeds))
    for index, speed in enumerate(speeds):
        cars.cruise(physics, index, speed)
    world = state["world"] | {"cars": cars._asdict()}
    if not has_generated_towns:
        world.pop("traffic", None)
    carl = {name: array for name, array in state.get("carl", {}).items() if name != "rates"}
    return state | {"world": world, "carl": carl}
