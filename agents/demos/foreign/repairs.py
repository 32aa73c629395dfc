"""The two small repairs that other people's episodes may need, and what the user is told of them."""

import logging

import numpy as np
from gymnasium import spaces

from ...common.spaces import as_parts, from_parts, members
from .bounds import are_far_outside, bounds_of, count_outside, range_of
from .episode import Episode

log = logging.getLogger(__name__)


class Repairs:
    """Clips actions, as SB3 does before a step, and repeats an episode's last observation if it has no final one."""

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self._n_steps = self._n_clipped = 0
        self._extremes: list[np.ndarray] = []  # each episode's least and greatest actions, before clipping
        self._short: list[str] = []  # the episodes that had no final observation
        self._strays: dict[str, str] = {}  # for a part of the observations, the first episode that is far outside

    def apply(self, episode: Episode) -> Episode:
        """`episode` has been `fitted`."""
        parts, actions = as_parts(episode.observations), episode.actions
        self._note_stray_observations(episode)
        self._n_steps += len(actions)
        if isinstance(self.action_space, spaces.Box):
            self._n_clipped += count_outside(actions, self.action_space)
            self._extremes += [actions.min(axis=0), actions.max(axis=0)]
            actions = actions.clip(self.action_space.low, self.action_space.high)
        if any(len(rows) == len(actions) for rows in parts.values()):
            self._short.append(episode.name)
            parts = {key: np.concatenate([rows, rows[-1:]]) for key, rows in parts.items()}
        return episode._replace(observations=from_parts(parts), actions=actions)

    def _note_stray_observations(self, episode: Episode) -> None:
        """They are neither changed nor refused: many tasks leave their own declared bounds, and SB3 lets them."""
        for key, space in members(self.observation_space).items():
            rows = as_parts(episode.observations)[key]
            if key in self._strays or not isinstance(space, spaces.Box):
                continue
            if ((rows < space.low) | (rows > space.high)).any() and are_far_outside(rows, space):
                found = " ".join(filter(None, ["observations", key, range_of(rows)]))
                self._strays[key] = f"{episode.name} has {found}, but the environment's go {bounds_of(space)}"

    def report(self) -> None:
        if self._n_clipped and isinstance(self.action_space, spaces.Box):
            log.warning(
                f"{self._n_clipped:,} of {self._n_steps:,} demonstrated actions were clipped, as SB3 clips a policy's: "
                f"they went {range_of(np.array(self._extremes))}, and the environment's go "
                f"{bounds_of(self.action_space)}."
            )
        if self._short:
            others = f" and {len(self._short) - 1:,} more" if len(self._short) > 1 else ""
            log.info(f"No final observation was kept in {self._short[0]}{others}, so the one before it stands in.")
        for stray in self._strays.values():
            log.warning(f"In the demonstrations, {stray}. If they are in other units or normalised, convert them.")
