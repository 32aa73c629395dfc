"""Traffic lights and stop signs, and the lanes that each one governs."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from ..xml_files import identifier, number
from .roads import LaneKey, Road, Signal

LIGHT_TYPE, STOP_TYPE = "1000001", "206"


def read_signals(root: Element, roads: dict[str, Road]) -> list[Signal]:
    """Return a `Signal` for each lane that a <signal> or <signalReference> is valid for."""
    types = {identifier(sign, "id"): identifier(sign, "type") for sign in root.iterfind("road/signals/signal")}
    sequences = {
        identifier(controller, "id"): number(controller, "sequence", 0.0)
        for path in ("controller", "junction/controller")
        for controller in root.iterfind(path)
        if "sequence" in controller.attrib
    }
    controllers = {
        identifier(control, "signalid"): identifier(controller, "id")
        for controller in root.iterfind("controller")
        for control in controller.iterfind("control")
    }
    signals = []
    for element in root.iterfind("road"):
        road = roads[identifier(element, "id")]
        for signal in element.iterfind("signals/*"):
            signal_id = identifier(signal, "id")
            if types.get(signal_id) in (LIGHT_TYPE, STOP_TYPE):
                controller = controllers.get(signal_id, f"signal {signal_id}")
                phase = sequences.get(controller, 0.0), controller
                signals += [
                    Signal(signal_id, types[signal_id] == LIGHT_TYPE, phase, lane, share)
                    for lane, share in _governed(signal, road)
                ]
    return signals


def _governed(signal: Element, road: Road) -> Iterator[tuple[LaneKey, float]]:
    s = number(signal, "s", 0.0)
    index = max(sum(section.start <= s for section in road.sections) - 1, 0)
    section = road.sections[index]
    share = min(max((s - section.start) / max(section.end - section.start, 1e-9), 0.0), 1.0)
    spans = [sorted(number(span, end, 0.0) for end in ("fromlane", "tolane")) for span in signal.iterfind("validity")]
    for lane in section.lanes.values():
        along_s = road.runs_along_s(lane.id)
        # CARLA's maps have their orientations reversed, so orientation is used only where no lanes are named.
        faces = identifier(signal, "orientation") != ("-" if along_s else "+")
        if lane.is_driving and (any(low <= lane.id <= high for low, high in spans) if spans else faces):
            yield LaneKey(road.id, index, lane.id), share if along_s else 1 - share
