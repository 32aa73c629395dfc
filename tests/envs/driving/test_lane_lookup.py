"""The grids find the same lane nodes as a search of the whole town."""

import numpy as np
import pytest

from manege.envs.driving.map.lane_lookup import HEADING_M, WIDE_M, build_lane_grid, nearest_node, node_under
from manege.envs.driving.map.lanes import build_lanes
from manege.envs.driving.map.towns import load_towns


@pytest.mark.parametrize("spread_m", [2, 12, 60])
def test_the_nodes_found_are_those_of_a_full_search(spread_m):
    lanes, rng = build_lanes(load_towns(["train-0", "train-1"])), np.random.default_rng(0)
    grid, first = build_lane_grid(lanes), lanes.segment_starts(1)[0]
    positions, headings = lanes.position[first:], lanes.heading[first:]
    for point in rng.choice(positions, 40) + rng.uniform(-spread_m, spread_m, (40, 3)) * (1, 1, 0.1):
        assert nearest_node(lanes, grid, 1, *point) == first + np.linalg.norm(positions - point, axis=1).argmin()
        heading = np.cos(yaw := rng.uniform(-4, 4)), np.sin(yaw)
        costs = np.linalg.norm((positions - point)[:, :2], axis=1) + HEADING_M * (1 - headings @ heading)
        node = node_under(lanes, grid, 1, *point[:2], *heading)
        assert node == -1 if costs.min() >= WIDE_M else costs[node - first] == pytest.approx(costs.min())
