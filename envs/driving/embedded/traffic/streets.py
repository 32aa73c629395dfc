"""The lanes as local traffic walks along them: ahead, behind, across the street, and back from a junction.

A stretch is a lane from one fork, merge or junction to the next. A place is an index into `Streets.nodes`, so on one
stretch the difference of two places is about their distance in metres.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from ....common.compiling import inlined
from ...map.lanes import Lanes
from ...map.towns import Town
from .junctions import Junctions

CLEAR_OF_ENDS = 4  # nodes at each end of a stretch where a car would reach into a junction, or onto another lane


class Streets(NamedTuple):
    """The stretches of several towns. An index of -1 means none."""

    nodes: np.ndarray  # the lane node at each place. Stretch s has the places first[s]:first[s + 1].
    first: np.ndarray
    place_at: np.ndarray  # for each lane node
    stretch_at: np.ndarray  # for each place
    can_spawn: np.ndarray  # for each place
    before: np.ndarray  # for each stretch, the straightest that leads to it
    after: np.ndarray  # and the straightest that follows it
    entries: np.ndarray  # stretches that lead into junctions
    entry_span: np.ndarray  # (n_stretches, 2): the part of `entries` for the junction that a stretch lies in, if any
    lane_at: np.ndarray  # for each lane node, its row of `lanes`
    # (n_lanes, 5), for each lane of an OpenDRIVE section: its first node, its number of nodes, its side of the street,
    # and the first and the end row of the section's lanes
    lanes: np.ndarray


def build_streets(towns: Sequence[Town], lanes: Lanes, junctions: Junctions) -> Streets:
    starts, ends = lanes.first_node[:-1], lanes.first_node[1:]
    segment_at = np.repeat(np.arange(len(starts)), ends - starts)
    following = [segment_at[lanes.ways[lanes.first_way[end - 1] : lanes.first_way[end]]].tolist() for end in ends]
    passages = junctions.passage_at[starts]
    junction_of = np.append(junctions.junction, -1)[passages]
    stretches = _join_segments(following, junction_of.tolist())
    nodes = np.concatenate([np.arange(starts[segment], ends[segment]) for segment in chain(*stretches)])
    place_at = np.argsort(nodes)
    first = np.append(place_at[starts[[stretch[0] for stretch in stretches]]], len(nodes))
    stretch_at = np.repeat(np.arange(len(stretches)), np.diff(first))
    links = [
        (index, int(stretch_at[place_at[starts[segment]]]))
        for index, stretch in enumerate(stretches)
        for segment in following[stretch[-1]]
    ]
    places = np.arange(len(nodes))
    is_inner = (places >= first[stretch_at] + CLEAR_OF_ENDS) & (places < first[stretch_at + 1] - CLEAR_OF_ENDS)
    can_stop = np.concatenate([town.network.can_stop for town in towns])[segment_at]
    near_gate = np.any([np.roll(junctions.is_gate[nodes], -ahead) for ahead in range(CLEAR_OF_ENDS)], axis=0)
    in_junction = junction_of[[stretch[0] for stretch in stretches]]
    return Streets(
        nodes,
        first,
        place_at,
        stretch_at,
        is_inner & can_stop[nodes] & ~near_gate,
        *_straightest(links, lanes.heading[nodes[first[:-1]]], lanes.heading[nodes[first[1:] - 1]]),
        *_junction_entries(links, in_junction),
        *_section_lanes(towns, lanes),
    )


def _join_segments(following: list[list[int]], junction_of: list[int]) -> list[list[int]]:
    """Return the segments of each stretch, in driving order."""
    n_sources = np.bincount(np.array([*chain(*following)], np.int64), minlength=len(following))
    joined = {
        segment: onward[0]
        for segment, onward in enumerate(following)
        if len(onward) == 1 and n_sources[onward[0]] == 1 and junction_of[segment] == junction_of[onward[0]]
    }
    inner, stretches = set(joined.values()), []
    left = set(range(len(following)))
    for segment in sorted(left, key=inner.__contains__):  # a ring road has only inner segments
        stretch = []
        while segment in left:
            left.remove(segment)
            stretch.append(segment)
            segment = joined.get(segment, -1)
        if stretch:
            stretches.append(stretch)
    return stretches


def _straightest(links: list[tuple[int, int]], starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `before` and `after`, given the heading at the start and at the end of each stretch."""
    before, after = np.full((2, len(starts)), -1)
    straightness = (starts * ends).sum(axis=1)
    for source, target in sorted(links, key=lambda link: straightness[link[0]]):
        before[target] = source
    for source, target in sorted(links, key=lambda link: straightness[link[1]]):
        after[source] = target
    return before, after


