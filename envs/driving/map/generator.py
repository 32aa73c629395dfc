"""A seeded generator of OpenDRIVE towns: a warped grid of streets with bends, T-junctions and crossroads."""

import cmath
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .opendrive.roads import Link
from .opendrive.writer import LaneSpec, MapWriter, Pose

BLOCK_M = (80.0, 120.0)
LANE_WIDTHS_M = (3.25, 3.5, 3.75, 4.0)
LANE_COUNT_CHANCES = (0.55, 0.35, 0.1)  # of one, two and three lanes each way
SPEED_LIMITS_KMH = {1: (30, 40, 50), 2: (40, 50, 60), 3: (60, 90)}  # by the number of lanes each way
KERB_RADIUS_M = (3.5, 8.0)
BEND_RADIUS_M = (4.0, 16.0)  # of the inner kerb
SHOULDER_M = 0.3
SIDEWALK_M = 3.0
LIGHTS_CHANCE = 0.7
STRAIGHT_RAD = math.radians(45)

Node = tuple[int, int]


@dataclass
class Street:
    nodes: tuple[Node, Node]
    id: str
    n_lanes: int = 0  # each way


class Arm(NamedTuple):
    """Where a street meets a node."""

    street: Street
    at_end: bool
    outward: Pose  # on the centre line, facing away from the node

    @property
    def link(self) -> Link:
        return Link(False, self.street.id, self.at_end)

    def lane_in(self, rank: int) -> int:
        """Return the id of a lane that enters the node; rank 1 is next to the centre line."""
        return -rank if self.at_end else rank


def generate_town(seed: int | tuple[int, ...]) -> str:
    return TownGenerator(np.random.default_rng(seed)).draw()


def _fan(n_in: int, n_out: int) -> set[tuple[int, int]]:
    """Return (incoming rank, outgoing rank) pairs that connect every lane. The outermost lanes merge or split."""
    return {(min(rank, n_in), min(rank, n_out)) for rank in range(1, max(n_in, n_out) + 1)}


