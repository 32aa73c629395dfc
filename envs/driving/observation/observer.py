"""Building the Dict observation that `env.observations` asks for."""

from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from ...common.compiling import kernel
from ..route import Command, Route
from ..scoring.scorer import Scorer
from ..settings import SPARSE_ROUTE, DrivingSettings
from .actor_history import ActorHistory
from .birdview import BirdviewPainter
from .camera_mounts import MOUNTS
from .objects import ObjectList, objects_space
from .sparse_route import N_POINTS, SparseRoutes

TOP_SPEED_MPS = 100.0  # beyond any car's, to bound the observation space


def _part_spaces(settings: DrivingSettings) -> dict[str, spaces.Box]:
    size = settings.birdview_size
    low = np.array([0, -1, 0, -1, -TOP_SPEED_MPS, -TOP_SPEED_MPS], np.float32)
    high = np.array([1, 1, 1, 2, TOP_SPEED_MPS, TOP_SPEED_MPS], np.float32)
    return {
        "birdview": spaces.Box(0, 255, (settings.birdview_channels, size, size), np.uint8),
        "state": spaces.Box(low, high),
        "objects": objects_space(settings.max_objects),
        "cameras": spaces.Box(0, 255, (3 * len(MOUNTS), settings.camera_height, settings.camera_width), np.uint8),
        "cmd": spaces.Box(0, 1, (len(Command),)),
        "traj": spaces.Box(-1000, 1000, (2 * N_POINTS,)),
        "traj_plot": spaces.Box(0, 255, (1, size, size), np.uint8),
    }


@kernel
def _write_state(
    envs: np.ndarray, control: np.ndarray, gear: np.ndarray, velocity: np.ndarray, blank_pedals: bool, out: np.ndarray
) -> None:
    for i in envs:
        out[i, 0], out[i, 2] = (0.0, 0.0) if blank_pedals else (control[i, 0], control[i, 2])
        out[i, 1], out[i, 3], out[i, 4], out[i, 5] = control[i, 1], gear[i] / 5, velocity[i, 0], velocity[i, 1]


class Observer:
    """Computes observations, and holds the state that only they need: the actor history and the sparse route."""

    def __init__(self, settings: DrivingSettings, scorer: Scorer) -> None:
        self.settings, self.scorer, self.world = settings, scorer, scorer.world
        self.n_envs, self._spaces = len(self.world.state.town), _part_spaces(settings)
        self.space = spaces.Dict({key: self._spaces[key] for key in settings.observations})
        self.history = ActorHistory(self.n_envs, self.world) if settings.birdview_channels > 3 else None
        self.sparse = SparseRoutes(self.n_envs) if set(SPARSE_ROUTE) & set(settings.observations) else None
        self.objects = None
        if "objects" in settings.observations:
            self.objects = ObjectList(self.world, scorer.routes, scorer.signals, settings.max_objects)

    @cached_property
    def _painter(self) -> BirdviewPainter:
        return BirdviewPainter(self.world, self.settings.birdview_size, self.settings.lane_marks)

    def start(self, index: int, route: Route, rng: np.random.Generator) -> None:
        self.record_history(np.array([index]))
        if self.sparse is not None:
            self.sparse.start(index, route, self.world.state, rng)

    def extend(self, index: int, onward: Route) -> None:
        if self.sparse is not None:
            self.sparse.extend(index, onward)

    def record_history(self, indices: np.ndarray) -> None:
        """Call it after each step."""
        if self.history is not None:
            self.history.record(indices, self.scorer.stats.steps, self.world, self.scorer.signals)

    def observe(self, indices: np.ndarray, out: dict[str, np.ndarray]) -> None:
        state, scorer = self.world.state, self.scorer
        if "birdview" in out and self.settings.blank_birdview:
            out["birdview"][indices] = 0
        elif "birdview" in out:
            self._painter.draw(out["birdview"], indices, scorer.routes, self.history, scorer.stats.steps)
        if "state" in out:
            _write_state(indices, state.control, state.gear, state.velocity, self.settings.blank_pedals, out["state"])
        if self.objects is not None:
            self.objects.observe(indices, out["objects"])
        if "cameras" in out:
            self.world.render_cameras(indices, out["cameras"])
        if self.sparse is not None:
            self.sparse.observe(indices, state, out)

    def observe_for_video(self, index: int) -> dict[str, np.ndarray]:
        """Return one environment's observation, with a birdview even if the policy gets none."""
        keys = {"birdview", *self.settings.observations}
        out = {key: np.zeros((self.n_envs, *self._spaces[key].shape), self._spaces[key].dtype) for key in keys}
        self.observe(np.array([index]), out)
        return {key: rows[index] for key, rows in out.items()}

    def state_dict(self) -> dict[str, Any]:
        sparse = {} if self.sparse is None else {"sparse": self.sparse.state_dict()}
        return {"sightings": None if self.history is None else self.history.state_dict()} | sparse

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.history is not None:
            self.history.load_state_dict(state["sightings"])
        if self.sparse is not None:
            self.sparse.load_state_dict(state["sparse"])