def _junction_entries(links: list[tuple[int, int]], in_junction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `entries` and `entry_span`, given the junction that each stretch lies in."""
    sources: dict[int, set[int]] = defaultdict(set)
    for source, target in links:
        if in_junction[target] >= 0 and in_junction[source] != in_junction[target]:
            sources[in_junction[target]].add(source)
    entries: list[int] = []
    spans = {}
    for junction, stretches in sources.items():
        spans[junction] = len(entries), len(entries) + len(stretches)
        entries += sorted(stretches)
    return np.array(entries, np.int64), np.array([spans.get(junction, (0, 0)) for junction in in_junction])


def _section_lanes(towns: Sequence[Town], lanes: Lanes) -> tuple[np.ndarray, np.ndarray]:
    """Return `lane_at` and `lanes`. The network lists a section's lanes together, and a lane's segments too."""
    rows: list[tuple[int, ...]] = []
    for index, town in enumerate(towns):
        keys, starts = [segment.lane for segment in town.network.segments], lanes.segment_starts(index)
        n_segments = 0
        for _, section in groupby(keys, lambda key: (key.road, key.section)):
            members = [(key.lane, len(list(segments))) for key, segments in groupby(section)]
            span = len(rows), len(rows) + len(members)
            for lane, count in members:
                rows.append((starts[n_segments], starts[n_segments + count] - starts[n_segments], lane > 0, *span))
                n_segments += count
    table = np.array(rows, np.int64)
    return np.repeat(np.arange(len(table)), table[:, 1]), table


@inlined
def walk(streets: Streets, place: int, metres: int) -> int:
    """Return the place this far ahead along the straightest way, or behind if negative; -1 if the lane ends sooner."""
    stretch, place = streets.stretch_at[place], place + metres
    while place >= streets.first[stretch + 1]:
        beyond, stretch = place - streets.first[stretch + 1], streets.after[stretch]
        if stretch < 0:
            return -1
        place = streets.first[stretch] + beyond
    while place < streets.first[stretch]:
        beyond, stretch = streets.first[stretch] - place, streets.before[stretch]
        if stretch < 0:
            return -1
        place = streets.first[stretch + 1] - beyond
    return place


@inlined
def lanes_beside(streets: Streets, node: int) -> range:
    """Return the rows of all lanes of the street at a node, its own included."""
    own = streets.lane_at[node]
    return range(streets.lanes[own, 3], streets.lanes[own, 4])


@inlined
def place_beside(streets: Streets, node: int, lane: int) -> tuple[int, bool]:
    """Return the place abreast of a node in one of `lanes_beside`, and whether that lane runs the same way."""
    own, table = streets.lane_at[node], streets.lanes
    share, is_same_way = (node - table[own, 0] + 0.5) / table[own, 1], table[lane, 2] == table[own, 2]
    return streets.place_at[table[lane, 0] + int((share if is_same_way else 1 - share) * table[lane, 1])], is_same_way


@inlined
def entries_ahead(streets: Streets, place: int, reach_m: float) -> slice:
    """Return the part of `entries` for the junction at a place, or else the next within reach. It may be empty."""
    stretch, distance = streets.stretch_at[place], 0
    while stretch >= 0 and distance <= reach_m:
        if streets.entry_span[stretch, 1] > 0:
            return slice(streets.entry_span[stretch, 0], streets.entry_span[stretch, 1])
        distance, stretch = distance + streets.first[stretch + 1] - place, streets.after[stretch]
        place = streets.first[stretch]
    return slice(0, 0)
