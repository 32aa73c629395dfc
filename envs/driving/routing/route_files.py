"""Route files of the leaderboards 1.0 and 2.x, and of Roach: sparse key points in CARLA's frame."""

import math
import os
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from ..map.errors import TownError, error_prefix
from ..map.xml_files import element_error, identifier, line_of, number, parse_xml, read_bytes
from ..route import Route
from ..world import World
from .carla_planner import CarlaPlanner
from .map_matching import PointError, match_route

MAX_KEY_POINTS = 100_000  # in a file; the leaderboard's largest has about 6,000


class RouteConfig(NamedTuple):
    """One <route> as the file gives it."""

    id: str
    town: str  # empty in Roach's files
    key_points: np.ndarray  # (n, 4): x, y, z, and the yaw in rad or NaN
    rules: str  # the leaderboard version that goes with its format
    line: int  # of the file
    point_lines: list[int]


class FileRoute(NamedTuple):
    id: str
    town: int  # an index into the world's towns
    route: Route


class RouteFile(NamedTuple):
    routes: list[FileRoute]
    rules: str
    remark: str  # tells the user which parts of the file are not played


def load_route_file(name: str, world: World) -> RouteFile:
    """Return those routes of a file that lie in the world's towns, matched to their lanes."""
    with error_prefix(f"Route file {name}:"):
        configs = read_route_file(name)
        towns = [_town_of(config, world) for config in configs]
        planners = {town: CarlaPlanner(world.towns[town]) for town in set(towns) if town is not None}
        routes = [
            _match(config, town, world, planners[town]) for config, town in zip(configs, towns) if town is not None
        ]
        others = list(dict.fromkeys(config.town for config, town in zip(configs, towns) if town is None))
        if not routes:
            raise TownError(
                f"its routes are in {', '.join(others)}, not in {', '.join(town.name for town in world.towns)}. Give "
                f"their town, as in --town {others[0]}.xodr, or with a server --town {others[0]}."
            )
    remark = "Scripted scenarios and the file's weather are not played, so scores are not the leaderboard's own."
    if others:
        remark = f"Driving {len(routes)} of {len(configs)} routes: the rest are in {', '.join(others)}. {remark}"
    return RouteFile(routes, configs[0].rules, remark)


def read_route_file(name: str) -> list[RouteConfig]:
    root = parse_xml(read_bytes(Path(os.path.expanduser(name))))
    if root.tag != "routes":
        raise element_error(root, f"its root element is <{root.tag}>, not <routes>. Give a leaderboard route file.")
    configs: dict[str, RouteConfig] = {}
    for index, element in enumerate(root.iterfind("route")):
        route_id = identifier(element, "id") or str(index)
        if route_id in configs:
            raise element_error(element, f"two routes have the id {route_id!r}. Give each its own.")
        with error_prefix(f"in route {route_id},"):
            configs[route_id] = _read_route(route_id, element)
    if not configs:
        raise element_error(root, "it has no <route>. Give a leaderboard route file.")
    if sum(len(config.key_points) for config in configs.values()) > MAX_KEY_POINTS:
        raise TownError(f"it has more than {MAX_KEY_POINTS:,} points. Split it.")
    return list(configs.values())


def _read_route(route_id: str, element: Element) -> RouteConfig:
    positions, egos = element.findall("waypoints/position"), element.findall("ego_vehicle")
    hero = next((ego for ego in egos if identifier(ego, "id") == "hero"), egos[0] if egos else element)
    points = positions or hero.findall("waypoint")
    if len(points) < 2:
        raise element_error(
            element, "there are fewer than two points. Give it a start and an end, as <waypoint> or <position>."
        )
    key_points = [
        (number(p, "x"), number(p, "y"), number(p, "z", 0.0), math.radians(number(p, "yaw", math.nan))) for p in points
    ]
    town, rules = identifier(element, "town"), "2.1" if positions else "1.0"
    return RouteConfig(route_id, town, np.array(key_points), rules, line_of(element), list(map(line_of, points)))


def _town_of(config: RouteConfig, world: World) -> int | None:
    """Return the index of the route's town, or None if the world lacks that town."""
    if not config.town and len(world.towns) > 1:
        raise TownError(
            f"line {config.line}: route {config.id} names no town. "
            "Give the one that it is in, as in --town Town01.xodr."
        )
    names = [_base_name(town.name) for town in world.towns]
    wanted = _base_name(config.town) if config.town else names[0]
    return names.index(wanted) if wanted in names else None


def _base_name(town: str) -> str:
    return Path(town).name.lower().removesuffix(".xodr").removesuffix("_opt")  # Town01_Opt has the streets of Town01


def _match(config: RouteConfig, town: int, world: World, planner: CarlaPlanner) -> FileRoute:
    try:
        route = match_route(config.key_points, world.towns[town].network, world.lanes, town, planner)
    except TownError as error:
        line = config.point_lines[error.point] if isinstance(error, PointError) else config.line
        where = f"line {line}: route {config.id} cannot be driven in {world.towns[town].name}"
        raise TownError(f"{where}: {error}") from None
    return FileRoute(config.id, town, route)
