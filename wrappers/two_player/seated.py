"""Turning a simultaneous two-player game into a single-agent VecEnv, with an opponent in the other seat.

The game is a `gymnasium.Env` whose observations and actions have a first axis for the two seats, and whose
`seat_spaces` are one seat's observation and action spaces. Its reward is the first seat's; the second gets the
negative. The final info may have "outcome" (1, 0 or -1 for the first seat) and "seats" (extra info for each seat).
Without "outcome", the sign of the last reward decides a terminated game, and a truncated game is a draw.
A game that is not zero-sum gives both seats' "seat_rewards" and "seat_returns" in its infos.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from ..task_score import SEAT_RETURNS, SEAT_REWARDS, TASK_EPISODE, TASK_REWARD

# Called as opponent(observations, episode_starts), and returns the opponent's actions. In a turn-based game it gets a
# third argument, which says in which environments it is to move. Both flags are bool (n_envs,).
Opponent = Callable[..., np.ndarray]
RESULTS = ("win", "draw", "loss")  # by 1 - outcome


def is_two_player(venv: VecEnv) -> bool:
    """Whether the VecEnv is a two-player game, simultaneous or turn-based."""
    return venv.has_attr("seat_spaces") or venv.has_attr("side_key")


class OpponentVecEnv(VecEnvWrapper):
    """The base of both adapters. The agent starts in the first seat if its seed is even, and swaps after each episode.

    A final info has the agent's "outcome", and its "measures" gain "win", "draw", "loss" and "seat".
    """

    def __init__(self, venv: VecEnv, observation_space: Any, action_space: Any, opponent: Opponent | None) -> None:
        super().__init__(venv, observation_space, action_space)
        self.opponent = opponent
        self._seats = np.arange(self.num_envs) % 2
        self._episode_starts = np.ones(self.num_envs, bool)  # where the opponent has yet to act in this episode
        self._opponent_obs: Any = None  # in a turn-based game, the observations of whoever is to move
        self._has_masks = False  # known at the first reset

    @property
    def unwrapped(self) -> VecEnv:
        """Outer wrappers treat this as the base environment, because a policy cannot use the two-seat spaces."""
        return self

    def has_attr(self, attr_name: str) -> bool:
        return attr_name not in ("seat_spaces", "side_key") and self.venv.has_attr(attr_name)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        self._seats = (np.arange(self.num_envs) + (seed or 0)) % 2
        return self.venv.seed(seed)

    def opponent_masks(self) -> np.ndarray | None:
        """The opponent's action masks, (n_envs, flags), or None if the game has none. Call it when it is to act."""
        return np.stack(self.venv.env_method("action_masks")) if self._has_masks else None

    def _reset_game(self) -> Any:
        self._episode_starts[:] = True
        observations, self.reset_infos = self.venv.reset(), self.venv.unwrapped.reset_infos
        self._has_masks = self.venv.has_attr("action_masks")
        return observations

    def _opponent(self) -> Opponent:
        if self.opponent is None:
            raise RuntimeError(f"The other seat is empty. Give {type(self).__name__} an opponent, or use a League.")
        return self.opponent

    def state_dict(self) -> dict[str, Any] | None:
        game = self.venv.state_dict() if hasattr(self.venv, "state_dict") else None
        own = {"seats": self._seats.copy(), "are_new": self._episode_starts.copy(), "theirs": self._opponent_obs}
        return None if game is None else own | {"game": game}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.venv.load_state_dict(state["game"])  # type: ignore[attr-defined]
        self._seats, self._episode_starts = state["seats"].copy(), state["are_new"].copy()
        self._opponent_obs = state["theirs"]


