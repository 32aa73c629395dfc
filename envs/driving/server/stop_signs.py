"""The stop signs of a server's own maps. As on the leaderboard, they are its `traffic.stop` actors.

Those were placed by hand, so the map's OpenDRIVE may lack some of them, or list others.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..actors import SAME_LEVEL_M
from ..map.network import RoadNetwork, distances_along
from ..map.opendrive.roads import Signal
from ..map.towns import Town

WIDENING = 1.2  # the leaderboard enlarges a trigger volume by this, and ignores its rotation


class TriggerVolume(NamedTuple):
    centre: np.ndarray  # (3,) m
    extent: np.ndarray  # (2,) half its size along x and y, m


def read_trigger_volumes(world: Any) -> dict[str, TriggerVolume]:
    """Return the trigger volume of each stop sign of the loaded map, by a name for its `Signal`."""
    if world.get_settings().synchronous_mode:
        world.tick()  # the client sees no actor before a frame
    volumes = {}
    for sign in world.get_actors().filter("traffic.stop"):
        box = sign.trigger_volume
        centre = sign.get_transform().transform(box.location)
        volumes[f"actor {sign.id}"] = TriggerVolume(
            np.array([centre.x, centre.y, centre.z]), np.array([box.extent.x, box.extent.y])
        )
    return volumes


def with_stop_signs(town: Town, volumes: dict[str, TriggerVolume]) -> Town:
    """Return the town with these stop signs in place of its file's, each for the lanes that lead through its volume."""
    segments = town.network.segments
    points = np.concatenate([segment.points for segment in segments])
    owners = np.repeat(np.arange(len(segments)), [len(segment.points) for segment in segments])
    tree, lane_points = KDTree(points[:, :2]), defaultdict(list)
    for segment in segments:
        lane_points[segment.lane].append(segment.points)
    signals = [signal for signal in town.road_map.signals if signal.is_light]
    for name, volume in volumes.items():
        reach = np.append(WIDENING * volume.extent, SAME_LEVEL_M)
        near = tree.query_ball_point(volume.centre[:2], np.hypot(*reach[:2]))
        is_inside = (np.abs(points[near] - volume.centre) < reach).all(axis=1)
        for index in _one_for_each_way(town.network, set(owners[near][is_inside].tolist()), volume.centre):
            lane = segments[index].lane
            share = _share_nearest(np.concatenate(lane_points[lane]), volume.centre)
            signals.append(Signal(name, False, None, lane, share, is_painted=True))  # its line is at the volume
    return replace(town, _road_map=replace(town.road_map, signals=signals))


def _one_for_each_way(network: RoadNetwork, covered: set[int], centre: np.ndarray) -> list[int]:
    """Of the segments that follow each other through a volume, keep the one nearest to its centre.

    Those in a junction count only if the volume covers no other.
    """
    covered = {index for index in covered if network.segments[index].junction is None} or covered
    rank = {index: (np.linalg.norm(network.segments[index].points - centre, axis=1).min(), index) for index in covered}
    pairs = [(index, after) for index in covered for after in network.following(index) if after in covered]
    return sorted(covered - {max(pair, key=rank.__getitem__) for pair in pairs})


def _share_nearest(points: np.ndarray, place: np.ndarray) -> float:
    """Return the fraction of a polyline's length at which it is nearest to a place."""
    along_m = distances_along(points)
    return float(along_m[np.linalg.norm(points - place, axis=1).argmin()] / max(along_m[-1], 1e-9))
