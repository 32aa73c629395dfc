"""Route files of the leaderboards 1.0 and 2.x, and of Roach: sparse key points in CARLA's frame."""

import math
import os
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from ..map.opendrive.document import TownError, identifier, number, parse_xml, read_bytes

MAX_KEY_POINTS = 100_000  # in a file; the leaderboard's largest has about 6,000


class RouteSketch(NamedTuple):
    id: str
    town: str  # empty in Roach's files
    key_points: np.ndarray  # (n, 4): x, y, z, and the yaw in rad or NaN
    rules: str  # that go with its format


def read_route_file(name: str) -> list[RouteSketch]:
    root = parse_xml(read_bytes(Path(os.path.expanduser(name))))
    if root.tag != "routes":
        raise TownError(f"its root element is <{root.tag}>, not <routes>. Give a leaderboard route file.")
    sketches: dict[str, RouteSketch] = {}
    for place, element in enumerate(root.iterfind("route")):
        route_id = identifier(element, "id") or str(place)
        if route_id in sketches:
            raise TownError(f"two routes have the id {route_id!r}. Give each its own.")
        try:
            sketches[route_id] = _sketch(route_id, element)
        except TownError as error:
            raise TownError(f"in route {route_id}, {error}") from None
    if not sketches:
        raise TownError("it has no <route>. Give a leaderboard route file.")
    if sum(len(sketch.key_points) for sketch in sketches.values()) > MAX_KEY_POINTS:
        raise TownError(f"it has more than {MAX_KEY_POINTS:,} points. Split it.")
    return list(sketches.values())


def _sketch(route_id: str, element: Element) -> RouteSketch:
    positions, egos = element.findall("waypoints/position"), element.findall("ego_vehicle")
    hero = next((ego for ego in egos if identifier(ego, "id") == "hero"), egos[0] if egos else element)
    points = positions or hero.findall("waypoint")
    if len(points) < 2:
        raise TownError("there are fewer than two points. Give it a start and an end, as <waypoint> or <position>.")
    key_points = [
        (number(p, "x"), number(p, "y"), number(p, "z", 0.0), math.radians(number(p, "yaw", math.nan))) for p in points
    ]
    return RouteSketch(route_id, identifier(element, "town"), np.array(key_points), "2.1" if positions else "1.0")
