"""The routes of a file that can be driven in the given towns."""

from pathlib import Path
from typing import NamedTuple

from ..map.opendrive.document import TownError
from ..world import World
from .joining import join
from .planner import Route
from .route_files import RouteSketch, read_route_file


class Leg(NamedTuple):
    id: str
    town: int
    route: Route


class Course(NamedTuple):
    legs: list[Leg]
    rules: str  # of the file's format
    remark: str  # on what of the file is not played


def load_course(name: str, world: World) -> Course:
    try:
        sketches = read_route_file(name)
        places = [_town_of(sketch, world) for sketch in sketches]
        legs = [_leg(sketch, town, world) for sketch, town in zip(sketches, places) if town is not None]
        others = list(dict.fromkeys(sketch.town for sketch, town in zip(sketches, places) if town is None))
        if not legs:
            raise TownError(
                f"its routes are in {', '.join(others)}, not in {', '.join(town.name for town in world.towns)}. Give "
                f"their town, as in --town {others[0]}.xodr, or with a server --town {others[0]}."
            )
    except TownError as error:
        raise TownError(f"Route file {name}: {error}") from None
    remark = "Scripted scenarios and the file's weather are not played, so scores are not the leaderboard's own."
    if others:
        remark = f"Driving {len(legs)} of {len(sketches)} routes: the rest are in {', '.join(others)}. {remark}"
    return Course(legs, sketches[0].rules, remark)


def _town_of(sketch: RouteSketch, world: World) -> int | None:
    if not sketch.town and len(world.towns) > 1:
        raise TownError(f"route {sketch.id} names no town. Give the one that it is in, as in --town Town01.xodr.")
    names = [_plain(town.name) for town in world.towns]
    return 0 if not sketch.town else names.index(_plain(sketch.town)) if _plain(sketch.town) in names else None


def _plain(town: str) -> str:
    """Town01_Opt has the streets of Town01."""
    return Path(town).name.lower().removesuffix(".xodr").removesuffix("_opt")


def _leg(sketch: RouteSketch, town: int, world: World) -> Leg:
    try:
        return Leg(sketch.id, town, join(sketch.key_points, world.towns[town].network, world.lanes, town))
    except TownError as error:
        raise TownError(f"route {sketch.id} cannot be driven in {world.towns[town].name}: {error}") from None
