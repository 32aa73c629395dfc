"""What is on the pitch at one moment, in the engine's units: x spans 1 either way, and y 0.42."""

from typing import NamedTuple

import numpy as np

X, Y, DX, DY, TIREDNESS, CARD, PRESENT, ROLE = range(8)  # the columns of a player; a direction is a step's travel
NOBODY = -1
OPPOSITE_STICKY = np.array([4, 5, 6, 7, 0, 1, 2, 3, 8, 9])
_TURNED_BALL = np.array([-1.0, -1, 1, -1, -1, 1])
_TURNED_PLAYER = np.array([-1.0, -1, -1, -1, 1, 1, 1, 1])


class Scene(NamedTuple):
    """Each pair is the left side's, which attacks +x, and then the right side's."""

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

    def turned(self) -> "Scene":
        """As the right side sees it, so that it too is the left one."""
        return self._replace(
            ball=self.ball * _TURNED_BALL,
            teams=(self.teams[1] * _TURNED_PLAYER, self.teams[0] * _TURNED_PLAYER),
            controlled=self.controlled[::-1],
            sticky=self.sticky[::-1].take(OPPOSITE_STICKY, axis=1),
            owner=self.owner if self.owner == NOBODY else 1 - self.owner,
            score=self.score[::-1],
        )
