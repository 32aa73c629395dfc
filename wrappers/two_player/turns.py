"""A game in turns as a task for one side: an opponent makes the other side's moves.

In a game in turns, a step is one move by whoever is to move, and the observation is what that player sees. Its
`side_key` names the part of the observation that says which side this is, 0 or 1. A step's reward is that of the side
that moved; the other gets the negative. The action -1 leaves a game as it is. The last info is as in `seated.py`.
"""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from ..task_score import TASK_EPISODE
from .seated import Opponent, OpposedVecEnv, SeatedVecEnv, own_ending, take

WAIT = -1


def is_in_turns(venv: VecEnv) -> bool:
    return venv.has_attr("side_key")


def with_opponent(venv: VecEnv) -> OpposedVecEnv:
    """Either kind of game for two, with the other seat still empty."""
    return TurnsVecEnv(venv) if is_in_turns(venv) else SeatedVecEnv(venv)


class TurnsVecEnv(OpposedVecEnv):
    """A step is one move by the player's side, and then the opponent's, until the player has a turn again.

    The opponent gets a third argument: in which environments it is to move. If it has already opened the next game,
    a last info has "next_has_begun". A game that it ends before the player's first move is not played or counted.
    Where a game ends on the opponent's view, its "terminal_observation" is the last one that the player had.
    """

    def __init__(self, venv: VecEnv, opponent: Opponent | None = None) -> None:
        super().__init__(venv, venv.observation_space, venv.action_space, opponent)
        self._side_key: str = venv.get_attr("side_key", [0])[0]
        self._actions = np.empty(0)

    def reset(self) -> Any:
        self._theirs = self._reset_game()
        self._let_opponent_move(np.zeros(self.num_envs, np.float32), {env: {} for env in range(self.num_envs)})
        return self._theirs

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        rewards, endings = np.zeros(self.num_envs, np.float32), dict[int, dict[str, Any]]()
        last_seen, sides = self._theirs, self._seats.copy()
        self._move(self._actions, rewards, endings)
        self._let_opponent_move(rewards, endings)
        dones, infos = np.zeros(self.num_envs, bool), [dict[str, Any]() for _ in range(self.num_envs)]
        for env, info in endings.items():
            if info["terminal_observation"][self._side_key] != sides[env]:  # it is not for the player to see
                info["terminal_observation"] = take(last_seen, env)
            dones[env], infos[env] = True, info | {"next_has_begun": not self._are_new[env]}
        return self._theirs, rewards, dones, infos

    def _sides_to_move(self) -> np.ndarray:
        return self._theirs[self._side_key].reshape(self.num_envs)

    def _let_opponent_move(self, rewards: np.ndarray, endings: dict[int, dict[str, Any]]) -> None:
        while (is_moving := self._sides_to_move() != self._seats).any():
            actions = self._opponent()(self._theirs, self._are_new & is_moving, is_moving)
            self._are_new = self._are_new & ~is_moving
            self._move(np.where(is_moving, actions, WAIT), rewards, endings)

    def _move(self, actions: np.ndarray, rewards: np.ndarray, endings: dict[int, dict[str, Any]]) -> None:
        """Adds to the player's rewards and endings, but only where its game had not ended yet."""
        signs = 1 - 2 * self._sides_to_move()
        self._theirs, gains, dones, infos = self.venv.step(actions)
        first_gains, self.reset_infos = gains * signs, self.venv.unwrapped.reset_infos
        first_gains[list(endings)] = 0
        rewards += np.where(self._seats == 0, first_gains, -first_gains)
        for env in np.flatnonzero(dones).tolist():
            self._are_new[env] = True
            if env not in endings:
                endings[env] = own_ending(infos[env], int(self._seats[env]), first_gains[env])
                endings[env].pop("episode", None)  # a Monitor below has summed the rewards of both sides
                endings[env].get(TASK_EPISODE, {}).pop("l", None)  # it counts the moves of both
                self._seats[env] ^= 1
