"""Which driving lane leads into which."""

from collections.abc import Iterator

from .roads import Lane, LaneKey, RoadMap

LaneEnd = tuple[LaneKey, bool]  # the flag is true for the end with the larger s


def lane_successors(road_map: RoadMap) -> dict[LaneKey, list[LaneKey]]:
    """Return the lanes that each driving lane leads into. A link to a missing lane is a dead end."""
    successors: dict[LaneKey, set[LaneKey]] = {
        LaneKey(road.id, index, lane.id): set()
        for road in road_map.roads.values()
        for index, section in enumerate(road.sections)
        for lane in section.lanes.values()
        if lane.is_driving
    }

    def is_exit(end: LaneEnd) -> bool:
        key, at_end = end
        return road_map.roads[key.road].runs_along_s(key.lane) == at_end

    for one, other in (*_lane_contacts(road_map), *_junction_contacts(road_map)):
        if one[0] in successors and other[0] in successors and is_exit(one) != is_exit(other):
            leaving, entering = (one, other) if is_exit(one) else (other, one)
            successors[leaving[0]].add(entering[0])
    return {key: sorted(following) for key, following in successors.items()}


def missing_links(road_map: RoadMap) -> list[str]:
    """Return the road of each link from a driving lane to a road or a lane that does not exist."""

    def lane_at(end: LaneEnd) -> Lane | None:
        key, road = end[0], road_map.roads.get(end[0].road)
        return road.sections[key.section].lanes.get(key.lane) if road else None

    found = []
    for ends in dict.fromkeys((*_lane_contacts(road_map), *_junction_contacts(road_map))):
        lane = lane_at(ends[0])
        if lane and lane.is_driving and lane_at(ends[1]) is None:
            found.append(ends[0][0].road)
    return found


def _road_end(road_map: RoadMap, road: str, lane: int, at_end: bool) -> LaneEnd:
    section = len(road_map.roads[road].sections) - 1 if at_end and road in road_map.roads else 0
    return LaneKey(road, section, lane), at_end


def _lane_contacts(road_map: RoadMap) -> Iterator[tuple[LaneEnd, LaneEnd]]:
    for road in road_map.roads.values():
        for index, section in enumerate(road.sections):
            for at_end, beyond, link in ((False, index - 1, road.predecessor), (True, index + 1, road.successor)):
                for lane in section.lanes.values():
                    here = LaneKey(road.id, index, lane.id), at_end
                    for other in lane.successors if at_end else lane.predecessors:
                        if 0 <= beyond < len(road.sections):
                            yield here, (LaneKey(road.id, beyond, other), not at_end)
                        elif link and not link.is_junction:
                            yield here, _road_end(road_map, link.id, other, link.at_end)


def _junction_contacts(road_map: RoadMap) -> Iterator[tuple[LaneEnd, LaneEnd]]:
    for connection in road_map.connections:
        incoming = road_map.roads.get(connection.incoming)
        if incoming is None:
            continue
        for source, target in connection.lanes:
            at_end = incoming.runs_along_s(source)
            link = incoming.successor if at_end else incoming.predecessor
            if link and link.is_junction and link.id == connection.junction:
                leaving = _road_end(road_map, incoming.id, source, at_end)
                yield leaving, _road_end(road_map, connection.connecting, target, connection.at_end)
