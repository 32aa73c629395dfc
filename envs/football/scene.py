"""The state of a match at one step, in the engine's units: x is within ±1, and y within ±0.42."""

from typing import NamedTuple

import numpy as np

X, Y, DX, DY, TIREDNESS, CARD, PRESENT, ROLE = range(8)  # a player's columns; DX and DY are the travel per step
NOBODY = -1
OPPOSITE_STICKY = np.array([4, 5, 6, 7, 0, 1, 2, 3, 8, 9])
_MIRROR_BALL = np.array([-1.0, -1, 1, -1, -1, 1])
_MIRROR_PLAYER = np.array([-1.0, -1, -1, -1, 1, 1, 1, 1])


class Scene(NamedTuple):
    """In each pair, the left side, which attacks towards +x, comes first."""

    ball: np.ndarray  # (6,) position and direction
    teams: tuple[np.ndarray, np.ndarray]  # each (players, 8)
    controlled: tuple[int, int]  # the index of the player that each seat moves, or NOBODY
    sticky: np.ndarray  # (2, 10) which of STICKY each seat holds
    owner: int  # the side that has the ball, or NOBODY
    owning_player: int
    mode: int  # 0 normal, 1 kick-off, 2 goal kick, 3 free kick, 4 corner, 5 throw-in, 6 penalty
    score: tuple[int, int]
    steps_left: int

    @property
    def lead(self) -> int:
        return self.score[0] - self.score[1]

    def mirrored(self) -> "Scene":
        """The scene from the right side's view, turned by 180 degrees so that it becomes the left side."""
        return self._replace(
            ball=self.ball * _MIRROR_BALL,
            teams=(self.teams[1] * _MIRROR_PLAYER, self.teams[0] * _MIRROR_PLAYER),
            controlled=self.controlled[::-1],
            sticky=self.sticky[::-1].take(OPPOSITE_STICKY, axis=1),
            owner=self.owner if self.owner == NOBODY else 1 - self.owner,
            score=self.score[::-1],
        )
