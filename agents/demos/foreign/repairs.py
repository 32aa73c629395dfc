"""Two small repairs of converted episodes, and the messages that report them."""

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
        self._without_final: list[str] = []  # the names of episodes that had no final observation
        self._out_of_bounds: dict[str, str] = {}  # by observation key, the first episode that is far outside its Box

    def apply(self, episode: Episode) -> Episode:
        """Return the repaired episode. It must have passed through `conform`."""
        parts, actions = as_parts(episode.observations), episode.actions
        self._note_out_of_bounds(episode)
        self._n_steps += len(actions)
        if isinstance(self.action_space, spaces.Box):
            self._n_clipped += count_outside(actions, self.action_space)
            self._extremes += [actions.min(axis=0), actions.max(axis=0)]
            actions = actions.clip(self.action_space.low, self.action_space.high)
        if any(len(rows) == len(actions) for rows in parts.values()):
            self._without_final.append(episode.name)
            parts = {key: np.concatenate([rows, rows[-1:]]) for key, rows in parts.items()}
        return episode._replace(observations=from_parts(parts), actions=actions)

    def _note_out_of_bounds(self, episode: Episode) -> None:
        """Such observations are only reported: many environments exceed their own bounds, and SB3 accepts that."""
        for key, space in members(self.observation_space).items():
            rows = as_parts(episode.observations)[key]
            if key in self._out_of_bounds or not isinstance(space, spaces.Box):
                continue
            if ((rows < space.low) | (rows > space.high)).any() and are_far_outside(rows, space):
                found = " ".join(filter(None, ["observations", key, range_of(rows)]))
                self._out_of_bounds[key] = f"{episode.name} has {found}, but the environment's go {bounds_of(space)}"

    def report(self) -> None:
        if self._n_clipped and isinstance(self.action_space, spaces.Box):
            log.warning(
                f"{self._n_clipped:,} of {self._n_steps:,} demonstrated actions were clipped, as SB3 clips a policy's: "
                f"they went {range_of(np.array(self._extremes))}, and the environment's go "
                f"{bounds_of(self.action_space)}."
            )
        if self._without_final:
            others = f" and {len(self._without_final) - 1:,} more" if len(self._without_final) > 1 else ""
            log.info(
                f"No final observation was kept in {self._without_final[0]}{others}, so the one before it stands in."
            )
        for description in self._out_of_bounds.values():
            log.warning(
                f"In the demonstrations, {description}. If they are in other units or normalised, convert them."
            )
