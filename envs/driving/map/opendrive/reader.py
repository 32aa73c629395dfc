"""Parsing the bytes of an `.xodr` file into a `RoadMap`."""

from xml.etree.ElementTree import Element

from ..errors import TownError, error_prefix
from ..xml_files import element_error, identifier, integer, line_of, number, parse_xml, required, word
from .geometry import Arc, Cubics, ParametricCubic, Piece, Spiral
from .roads import Connection, Lane, Link, Mark, Road, RoadMap, Section
from .signals import read_signals
from .speed_signs import read_speed_signs

MAX_ROAD_KM = 100
MAX_LANES_KM = 20_000  # of all lanes together; Town04 has about 100


def read_opendrive(content: bytes) -> RoadMap:
    root = parse_xml(content)
    if root.tag != "opendrive":
        raise element_error(root, f"the root element is <{root.tag}>, not <OpenDRIVE>. Give an OpenDRIVE map.")
    roads: dict[str, Road] = {}
    for element in root.iterfind("road"):
        road_id = required(element, "id")
        if road_id in roads:
            raise element_error(element, f"two roads have the id {road_id!r}. Give each its own.")
        with error_prefix(f"in road {road_id},"):
            roads[road_id] = _road(element)
    sections = [section for road in roads.values() for section in road.sections]
    if sum((section.end - section.start) * len(section.lanes) for section in sections) > MAX_LANES_KM * 1000:
        raise TownError(f"it has more than {MAX_LANES_KM:,} km of lanes. Export a part of the map.")
    if not any(lane.is_driving for section in sections for lane in section.lanes.values()):
        raise TownError('it has no road with a lane of type "driving". Give a map that has one.')
    connections = [
        _connection(identifier(junction, "id"), connection)
        for junction in root.iterfind("junction")
        for connection in junction.iterfind("connection")
    ]
    return RoadMap(roads, connections, *read_signals(root, roads), *read_speed_signs(root, roads))


def _road(element: Element) -> Road:
    length = number(element, "length")
    if not 0 <= length <= MAX_ROAD_KM * 1000:
        raise element_error(element, f"the length is {length:g} m. Make it between 0 and {MAX_ROAD_KM} km.")
    pieces = sorted(map(_piece, element.iterfind("planview/geometry")), key=lambda piece: piece.s)
    sections = sorted(element.iterfind("lanes/lanesection"), key=lambda section: number(section, "s"))
    if not pieces or not sections:
        raise element_error(element, f"there is no <{'laneSection' if pieces else 'geometry'}>. Give every road one.")
    bounds = [min(max(number(section, "s"), 0), length) for section in sections] + [length]
    junction = identifier(element, "junction", "-1")
    return Road(
        id=identifier(element, "id"),
        junction=None if junction in ("-1", "") else junction,
        left_hand_traffic=word(element, "rule") == "lht",
        predecessor=_link(element.find("link/predecessor")),
        successor=_link(element.find("link/successor")),
        pieces=pieces,
        elevation=_cubics(element, "elevationprofile/elevation", "s"),
        lane_offset=_cubics(element, "lanes/laneoffset", "s"),
        sections=[_section(*arguments) for arguments in zip(sections, bounds, bounds[1:])],
        line=line_of(element),
    )


def _piece(element: Element) -> Piece:
    s, x, y, heading, length = (number(element, name) for name in ("s", "x", "y", "hdg", "length"))
    if length < 0:
        raise element_error(element, f"a <geometry> has the length {length:g} m. Make it 0 or more.")
    return Piece(s, x, y, heading, _curve(element, length))


def _curve(geometry: Element, length: float) -> Arc | Spiral | ParametricCubic:
    for shape in geometry:
        if shape.tag == "line":
            return Arc(0.0)
        if shape.tag == "arc":
            return Arc(number(shape, "curvature"))
        if shape.tag == "spiral":
            start, end = number(shape, "curvstart"), number(shape, "curvend")
            return Spiral(start, (end - start) / max(length, 1e-9))
        if shape.tag == "poly3":
            return ParametricCubic((0, 1, 0, 0), _coefficients(shape), p_end=length, length=None)
        if shape.tag == "parampoly3":
            u, v = _coefficients(shape, "u"), _coefficients(shape, "v")
            curves = {
                "normalized": ParametricCubic(u, v, 1.0, length),
                "arclength": ParametricCubic(u, v, length, length),
            }
            # pRange defaults to normalized, but exporters omit it for both kinds: take the one whose length fits.
            return curves.get(word(shape, "prange")) or min(curves.values(), key=lambda c: abs(c.own_length - length))
    raise element_error(geometry, "a <geometry> is of no known kind. Use line, arc, spiral, poly3 or paramPoly3.")


def _coefficients(element: Element, suffix: str = "") -> tuple[float, ...]:
    return tuple(number(element, name + suffix, 0.0) for name in "abcd")


def _cubics(parent: Element, path: str, start_name: str, origin: float = 0.0) -> Cubics:
    records = parent.iterfind(path)
    return Cubics([(origin + number(record, start_name, 0.0), *_coefficients(record)) for record in records])


def _section(element: Element, start: float, end: float) -> Section:
    lanes: dict[int, Lane] = {}
    for child in element.iterfind("*/lane"):
        lane = _lane(child, start)
        if lanes.setdefault(lane.id, lane) is not lane:
            raise element_error(child, f"two lanes of a section have the id {lane.id}. Give each its own.")
    return Section(start, end, lanes)


def _lane(element: Element, start: float) -> Lane:
    if element.find("border") is not None and element.find("width") is None:
        raise element_error(element, "a lane has <border> records, which CARLA does not read either. Use <width>.")
    marks = [_mark(mark, start) for mark in element.iterfind("roadmark")]
    return Lane(
        id=integer(element, "id"),
        type=word(element, "type", "none"),
        width=_cubics(element, "width", "soffset", start),
        marks=sorted(marks, key=lambda mark: mark.s),
        predecessors=[integer(link, "id") for link in element.iterfind("link/predecessor")],
        successors=[integer(link, "id") for link in element.iterfind("link/successor")],
    )


def _mark(element: Element, start: float) -> Mark:
    s = start + number(element, "soffset", 0.0)
    return Mark(s, word(element, "type", "none"), word(element, "color", "white"), word(element, "lanechange", "both"))


def _link(element: Element | None) -> Link | None:
    if element is None:
        return None
    is_junction = word(element, "elementtype") == "junction"
    return Link(is_junction, identifier(element, "elementid"), word(element, "contactpoint") == "end")


def _connection(junction: str, element: Element) -> Connection:
    return Connection(
        junction=junction,
        incoming=identifier(element, "incomingroad"),
        connecting=identifier(element, "connectingroad") or identifier(element, "linkedroad"),
        at_end=word(element, "contactpoint") == "end",
        lanes=[(integer(link, "from"), integer(link, "to")) for link in element.iterfind("lanelink")],
    )
