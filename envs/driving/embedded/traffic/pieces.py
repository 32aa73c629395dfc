"""Lanes as straight pieces. A vehicle looks ahead along two or three of them, where it would take dozens of nodes."""

import math
from typing import NamedTuple

import numpy as np

from ....common.compiling import kernel
from ...map.lanes import Lanes

TOLERANCE_M = 0.08  # about how far a lane may stray from its piece
PIECE = np.dtype(
    [
        *((name, float) for name in ("x", "y", "cos", "sin", "length_m")),
        ("bend", float),  # the sharpest of its lane, rad/m
        ("limit_scale", float),  # its speed limit divided by 30 km/h
        ("first_node", np.int32),
        ("last_node", np.int32),
    ]
)


class Pieces(NamedTuple):
    """A piece covers consecutive lane nodes. Only its first can be a gate, and only its last a fork."""

    table: np.ndarray  # of `PIECE`
    piece_at: np.ndarray  # for each lane node
    offset_m: np.ndarray  # for each lane node, from the start of its piece


def build_pieces(lanes: Lanes, is_gate: np.ndarray, limit_scale: np.ndarray) -> Pieces:
    must_start = is_gate | (limit_scale != np.roll(limit_scale, 1))
    pieces = Pieces(np.zeros(len(is_gate), PIECE), np.empty(len(is_gate), np.int32), np.empty(len(is_gate), np.float32))
    count = _cut(lanes, must_start, limit_scale, pieces)
    return pieces._replace(table=pieces.table[:count].copy())


@kernel
def _cut(lanes: Lanes, must_start: np.ndarray, limit_scale: np.ndarray, pieces: Pieces) -> int:
    """Fill `pieces`, and return their number."""
    nodes, headings, step_m, first_way, ways = lanes.position, lanes.heading, lanes.step_m, lanes.first_way, lanes.ways
    count, length_m, turned, may_go_on = 0, 0.0, 0.0, False
    for node in range(len(nodes)):
        x, y, cos, sin = nodes[node, 0], nodes[node, 1], headings[node, 0], headings[node, 1]
        n_ways = first_way[node + 1] - first_way[node]
        bend = 1.0 if n_ways else 0.0
        for way in range(first_way[node], first_way[node + 1]):
            bend = min(bend, abs(cos * headings[ways[way], 1] - sin * headings[ways[way], 0]))
        # An arc strays from its chord by an eighth of its length times its angle.
        if must_start[node] or not may_go_on or (length_m + step_m[node]) * (turned + bend) > 8 * TOLERANCE_M:
            piece = pieces.table[count]
            piece["x"], piece["y"], piece["limit_scale"], piece["first_node"] = x, y, limit_scale[node], node
            count, length_m, turned = count + 1, 0.0, 0.0
        pieces.piece_at[node], pieces.offset_m[node] = count - 1, length_m
        piece, length_m, turned = pieces.table[count - 1], length_m + step_m[node], turned + bend
        end_x, end_y = x + cos * step_m[node], y + sin * step_m[node]
        chord_m = math.hypot(end_x - piece["x"], end_y - piece["y"]) + 1e-12
        piece["cos"], piece["sin"] = (end_x - piece["x"]) / chord_m, (end_y - piece["y"]) / chord_m
        piece["length_m"], piece["bend"], piece["last_node"] = length_m, max(piece["bend"], bend), node
        may_go_on = n_ways == 1 and ways[first_way[node]] == node + 1
        may_go_on = may_go_on and math.hypot(nodes[node + 1, 0] - end_x, nodes[node + 1, 1] - end_y) < TOLERANCE_M
    return count
