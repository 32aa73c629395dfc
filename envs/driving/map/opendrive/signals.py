"""Traffic lights and stop signs, and the lanes that each one governs."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ..xml_files import identifier, number, word
from .roads import IgnoredSignal, LaneKey, Road, Signal

LIGHT_TYPE, STOP_TYPE = "1000001", "206"
# OpenDRIVE's lights for cars: with one, two or three lamps, plain or with arrows.
LIGHT_TYPES = frozenset({LIGHT_TYPE, "1000008", "1000009", "1000010", "1000011", "1000012", "1000020"})
STOP_TYPES = frozenset({STOP_TYPE, "r1-1"})  # the German sign, which most producers use, and the American one
# Known signals at which no car has to stop. Speed signs are read elsewhere, and the lanes already say where to turn.
_HARMLESS = re.compile(
    r"100000[2347]|100001[345]"  # lights and crossings for walkers, bicycles and trams
    r"|[1-6]\d\d(\.\d)?|10[0-6]\d"  # German signs, and the plates under them
    r"|[dmrsw]\d{1,2}-\d{1,2}[a-z]{0,2}"  # American signs
)
STOP_STENCIL = "stencil_stop"


def read_signals(root: Element, roads: dict[str, Road]) -> tuple[list[Signal], list[IgnoredSignal]]:
    """Return a `Signal` for each lane that a light or stop sign governs, and the signals that are not understood."""
    types = {identifier(sign, "id"): _type_of(sign) for sign in root.iterfind("road/signals/signal")}
    phases = _phases(root)
    signals, ignored, used = [], [], set()
    for element in root.iterfind("road"):
        road = roads[identifier(element, "id")]
        for stencil in element.iterfind("objects/object"):
            if STOP_STENCIL in word(stencil, "name"):
                for lane, share in _painted_on(stencil, road):
                    signals.append(Signal(identifier(stencil, "id"), False, None, lane, share, is_painted=True))
        for signal in element.iterfind("signals/*"):
            name, is_reference = identifier(signal, "id"), signal.tag == "signalreference"
            kind = types.get(name) if is_reference else _type_of(signal)  # some producers repeat ids
            if kind in LIGHT_TYPES or kind in STOP_TYPES:
                for lane, share in _governed(signal, road):
                    signals.append(Signal(name, kind in LIGHT_TYPES, phases.get(name), lane, share))
                    used.add(name)
            elif is_reference and kind is None:
                ignored.append(IgnoredSignal(road.id, "that the file refers to but lacks"))
            elif signal.tag == "signal" and not _HARMLESS.fullmatch(kind or ""):
                ignored.append(IgnoredSignal(road.id, f"of type {identifier(signal, 'type')[:20]!r}"))
    used_phases = {signal.phase for signal in signals if signal.phase is not None}
    for element in root.iterfind("road"):
        for signal in element.iterfind("signals/signal"):
            name = identifier(signal, "id")
            is_repeater = phases.get(name) in used_phases  # a further head of a light that does govern a lane
            if _type_of(signal) in LIGHT_TYPES | STOP_TYPES and name not in used and not is_repeater:
                ignored.append(IgnoredSignal(identifier(element, "id"), "for no driving lane"))
    return signals, ignored


def _type_of(signal: Element) -> str:
    kind = word(signal, "type")
    return kind.replace(".", "") if kind.startswith("1.000.") else kind  # the standard's catalogue writes 1.000.001


def _phases(root: Element) -> dict[str, tuple[float, str]]:
    """Return the sequence number and id of the controller of each signal that has one."""
    sequences = {
        identifier(controller, "id"): number(controller, "sequence")
        for path in ("controller", "junction/controller")
        for controller in root.iterfind(path)
        if identifier(controller, "sequence")
    }
    return {
        identifier(control, "signalid"): (sequences.get(name := identifier(controller, "id"), 0.0), name)
        for controller in root.iterfind("controller")
        for control in controller.iterfind("control")
    }


def _governed(signal: Element, road: Road) -> list[tuple[LaneKey, float]]:
    """Return the lanes that a <signal> or <signalReference> names, or else those that it faces."""
    places = list(_places(signal, road))
    spans = [sorted(number(span, end, 0.0) for end in ("fromlane", "tolane")) for span in signal.iterfind("validity")]
    if spans:  # CARLA's maps have their orientations reversed, so orientation counts only where no lanes are named
        return [(key, share) for key, share in places if any(low <= key.lane <= high for low, high in spans)]
    orientation = identifier(signal, "orientation")
    facing = [(key, share) for key, share in places if orientation != ("-" if road.runs_along_s(key.lane) else "+")]
    return facing or places  # osm2odr reverses it too and names no lanes, but its roads are one-way


def _painted_on(stencil: Element, road: Road) -> list[tuple[LaneKey, float]]:
    """CARLA reads a stencil as a stop sign: for the positive lanes if its orientation is +, and the negative if -."""
    orientation = identifier(stencil, "orientation")
    return [(key, share) for key, share in _places(stencil, road) if orientation != ("-" if key.lane > 0 else "+")]


def _places(element: Element, road: Road) -> Iterator[tuple[LaneKey, float]]:
    """Yield each driving lane at the element's s, and that place as a fraction of the lane, in driving order."""
    s = number(element, "s", 0.0)
    index = max(sum(section.start <= s for section in road.sections) - 1, 0)
    section = road.sections[index]
    share = min(max((s - section.start) / max(section.end - section.start, 1e-9), 0.0), 1.0)
    for lane in section.lanes.values():
        if lane.is_driving:
            yield LaneKey(road.id, index, lane.id), share if road.runs_along_s(lane.id) else 1 - share
