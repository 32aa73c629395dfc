"""Record played episodes as demonstrations."""

from collections import defaultdict

import numpy as np
from gymnasium import spaces

from ...agents.demos.foreign.bounds import are_far_outside, bounds_of, range_of
from ...agents.demos.store import DemonstrationWriter, Steps
from ...wrappers.task_score import success_of
from ..common.errors import InputError
from .episodes import Step


class Recorder:
    """A callback for `play_episodes`. It keeps each episode in memory, compressed, until the episode ends.

    Actions slightly outside a `Box` are clipped, as SB3 clips a policy's. Actions far outside it are refused.
    """

    def __init__(self, writer: DemonstrationWriter) -> None:
        self.writer = writer
        self._steps: defaultdict[int, list[bytes]] = defaultdict(list)
        self._actions: defaultdict[int, list[np.ndarray]] = defaultdict(list)  # before clipping
        self._returns: defaultdict[int, float] = defaultdict(float)

    def __call__(self, step: Step) -> None:
        active, space = step.active.tolist(), self.writer.action_space
        given = stored = np.array(step.actions).reshape(-1, *space.shape or ())
        if isinstance(space, spaces.Box):
            stored = given.clip(space.low, space.high)
        packed = self.writer.pack_rows(Steps(step.observations, stored, step.rewards), active)
        for env, frame in zip(active, packed):
            self._steps[env].append(frame)
            self._actions[env].append(given[env])
            self._returns[env] += float(step.rewards[env])
        for env, observation in step.final_observations.items():
            check_action_range(np.array(self._actions.pop(env)), space, "The recorded expert gave")
            ending = bool(step.terminated[env]), success_of(step.infos[env])
            self.writer.add_episode(self._steps.pop(env), observation, self._returns.pop(env), *ending)


def check_action_range(actions: np.ndarray, space: spaces.Space, lead: str) -> None:
    if isinstance(space, spaces.Box) and are_far_outside(actions, space):
        raise InputError(
            f"{lead} actions {range_of(actions)}, but the environment's go {bounds_of(space)}. "
            "Rescale the expert's actions to that range, and record again."
        )
