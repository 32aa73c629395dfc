"""The lanes as vehicles read them: a record for each node, and straight pieces that cover many nodes each.

A vehicle looks ahead along two or three pieces, where it would take dozens of nodes.
"""

import math
from typing import NamedTuple

import numpy as np

from ....common.compiling import inlined, kernel
from ...world import SPEED_LIMIT_MPS, World
from .junctions import Layout
from .records import Record, copy_fields, record_type, table

TOLERANCE_M = 0.08  # about how far a lane may stray from its piece
DEAD_END, FORK = -1, -2

NODE = record_type(
    x=float,
    y=float,
    z=float,
    cos=np.float32,
    sin=np.float32,
    step_m=np.float32,  # to the next node
    limit_scale=np.float32,  # its speed limit divided by 30 km/h
    offset_m=np.float32,  # from the start of its piece
    piece=np.int32,
    after=np.int32,  # the next node, `DEAD_END` or `FORK`
    passage=np.int32,  # or -1
    line=np.int32,  # the stop line just before it, indexed within its town; or -1
    is_gate=np.bool_,
)
# A piece covers consecutive nodes with one speed limit. Only its first can be a gate, and only its last a fork.
PIECE = record_type(
    x=float,
    y=float,
    cos=float,
    sin=float,
    length_m=float,
    bend=np.float32,  # the sharpest of its lane, rad/m
    limit_scale=np.float32,
    first_node=np.int32,
    after=np.int32,  # the next piece, `DEAD_END` or `FORK`
    first_way=np.int32,  # its successors' rows of `Roads.ways`
    n_ways=np.int16,
    is_gate=np.bool_,
)
WAY = record_type(node=np.int32, piece=np.int32)


class Roads(NamedTuple):
    nodes: np.ndarray  # of `NODE`, in the order of `Lanes`
    pieces: np.ndarray  # of `PIECE`
    ways: np.ndarray  # of `WAY`


def build_roads(world: World, layout: Layout, has_speed_limits: bool) -> Roads:
    lanes, (junctions, passage_at, line_at) = world.lanes, layout
    limit_scale = world.node_limits_mps / SPEED_LIMIT_MPS if has_speed_limits else np.ones(len(line_at))
    (x, y, z), (cos, sin), n_ways = lanes.position.T, lanes.heading.T, np.diff(lanes.first_way)
    nodes = table(NODE, len(x), x=x, y=y, z=z, cos=cos, sin=sin, step_m=lanes.step_m, limit_scale=limit_scale)
    nodes["passage"], nodes["line"], nodes["is_gate"] = passage_at, line_at, line_at >= 0
    nodes["is_gate"][junctions.passages["gate"]] = True
    nodes["after"] = np.where(n_ways, FORK, DEAD_END)
    nodes["after"][n_ways == 1] = lanes.ways[lanes.first_way[:-1][n_ways == 1]]

    sources = np.repeat(np.arange(len(nodes)), n_ways)  # of each of the lanes' ways
    must_start = nodes["is_gate"] | (limit_scale != np.roll(limit_scale, 1))
    must_start[lanes.ways[lanes.ways != sources + 1]] = True
    uncut = np.zeros(len(nodes), PIECE)
    count = _cut_pieces(nodes, lanes.first_way, lanes.ways, must_start, uncut)
    pieces = table(PIECE, count, **copy_fields(uncut[:count]))
    firsts, lasts = pieces["first_node"], np.append(pieces["first_node"][1:], len(nodes)) - 1
    pieces["limit_scale"], pieces["is_gate"] = limit_scale[firsts], nodes["is_gate"][firsts]
    after = nodes["after"][lasts]
    pieces["after"] = np.where(after >= 0, nodes["piece"][after.clip(0)], after)
    pieces["n_ways"], pieces["first_way"] = n_ways[lasts], np.cumsum(n_ways[lasts]) - n_ways[lasts]
    targets = lanes.ways[np.isin(sources, lasts)]
    return Roads(nodes, pieces, table(WAY, len(targets), node=targets, piece=nodes["piece"][targets]))


@kernel
def _cut_pieces(
    nodes: np.ndarray, first_way: np.ndarray, ways: np.ndarray, must_start: np.ndarray, pieces: np.ndarray
) -> int:
    """Fill in the pieces' shapes and first nodes, and each node's place on them. Return their number."""
    count, length_m, turned, may_go_on = 0, 0.0, 0.0, False
    for index in range(len(nodes)):
        node, bend = nodes[index], 0.0 if nodes[index].after == DEAD_END else 1.0
        for way in range(first_way[index], first_way[index + 1]):
            bend = min(bend, abs(node.cos * nodes[ways[way]].sin - node.sin * nodes[ways[way]].cos))
        # An arc strays from its chord by an eighth of its length times its angle.
        if must_start[index] or not may_go_on or (length_m + node.step_m) * (turned + bend) > 8 * TOLERANCE_M:
            pieces[count].x, pieces[count].y, pieces[count].first_node = node.x, node.y, index
            count, length_m, turned = count + 1, 0.0, 0.0
        node.piece, node.offset_m = count - 1, length_m
        piece, length_m, turned = pieces[count - 1], length_m + node.step_m, turned + bend
        end_x, end_y = node.x + node.cos * node.step_m, node.y + node.sin * node.step_m
        chord_m = math.hypot(end_x - piece.x, end_y - piece.y) + 1e-12
        piece.cos, piece.sin = (end_x - piece.x) / chord_m, (end_y - piece.y) / chord_m
        piece.length_m, piece.bend = length_m, max(piece.bend, bend)
        may_go_on = node.after == index + 1
        may_go_on = may_go_on and math.hypot(nodes[index + 1].x - end_x, nodes[index + 1].y - end_y) < TOLERANCE_M
    return count


@inlined
def take_fork(piece: Record, dice: int) -> tuple[int, int]:
    """Return one of a piece's ways on, and the next state of a vehicle's own linear congruential generator.

    Only a fork advances the generator, so a copy of its state predicts the vehicle's whole path.
    """
    return piece.first_way + (dice * piece.n_ways >> 31), (dice * 1103515245 + 12345) & 0x7FFFFFFF
