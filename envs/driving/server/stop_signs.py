"""The stop signs of a server's own maps. As on the leaderboard, they are its `traffic.stop` actors.

Those were placed by hand, so the map's OpenDRIVE may lack some of them, or list others.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..actors import SAME_LEVEL_M
from ..map.network import RoadNetwork
from ..map.opendrive.roads import Signal
from ..map.stop_lines import StopLines
from ..map.towns import Town

WIDENING = 1.2  # the leaderboard enlarges a trigger volume by this, and ignores its rotation
LINE_PAST_CENTRE = 0.45  # in lane widths: the scoring takes the volume for a square that ends at the stop line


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
    network, segments = town.network, town.network.segments
    points = np.concatenate([segment.points for segment in segments])
    owners = np.repeat(np.arange(len(segments)), [len(segment.points) for segment in segments])
    tree, lanes = KDTree(points[:, :2]), defaultdict(list)
    for index, segment in enumerate(segments):
        lanes[segment.lane].append(index)
    signals = [signal for signal in town.road_map.signals if signal.is_light]
    for name, volume in volumes.items():
        reach = np.append(WIDENING * volume.extent, SAME_LEVEL_M)
        near = tree.query_ball_point(volume.centre[:2], np.hypot(*reach[:2]))
        is_inside = (np.abs(points[near] - volume.centre) < reach).all(axis=1)
        for index in _first_entered(network, set(owners[near][is_inside].tolist())):
            lane = lanes[segments[index].lane]
            share = (lane.index(index) + 0.5) / len(lane)
            signals.append(Signal(name, False, (0.0, name), segments[index].lane, share))
    return replace(town, _road_map=replace(town.road_map, signals=signals))


def _first_entered(network: RoadNetwork, covered: set[int]) -> list[int]:
    """Return the segments by which a car enters a volume. Those in a junction count only if it covers no other."""
    covered = {index for index in covered if network.segments[index].junction is None} or covered
    return sorted(covered - {after for index in covered for after in network.following(index)})


def move_lines_to_volumes(
    lines: StopLines, first: int, town: Town, signals: dict[int, Signal], volumes: dict[str, TriggerVolume]
) -> None:
    """Move a town's stop lines, which begin at row `first`, from the ends of their segments to their volumes."""
    for line, (index, signal) in enumerate(signals.items(), first):
        if signal.id in volumes:
            segment, centre = town.network.segments[index], volumes[signal.id].centre
            nearest = np.linalg.norm(segment.points - centre, axis=1).argmin()
            point, heading = segment.points[nearest], segment.headings()[nearest]
            ahead_m = (centre - point)[:2] @ heading + LINE_PAST_CENTRE * segment.width_m
            lines.position[line], lines.heading[line] = (*(point[:2] + ahead_m * heading), point[2]), heading