class SeatedVecEnv(OpponentVecEnv):
    """A single-agent view of a two-player game in which both seats act at every step."""

    def __init__(self, venv: VecEnv, opponent: Opponent | None = None) -> None:
        observation_space, action_space = seat_spaces = venv.get_attr("seat_spaces", [0])[0]
        if [batch_space(space, 2) for space in seat_spaces] != [venv.observation_space, venv.action_space]:
            raise ValueError(
                "The spaces of a game for two must be batch_space(space, 2) of its seat_spaces. "
                "Remove any wrapper that changes its observations or actions, or have it set seat_spaces too."
            )
        super().__init__(venv, observation_space, action_space, opponent)

    def reset(self) -> Any:
        return self._split_seats(self._reset_game())

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        """As in SB3, but `action_masks` and `expert_action` return only the row of the agent's seat."""
        results = self.venv.env_method(method_name, *args, indices=indices, **kwargs)
        if method_name not in ("action_masks", "expert_action"):
            return results
        return [rows[self._seats[env]] for env, rows in zip(self._get_indices(indices), results)]

    def opponent_masks(self) -> np.ndarray | None:
        masks = super().opponent_masks()
        return None if masks is None else masks[np.arange(self.num_envs), 1 - self._seats]

    def step_async(self, actions: np.ndarray) -> None:
        both = np.stack([actions, self._opponent()(self._opponent_obs, self._episode_starts)], axis=1)
        both[self._seats == 1] = both[self._seats == 1, ::-1]
        self.venv.step_async(both)

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observations, rewards, dones, infos = self.venv.step_wait()
        infos, self.reset_infos = list(infos), self.venv.unwrapped.reset_infos
        for env in np.flatnonzero(dones).tolist():
            seat, last = int(self._seats[env]), infos[env]["terminal_observation"]
            infos[env] = seat_final_info(infos[env], seat, rewards[env]) | {"terminal_observation": take(last, seat)}
        rewards = seat_rewards(rewards, infos, self._seats)
        self._seats, self._episode_starts = self._seats ^ dones, dones.copy()
        return self._split_seats(observations), rewards, dones, infos

    def _split_seats(self, observations: Any) -> Any:
        envs = np.arange(self.num_envs)
        self._opponent_obs = take(observations, (envs, 1 - self._seats))
        return take(observations, (envs, self._seats))


def take(observations: Any, index: Any) -> Any:
    """Index an array of observations, or each array of a dict or a tuple of them."""
    if isinstance(observations, tuple):
        return tuple(part[index] for part in observations)
    if isinstance(observations, dict):
        return {key: part[index] for key, part in observations.items()}
    return observations[index]


def seat_rewards(first_rewards: np.ndarray, infos: Sequence[dict[str, Any]], seats: np.ndarray) -> np.ndarray:
    """The rewards of one seat in each game, from those of the first seat. All arrays are (n_envs,)."""
    rewards = np.where(seats == 0, first_rewards, -first_rewards)
    for env, info in enumerate(infos):
        if SEAT_REWARDS in info:
            rewards[env] = info[SEAT_REWARDS][seats[env]]
    return rewards


def seat_final_info(info: dict[str, Any], seat: int, first_reward: float) -> dict[str, Any]:
    """A game's final info from one seat's view. `first_reward` is the first seat's last reward."""
    own = {key: value for key, value in info.items() if key not in ("seats", "is_success")}
    own |= info["seats"][seat] if "seats" in info else {}
    for key in ("episode", TASK_EPISODE):  # a Monitor or a TaskScore below has summed the first seat's rewards
        if key in info and SEAT_RETURNS in info:
            own[key] = info[key] | {"r": info[SEAT_RETURNS][seat]}
        elif seat and key in info:
            own[key] = info[key] | {"r": -info[key]["r"]}
    if info.get("worker_restarted"):  # nobody has won
        return own
    first_outcome = info.get("outcome", 0 if info.get("TimeLimit.truncated") else info.get(TASK_REWARD, first_reward))
    outcome = int(np.sign(first_outcome)) * (-1 if seat else 1)
    if len(info.get("seats", ())) > 2:  # the first seat's outcome does not decide another's
        outcome = own["outcome"]
    results = {name: name == RESULTS[1 - outcome] for name in RESULTS} | {"seat": ("first", "second")[seat]}
    return {"is_success": outcome == 1} | own | {"outcome": outcome, "measures": own.get("measures", {}) | results}
