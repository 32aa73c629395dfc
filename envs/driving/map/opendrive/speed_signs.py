"""The places at which an OpenDRIVE file sets a speed limit: its signs, and the records of its roads and lanes."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from ..errors import TownError
from ..xml_files import element_error, identifier, number, word
from .roads import LaneKey, Road, SpeedSign

KMH = 1 / 3.6
UNITS_MPS = {"m/s": 1.0, "km/h": KMH, "kmh": KMH, "kph": KMH, "mph": 0.44704}
TOP_LIMIT_MPS = 90 * KMH
TOWN_LIMIT_MPS = 50 * KMH
ROAD_TYPES_KMH = {"motorway": 90, "rural": 90, "townexpressway": 80}  # any other type has `TOWN_LIMIT_MPS`
ROAD_TYPES_KMH |= dict.fromkeys(("lowspeed", "townlocal", "townprivate", "townplaystreet", "pedestrian", "bicycle"), 30)
SIGN_UNITS = {
    "274": "km/h",
    "r2-1": "mph",
}  # the German and the American sign, with the unit of a value that names none
_CARLA_SIGN = re.compile(r"speed_([1-9]\d{0,2})(?!\d)")


class _Change(NamedTuple):
    s: float
    limit_mps: float


def read_speed_signs(root: Element, roads: dict[str, Road]) -> tuple[list[SpeedSign], str]:
    """Return each place in a driving lane from which a limit holds, and the fault if a limit is malformed.

    CARLA's towns are exported by RoadRunner, and their road records disagree with their signs. CARLA obeys the signs,
    so in such a file the records are ignored.
    """
    is_carlas = any(word(scene, "program") == "roadrunner" for scene in root.iterfind("header/userdata/vectorscene"))
    found: list[SpeedSign] = []
    for element in root.iterfind("road"):
        road = roads[identifier(element, "id")]
        try:
            found += _signs_of_road(element, road, with_records=not is_carlas)
        except TownError as error:
            return [], f"in road {road.id}, {error}"
    return found, ""


def _signs_of_road(element: Element, road: Road, with_records: bool) -> Iterator[SpeedSign]:
    road_records = sorted(_road_records(element)) if with_records else []
    sections = sorted(element.iterfind("lanes/lanesection"), key=lambda section: number(section, "s"))
    for index, (section, section_element) in enumerate(zip(road.sections, sections)):
        for lane_element in section_element.iterfind("*/lane"):
            lane = section.lanes[int(number(lane_element, "id"))]
            if not lane.is_driving:
                continue
            along_s = road.runs_along_s(lane.id)
            signs = sorted(_signs_facing(element, road, lane.id), reverse=not along_s)
            records = sorted(_lane_records(lane_element, section.start)) if with_records else []
            records = records or road_records
            entry, end = (section.start, section.end) if along_s else (section.end, section.start)
            places = {entry, *(s for s, _ in (*signs, *records) if section.start <= s <= section.end)}
            for s in sorted(places, reverse=not along_s):
                if (limit_mps := _limit_from(s, along_s, signs, records)) is not None:
                    share = (s - entry) / ((end - entry) or 1.0)
                    yield SpeedSign(LaneKey(road.id, index, lane.id), share, min(limit_mps, TOP_LIMIT_MPS))


def _limit_from(s: float, along_s: bool, signs: list[_Change], records: list[_Change]) -> float | None:
    """Return the limit just past `s`: that of the last sign passed on this road, or else of the record there."""
    passed = [sign for sign in signs if (sign.s <= s if along_s else sign.s >= s)]
    covering = [record for record in records if (record.s <= s if along_s or s == 0 else record.s < s)]
    return (passed or covering)[-1].limit_mps if passed or covering else None


def _road_records(road: Element) -> Iterator[_Change]:
    for record in road.iterfind("type"):
        speed, kind = record.find("speed"), word(record, "type")
        usual_mps = ROAD_TYPES_KMH[kind] * KMH if kind in ROAD_TYPES_KMH else TOWN_LIMIT_MPS
        yield _Change(number(record, "s", 0.0), (speed is not None and _speed_mps(speed, "max", "m/s")) or usual_mps)


def _lane_records(lane: Element, start: float) -> Iterator[_Change]:
    for record in lane.iterfind("speed"):
        if limit_mps := _speed_mps(record, "max", "m/s"):
            yield _Change(start + number(record, "soffset", 0.0), limit_mps)


def _signs_facing(element: Element, road: Road, lane: int) -> Iterator[_Change]:
    """Yield the road's speed signs that hold for this lane."""
    forwards, backwards = ("+", "-") if road.runs_along_s(lane) else ("-", "+")
    end = road.sections[-1].end
    for sign in element.iterfind("objects/object"):
        # CARLA's signs are objects such as Speed_30, whose orientation is the opposite of OpenDRIVE's.
        if (match := _CARLA_SIGN.match(word(sign, "name"))) and identifier(sign, "orientation") != forwards:
            yield _Change(min(max(number(sign, "s", 0.0), 0.0), end), int(match[1]) * KMH)
    for sign in element.iterfind("signals/signal"):
        unit = SIGN_UNITS.get(word(sign, "type"))
        spans = [sorted(number(span, end, 0.0) for end in ("fromlane", "tolane")) for span in sign.iterfind("validity")]
        spans = [span for span in spans if any(span)]  # RoadRunner writes lanes 0 to 0 for "not stated"
        faces = any(low <= lane <= high for low, high in spans) if spans else word(sign, "orientation") != backwards
        if unit and faces and (limit_mps := _speed_mps(sign, "value", unit)):
            yield _Change(min(max(number(sign, "s", 0.0), 0.0), end), limit_mps)


def _speed_mps(element: Element, name: str, default_unit: str) -> float | None:
    """Return the speed in an attribute, or None if the file leaves it open."""
    text, unit = word(element, name), word(element, "unit") or default_unit
    if text == "no limit":
        return TOP_LIMIT_MPS
    if text in ("", "undefined") or number(element, name) <= 0:
        return None
    if unit not in UNITS_MPS:
        raise element_error(element, f"a <{element.tag}> gives a speed in {unit[:20]!r}. Use m/s, km/h or mph.")
    return number(element, name) * UNITS_MPS[unit]
