"""A game for two as a task for one: an opponent takes the other seat.

A game for two is a `gymnasium.Env` whose observations and actions have a first axis for its two seats, and whose
`seat_spaces` are the observation and action space of one. Its reward is the first seat's; the second gets the negative.
The last info may have "outcome", the first seat's 1, 0 or -1, and "seats", what to add to the info of each. With no
"outcome", the last reward's sign decides a game that has terminated, and one that was cut short is a draw.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from ..task_score import TASK_EPISODE, TASK_REWARD

# From the other seats' observations, and whether each is its episode's first, to their actions.
# In a game in turns it gets a third argument: in which environments it is to move. The flags are bool (n_envs,).
Opponent = Callable[..., np.ndarray]
RESULTS = ("win", "draw", "loss")  # by 1 - outcome


def is_for_two(venv: VecEnv) -> bool:
    """Also if it is played in turns."""
    return venv.has_attr("seat_spaces") or venv.has_attr("side_key")


class OpposedVecEnv(VecEnvWrapper):
    """The player has the first seat in an episode with an even seed, and changes seats after every episode.

    An episode's last info has the player's "outcome", and its "measures" gain "win", "draw", "loss" and "seat".
    """

    def __init__(self, venv: VecEnv, observation_space: Any, action_space: Any, opponent: Opponent | None) -> None:
        super().__init__(venv, observation_space, action_space)
        self.opponent = opponent
        self._seats = np.arange(self.num_envs) % 2
        self._are_new = np.ones(self.num_envs, bool)  # where the opponent has yet to act in this episode
        self._theirs: Any = None  # the opponent's observations; in a game in turns, those of whoever is to move
        self._has_masks = False  # known at the first reset

    @property
    def unwrapped(self) -> VecEnv:
        """To all that lies above, this is the environment: the spaces below are of no use to a policy."""
        return self

    def has_attr(self, attr_name: str) -> bool:
        return attr_name not in ("seat_spaces", "side_key") and self.venv.has_attr(attr_name)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        self._seats = (np.arange(self.num_envs) + (seed or 0)) % 2
        return self.venv.seed(seed)

    def opponent_masks(self) -> np.ndarray | None:
        """For the opponent to call when it is asked to act: (n_envs, flags), or None in a game with no masks."""
        return np.stack(self.venv.env_method("action_masks")) if self._has_masks else None

    def _reset_game(self) -> Any:
        self._are_new[:] = True
        observations, self.reset_infos = self.venv.reset(), self.venv.unwrapped.reset_infos
        self._has_masks = self.venv.has_attr("action_masks")
        return observations

    def _opponent(self) -> Opponent:
        if self.opponent is None:
            raise RuntimeError(
                f"The other seat is empty. Give {type(self).__name__} an opponent, or learn with a League."
            )
        return self.opponent

    def state_dict(self) -> dict[str, Any] | None:
        game = self.venv.state_dict() if hasattr(self.venv, "state_dict") else None
        mine = {"seats": self._seats.copy(), "are_new": self._are_new.copy(), "theirs": self._theirs}
        return None if game is None else mine | {"game": game}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.venv.load_state_dict(state["game"])  # type: ignore[attr-defined]
        self._seats, self._are_new, self._theirs = state["seats"].copy(), state["are_new"].copy(), state["theirs"]


class SeatedVecEnv(OpposedVecEnv):
    """Both seats act at every step."""

    def __init__(self, venv: VecEnv, opponent: Opponent | None = None) -> None:
        observation_space, action_space = seat_spaces = venv.get_attr("seat_spaces", [0])[0]
        if [batch_space(space, 2) for space in seat_spaces] != [venv.observation_space, venv.action_space]:
            raise ValueError(
                "The spaces of a game for two must be batch_space(space, 2) of its seat_spaces. "
                "Remove any wrapper that changes its observations or actions, or have it set seat_spaces too."
            )
        super().__init__(venv, observation_space, action_space, opponent)

    def reset(self) -> Any:
        return self._share_out(self._reset_game())

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        """`action_masks` gives those of the player's seat."""
        results = self.venv.env_method(method_name, *args, indices=indices, **kwargs)
        if method_name != "action_masks":
            return results
        return [masks[self._seats[env]] for env, masks in zip(self._get_indices(indices), results)]

    def opponent_masks(self) -> np.ndarray | None:
        masks = super().opponent_masks()
        return None if masks is None else masks[np.arange(self.num_envs), 1 - self._seats]

    def step_async(self, actions: np.ndarray) -> None:
        both = np.stack([actions, self._opponent()(self._theirs, self._are_new)], axis=1)
        both[self._seats == 1] = both[self._seats == 1, ::-1]
        self.venv.step_async(both)

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        observations, rewards, dones, infos = self.venv.step_wait()
        infos, self.reset_infos = list(infos), self.venv.unwrapped.reset_infos
        for env in np.flatnonzero(dones).tolist():
            seat, last = int(self._seats[env]), infos[env]["terminal_observation"]
            infos[env] = own_ending(infos[env], seat, rewards[env]) | {"terminal_observation": take(last, seat)}
        rewards = np.where(self._seats == 0, rewards, -rewards)
        self._seats, self._are_new = self._seats ^ dones, dones.copy()
        return self._share_out(observations), rewards, dones, infos

    def _share_out(self, observations: Any) -> Any:
        envs = np.arange(self.num_envs)
        self._theirs = take(observations, (envs, 1 - self._seats))
        return take(observations, (envs, self._seats))


def take(observations: Any, index: Any) -> Any:
    if isinstance(observations, dict):
        return {key: part[index] for key, part in observations.items()}
    return observations[index]


def own_ending(info: dict[str, Any], seat: int, first_reward: float) -> dict[str, Any]:
    own = {key: value for key, value in info.items() if key not in ("seats", "is_success")}
    own |= info["seats"][seat] if "seats" in info else {}
    for key in ("episode", TASK_EPISODE):  # a Monitor or a TaskScore below has summed the first seat's rewards
        if seat and key in info:
            own[key] = info[key] | {"r": -info[key]["r"]}
    if info.get("worker_restarted"):  # nobody has won
        return own
    first_outcome = info.get("outcome", 0 if info.get("TimeLimit.truncated") else info.get(TASK_REWARD, first_reward))
    outcome = int(np.sign(first_outcome)) * (-1 if seat else 1)
    results = {name: name == RESULTS[1 - outcome] for name in RESULTS} | {"seat": ("first", "second")[seat]}
    return {"is_success": outcome == 1} | own | {"outcome": outcome, "measures": own.get("measures", {}) | results}
