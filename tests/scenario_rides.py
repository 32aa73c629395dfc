"""Carrying the ego car along a route at a chosen speed, whatever is in its way, to watch what a scenario does."""

import cmath
from pathlib import Path

import numpy as np
from maps import document, lane, road, section, width

from manege.envs.driving.embedded.world import EmbeddedWorld
from manege.envs.driving.route import Command, Route
from manege.envs.driving.scenario_types import Point, Scenario
from manege.envs.driving.settings import DrivingSettings

LANE_Y, TRIGGER_X = 1.75, 300.0
_LEFT_SIDE = (lane(1), lane(2, width(3), "sidewalk"))
# Middles of the lanes, in y: sidewalk -5, oncoming -1.75, own 1.75, parking 4.75, sidewalk 7.5.
STREET = document(
    road(
        1,
        900,
        sections=section(0, *_LEFT_SIDE, lane(-1), lane(-2, width(2.5), "parking"), lane(-3, width(3), "sidewalk")),
    )
)
# Sidewalk -5, oncoming -1.75, own 1.75, a second lane 5.25, sidewalk 8.5.
AVENUE = document(road(1, 900, sections=section(0, *_LEFT_SIDE, lane(-1), lane(-2), lane(-3, width(3), "sidewalk"))))


def street_world(text, **keys):
    Path("street.xodr").write_text(text)
    world = EmbeddedWorld(DrivingSettings(town="street.xodr", signals=True, vary_dynamics=False, **keys), 1)
    world.enable_scenarios()
    return world


def at(kind, x=TRIGGER_X, y=LANE_Y, yaw=0.0, **parameters):
    return Scenario(f"{kind}_{x:g}", kind, Point(x, y, 0.0), yaw, parameters)


def straight_route(*scenarios, start_x=TRIGGER_X - 20, y=LANE_Y, end_x=880.0):
    xs = np.arange(start_x, end_x)
    points = np.column_stack([xs, np.full_like(xs, y), 0 * xs])
    return Route(points, 0.0, 0, 0, np.full(len(xs), Command.FOLLOW), scenarios)


class Ride:
    """Places are complex numbers, x + iy."""

    def __init__(self, world, route, town=0, seed=0):
        self.world, self.route, self.actors, self.steps, self.metres = world, route, world.actors, 0, 0.0
        world.place(0, town, route, np.random.default_rng(seed))
        self.first_slot = world.scenarios.stage.first_slot

    def step(self, speed, right_m=0.0):
        self.steps, self.metres = self.steps + 1, min(self.metres + speed / 10, len(self.route.points) - 1.001)
        point, share = divmod(self.metres, 1)
        here, after = (complex(*self.route.points[int(point) + k, :2]) for k in (0, 1))
        heading = cmath.rect(1, self.route.points[int(point), 2])
        xy, world = here + share * (after - here) + 1j * heading * right_m, self.world
        self.actors.position[0, 0, :2] = world.state.position[0, :2] = xy.real, xy.imag
        self.actors.heading[0, 0], self.actors.speed[0, 0] = (heading.real, heading.imag), speed
        world.state.collided[0] = False
        world.traffic.advance(np.arange(1))
        world.scenarios.advance(np.arange(1))

    def wait(self, seconds, speed=0.0, right_m=0.0):
        for _ in range(round(10 * seconds)):
            self.step(speed, right_m)

    def until(self, condition, speed, right_m=0.0, most_s=100):
        """Ride on until the condition holds, and return the seconds that this took."""
        first = self.steps
        while not condition():
            assert self.steps - first < 10 * most_s
            self.step(speed, right_m)
        return (self.steps - first) / 10

    def to(self, x, speed=10.0, right_m=0.0):
        self.until(lambda: self.ego.real >= x - 1e-6, speed, right_m)

    @property
    def ego(self):
        return self.xy(0)

    @property
    def report(self):
        return self.world.scenario_reports(0)[0]

    def has_ended(self):
        return self.report.end_step >= 0

    def is_triggered(self):
        return self.report.trigger_step >= 0

    def xy(self, slots):
        return self.actors.position[0, slots, 0] + 1j * self.actors.position[0, slots, 1]

    def heading(self, slots):
        return self.actors.heading[0, slots, 0] + 1j * self.actors.heading[0, slots, 1]

    def speed(self, slots):
        return self.actors.speed[0, slots]

    def cast(self, flags=None):
        """Return the slots of the scenarios' actors, or of those with a flag, in the order of x."""
        is_there = self.actors.is_vehicle | self.actors.is_walker | self.world.is_static
        slots = self.first_slot + np.flatnonzero((is_there if flags is None else flags)[0, self.first_slot :])
        return slots[np.argsort(self.actors.position[0, slots, 0], kind="stable")]

    def moving(self):
        return self.cast(self.actors.speed > 0)

    def background(self, y=None):
        slots = 1 + np.flatnonzero(self.actors.is_vehicle[0, 1 : self.first_slot])
        return slots if y is None else slots[np.abs(self.xy(slots).imag - y) < 1]

    def flag(self, name):
        return bool(getattr(self.world.scenario_flags, name)[0])


def blind_action(task):
    """The expert's action, with every other actor hidden from it."""
    flags = task.world.actors.is_vehicle, task.world.actors.is_walker, task.world.is_static
    truth = [array.copy() for array in flags]
    for array in flags:
        array[:, 1:] = False
    action = task.expert_action()
    for array, kept in zip(flags, truth):
        array[:] = kept
    return action
