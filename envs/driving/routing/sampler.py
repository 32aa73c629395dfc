"""Which town and route each episode gets."""

import numpy as np

from ..map.towns import naming
from ..settings import DrivingSettings
from ..world import World
from .course import load_course
from .planner import Route, random_route


class RouteSampler:
    """Random routes, or those of a file. There, the seed k gives route k, and the count starts over after the last."""

    def __init__(self, settings: DrivingSettings, world: World) -> None:
        self.settings, self.world = settings, world
        self.course = load_course(settings.routes, world) if settings.routes else None
        self.leg = np.zeros(len(world.state.town), np.int64)  # of the course, for each environment
        self._episodes_in_town = np.zeros(len(world.state.town), np.int64)
        if self.course is None:
            for town in range(len(world.towns)):  # refuse a town with no route now, not in the middle of a run
                self._random_route(town, np.random.default_rng(0))

    def choose(self, index: int, seed: int | None, rng: np.random.Generator) -> tuple[int, Route]:
        """A seed alone decides. A world that is slow to change its town keeps it for several episodes, or seeds."""
        stays = seed is None and 0 < self._episodes_in_town[index] < self.world.episodes_per_town
        self._episodes_in_town[index] = self._episodes_in_town[index] + 1 if stays else 1
        town = int(self.world.state.town[index])
        if self.course is None:
            town = town if stays else int(rng.integers(len(self.world.towns)))
            if seed is not None and self.world.episodes_per_town > 1:
                town = seed // self.world.episodes_per_town % len(self.world.towns)
            return town, self._random_route(town, rng)
        choices = [k for k, leg in enumerate(self.course.legs) if leg.town == town or not stays]
        self.leg[index] = rng.choice(choices) if seed is None else seed % len(choices)
        leg = self.course.legs[self.leg[index]]
        return leg.town, leg.route

    def _random_route(self, town: int, rng: np.random.Generator) -> Route:
        with naming(self.world.towns[town].name):
            network = self.world.towns[town].network
            return random_route(network, rng, self.settings.route_length, self.settings.route_junctions)
