"""Turning a turn-based two-player game into a single-agent VecEnv, with an opponent on the other side.

A step of the game is one move by the player to move, and the observation is that player's. The game's `side_key` names
the part of the observation, or else the entry of every info, that holds this side, 0 or 1. The reward is the moving
side's; the other gets the negative. The action -1 leaves a game unchanged. The infos are as in `seated.py`.

A game may have more than two sides, if its infos give every side's "seat_rewards", and its final "seats" each have an
"outcome". The agent then takes side 0 or 1, and the opponent all the others.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from ..task_score import TASK_EPISODE
from .seated import Opponent, OpponentVecEnv, SeatedVecEnv, seat_final_info, seat_rewards, take

WAIT = -1


def is_turn_based(venv: VecEnv) -> bool:
    return venv.has_attr("side_key")


def with_opponent(venv: VecEnv) -> OpponentVecEnv:
    """Wrap either kind of two-player game in its adapter. The caller then sets `opponent`."""
    return TurnsVecEnv(venv) if is_turn_based(venv) else SeatedVecEnv(venv)


class TurnsVecEnv(OpponentVecEnv):
    """A single-agent view of a turn-based two-player game, with an opponent on the other side.

    A step is one move by the agent, followed by the opponent's moves until it is the agent's turn again.
    The opponent gets a third argument: in which environments it is to move. A final info's "next_has_begun" says
    whether it has already opened the next game. A game that it ends before the agent's first move is not counted. If a
    game ends on the opponent's view, "terminal_observation" is the agent's last observation.
    """

    def __init__(self, venv: VecEnv, opponent: Opponent | None = None) -> None:
        super().__init__(venv, venv.observation_space, venv.action_space, opponent)
        self._side_key: str = venv.get_attr("side_key", [0])[0]
        self._is_side_observed = self._side_key in getattr(venv.observation_space, "spaces", ())
        self._told_sides = np.zeros(self.num_envs, np.int64)  # who is to move, if the infos say that
        self._actions = np.empty(0)

    def reset(self) -> Any:
        self._opponent_obs = self._reset_game()
        self._read_sides(self.reset_infos)
        self._let_opponent_move(np.zeros(self.num_envs, np.float32), {env: {} for env in range(self.num_envs)})
        return self._opponent_obs

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        rewards, final_infos = np.zeros(self.num_envs, np.float32), dict[int, dict[str, Any]]()
        last_seen, sides = self._opponent_obs, self._seats.copy()
        self._move(self._actions, rewards, final_infos)
        self._let_opponent_move(rewards, final_infos)
        dones, infos = np.zeros(self.num_envs, bool), [dict[str, Any]() for _ in range(self.num_envs)]
        for env, info in final_infos.items():
            viewer = (info["terminal_observation"] if self._is_side_observed else info).get(self._side_key)
            if viewer != sides[env]:  # the agent must not see it
                info["terminal_observation"] = take(last_seen, env)
            dones[env], infos[env] = True, info | {"next_has_begun": not self._episode_starts[env]}
        return self._opponent_obs, rewards, dones, infos

    def _sides_to_move(self) -> np.ndarray:
        return self._opponent_obs[self._side_key].reshape(self.num_envs) if self._is_side_observed else self._told_sides

    def _read_sides(self, infos: Sequence[dict[str, Any]]) -> None:
        if not self._is_side_observed:
            self._told_sides = np.array([info[self._side_key] for info in infos])

    def state_dict(self) -> dict[str, Any] | None:
        state = super().state_dict()
        return state if state is None or self._is_side_observed else state | {"sides": self._told_sides.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._told_sides = state.get("sides", self._told_sides)

    def _let_opponent_move(self, rewards: np.ndarray, final_infos: dict[int, dict[str, Any]]) -> None:
        while (is_moving := self._sides_to_move() != self._seats).any():
            actions = self._opponent()(self._opponent_obs, self._episode_starts & is_moving, is_moving)
            self._episode_starts = self._episode_starts & ~is_moving
            self._move(np.where(is_moving, actions, WAIT), rewards, final_infos)

    def _move(self, actions: np.ndarray, rewards: np.ndarray, final_infos: dict[int, dict[str, Any]]) -> None:
        """Step the games once, and add to the agent's `rewards` and `final_infos` where its game had not ended."""
        signs = np.where(self._sides_to_move() == 0, 1, -1).astype(np.int8)
        self._opponent_obs, gains, dones, infos = self.venv.step(actions)
        first_gains, self.reset_infos = gains * signs, self.venv.unwrapped.reset_infos
        self._read_sides([first if done else info for first, done, info in zip(self.reset_infos, dones, infos)])
        own_gains = seat_rewards(first_gains, infos, self._seats)
        own_gains[list(final_infos)] = 0
        rewards += own_gains
        for env in np.flatnonzero(dones).tolist():
            self._episode_starts[env] = True
            if env not in final_infos:
                final_infos[env] = seat_final_info(infos[env], int(self._seats[env]), first_gains[env])
                final_infos[env].pop("episode", None)  # a Monitor below has summed the rewards of both sides
                final_infos[env].get(TASK_EPISODE, {}).pop("l", None)  # it counts the moves of both
                self._seats[env] ^= 1