class TownGenerator:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.writer = MapWriter("generated")
        self.lane_width = float(rng.choice(LANE_WIDTHS_M))
        self.centre_mark = str(rng.choice(["broken", "solid", "solid solid"]))
        self.edge_mark = str(rng.choice(["none", "solid"]))
        self.positions = self._place_nodes()
        self.streets = self._choose_streets()
        self._ids = map(str, itertools.count(len(self.streets)))
        self._count_lanes()

    def draw(self) -> str:
        arms = {node: self._arms(node) for node in self.positions}
        links: dict[tuple[str, bool], Link] = {}
        poses: dict[tuple[str, bool], Pose] = {}
        for around in arms.values():
            towards_node = self._bend(*around) if len(around) == 2 else self._junction(around)
            for arm, link in zip(around, towards_node):
                links[arm.street.id, arm.at_end], poses[arm.street.id, arm.at_end] = link, arm.outward
        for street in self.streets:
            start, end = links[street.id, False], links[street.id, True]
            ends = poses[street.id, False], poses[street.id, True].reversed()
            self.writer.add_road(street.id, ends, (start, end), self._two_way_lanes(street.n_lanes, start, end))
        for around in arms.values():
            if len(around) > 2:
                self._add_signals(links[around[0].street.id, around[0].at_end].id, around)
        for street in self.streets:
            self.writer.set_speed_limit(street.id, int(self.rng.choice(SPEED_LIMITS_KMH[street.n_lanes])))
        return self.writer.text()

    def _add_signals(self, junction: str, arms: list[Arm]) -> None:
        """Put either a traffic light or a stop sign on every arm of the junction."""
        has_lights = self.rng.random() < LIGHTS_CHANCE
        for arm in arms:
            kerb_m = arm.street.n_lanes * self.lane_width + 2 * SHOULDER_M
            self.writer.add_signal(next(self._ids), junction, arm.link, kerb_m, has_lights)

    def _place_nodes(self) -> dict[Node, complex]:
        xs, ys = (np.cumsum(self.rng.uniform(*BLOCK_M, size)) for size in (4, self.rng.integers(3, 5)))
        warp_m = self.rng.choice([0.0, 6.0, 12.0])
        return {
            (column, row): complex(x, y) + complex(*self.rng.uniform(-warp_m, warp_m, 2))
            for column, x in enumerate(xs)
            for row, y in enumerate(ys)
        }

    def _choose_streets(self) -> list[Street]:
        """Return the grid less a few inner streets. No node loses two, so the town is connected, with no dead end."""
        pairs = [
            (node, other)
            for node in self.positions
            for other in ((node[0] + 1, node[1]), (node[0], node[1] + 1))
            if other in self.positions
        ]
        degrees = {node: sum(node in pair for pair in pairs) for node in self.positions}
        crossroads = [node for node, degree in degrees.items() if degree == 4]
        spared = {crossroads[self.rng.integers(len(crossroads))]}
        inner = [pair for pair in pairs if any(node in crossroads for node in pair)]
        for index in self.rng.permutation(len(inner))[:4]:
            if spared.isdisjoint(inner[index]):
                spared.update(inner[index])
                pairs.remove(inner[index])
        return [Street(pair, str(index)) for index, pair in enumerate(pairs)]

    def _streets_at(self, node: Node) -> list[Street]:
        return [street for street in self.streets if node in street.nodes]

    def _count_lanes(self) -> None:
        """Draw each street's number of lanes. Streets that are joined by a bend get the same number."""
        for street in self.streets:
            n_lanes, joined = 1 + int(self.rng.choice(3, p=LANE_COUNT_CHANCES)), [street]
            while joined:
                member = joined.pop()
                if not member.n_lanes:
                    member.n_lanes = n_lanes
                    joined += [s for around in map(self._streets_at, member.nodes) if len(around) == 2 for s in around]

    def _arms(self, node: Node) -> list[Arm]:
        """Return a node's arms, anticlockwise, set back far enough from it for the sharpest corner between them."""
        streets, centre = self._streets_at(node), self.positions[node]
        bearings = []
        for street in streets:
            beyond = self.positions[street.nodes[street.nodes[0] == node]]
            swerve = self.rng.uniform(-0.25, 0.25) if self.rng.random() < 0.3 else 0.0  # makes the street curve
            bearings.append(cmath.phase(beyond - centre) + swerve)
        order = np.argsort(np.mod(bearings, math.tau))
        sharpest = min(np.mod(np.diff(np.array(bearings)[[*order, order[0]]]), math.tau).min(), math.pi / 2)
        radius = self.rng.uniform(*(BEND_RADIUS_M if len(streets) == 2 else KERB_RADIUS_M))
        setback = (max(street.n_lanes for street in streets) * self.lane_width + radius) / math.tan(sharpest / 2)
        setback = min(float(setback), 0.33 * BLOCK_M[0])  # leaves room for a street between the closest nodes
        directions = [cmath.rect(1, bearing) for bearing in bearings]
        return [
            Arm(streets[i], streets[i].nodes[1] == node, Pose(centre + setback * directions[i], directions[i]))
            for i in order
        ]

    def _bend(self, one: Arm, other: Arm) -> list[Link]:
        road_id = next(self._ids)
        lanes = self._two_way_lanes(one.street.n_lanes, one.link, other.link)
        self.writer.add_road(road_id, (one.outward.reversed(), other.outward), (one.link, other.link), lanes)
        return [Link(False, road_id, False), Link(False, road_id, True)]

    def _junction(self, arms: list[Arm]) -> list[Link]:
        junction = next(self._ids)
        for index, entry in enumerate(arms):
            exits = arms[index + 1 :] + arms[:index]  # from the rightmost
            turns = [cmath.phase(arm.outward.direction / -entry.outward.direction) for arm in exits]
            has_straight = any(abs(turn) < STRAIGHT_RAD for turn in turns)
            for leaving, turn in zip(exits, turns):
                n_in, n_out = entry.street.n_lanes, leaving.street.n_lanes
                if abs(turn) < STRAIGHT_RAD:
                    ranks = _fan(n_in, n_out)
                elif turn < 0:
                    ranks = {(n_in, n_out)}
                else:  # with no way straight on, every lane but the rightmost turns left
                    ranks = _fan(1 if has_straight else max(n_in - 1, 1), n_out)
                if leaving is exits[0]:
                    ranks.add((n_in, n_out))
                for pair in sorted(ranks):
                    self._connect(junction, entry, leaving, pair, leaving is exits[0] and pair == (n_in, n_out))
        return [Link(True, junction, False)] * len(arms)

    def _connect(self, junction: str, entry: Arm, leaving: Arm, ranks: tuple[int, int], by_the_kerb: bool) -> None:
        road_id, lane_in, lane_out = next(self._ids), entry.lane_in(ranks[0]), -leaving.lane_in(ranks[1])
        start = entry.outward.reversed().shifted_right((ranks[0] - 1) * self.lane_width)
        end = leaving.outward.shifted_right((ranks[1] - 1) * self.lane_width)
        lanes = [LaneSpec(0, "none"), LaneSpec(-1, "driving", self.lane_width, predecessor=lane_in, successor=lane_out)]
        if by_the_kerb:
            lanes += [LaneSpec(-2, "shoulder", SHOULDER_M, "curb"), LaneSpec(-3, "sidewalk", SIDEWALK_M)]
        self.writer.add_road(road_id, (start, end), (entry.link, leaving.link), lanes, junction)
        self.writer.add_connection(junction, entry.street.id, road_id, lane_in)

    def _two_way_lanes(self, n_lanes: int, start: Link, end: Link) -> list[LaneSpec]:
        one_side = [("driving", self.lane_width, "broken")] * (n_lanes - 1) + [
            ("driving", self.lane_width, self.edge_mark),
            ("shoulder", SHOULDER_M, "curb"),
            ("sidewalk", SIDEWALK_M, "none"),
        ]
        lanes = [LaneSpec(0, "none", mark=self.centre_mark, colour="yellow")]
        for (rank, (lane_type, width, mark)), side in itertools.product(enumerate(one_side, 1), (1, -1)):
            lane = side * rank
            # Roads that meet head to head, or tail to tail, number their lanes in opposite ways.
            predecessor = None if start.is_junction else lane if start.at_end else -lane
            successor = None if end.is_junction else -lane if end.at_end else lane
            lanes.append(LaneSpec(lane, lane_type, width, mark, "white", predecessor, successor))
        return lanes
