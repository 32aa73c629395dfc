"""The one loop that plays episodes: for validation, evaluation, videos and recording."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from ...agents.common import ranks
from ...wrappers.masks import choice_counts, current_masks, has_action_masks
from ...wrappers.task_score import TASK_CONTINUES, TASK_EPISODE, success_of
from ..common.process_group import gather
from ..common.seeds import preserved_rng_state
from .players import Predictor

log = logging.getLogger(__name__)

PROGRESS_S = 30.0
MAX_STEPS = 108_000  # where an environment with no time limit is cut off

Episode = dict[str, Any]  # "return", "length", and the task's own measures


class Step(NamedTuple):
    """One step of every environment. Only those in `playing` are still in the episode that counts."""

    playing: np.ndarray
    observations: Any  # before the step
    actions: np.ndarray
    rewards: np.ndarray
    final_observations: dict[int, Any]  # by environment, for the episodes that this step ended
    next_observations: Any  # the observations after it
    terminated: np.ndarray  # bool: the task ended the episode, and no time limit did
    infos: list[dict[str, Any]]


def play_episodes(
    player: Predictor,
    venv: VecEnv,
    n_episodes: int,
    first_seed: int,
    *,
    deterministic: bool = True,
    callbacks: Sequence[Callable[[Step], None]] = (),
    max_steps: int = MAX_STEPS,
    is_slow: bool = False,
    replay_crashed: bool = True,
) -> list[Episode]:
    """Episode k has the seed `first_seed + k`, however many environments there are. So players can be compared.

    An episode's return and length are the task's own, whatever the player's wrappers make of them.

    :param replay_crashed: play a batch again if a simulator crashed in it, since that says nothing of the player.
        Turn it off for callbacks that cannot take back what they have seen.
    """
    episodes: list[Episode] = []
    last_word = time.monotonic()
    with preserved_rng_state(first_seed):
        while len(episodes) < n_episodes:
            venv.seed(first_seed + len(episodes))
            count = min(venv.num_envs, n_episodes - len(episodes))
            played = _play_batch(player, venv, count, deterministic, callbacks, max_steps)
            if not (replay_crashed and any(episode.get("worker_restarted") for episode in played)):
                episodes += played
            if is_slow and time.monotonic() - last_word > PROGRESS_S:
                log.info(f"Played {len(episodes)} of {n_episodes} episodes.")
                last_word = time.monotonic()
    return episodes


def play_across_ranks(
    player: Predictor,
    venv: VecEnv,
    n_episodes: int,
    first_seed: int,
    callbacks: Sequence[Callable[[Step], None]] = (),
    max_steps: int = MAX_STEPS,
) -> list[Episode]:
    """Each rank plays its part of the episodes, and gets them all."""
    first, end = (n_episodes * (ranks.rank() + offset) // ranks.n_ranks() for offset in (0, 1))
    own = play_episodes(player, venv, end - first, first_seed + first, callbacks=callbacks, max_steps=max_steps)
    return [episode for part in gather(own) for episode in part]


def _play_batch(
    player: Predictor,
    venv: VecEnv,
    count: int,
    deterministic: bool,
    callbacks: Sequence[Callable[[Step], None]],
    max_steps: int,
) -> list[Episode]:
    observations, state = venv.reset(), None
    dones, playing = np.ones(venv.num_envs, bool), np.arange(venv.num_envs) < count
    returns, length = np.zeros(venv.num_envs), 0
    episodes: dict[int, Episode] = {}
    ratios: defaultdict[str, np.ndarray] = defaultdict(lambda: np.zeros((venv.num_envs, 2)))
    may_be_masked, is_masked = bool(choice_counts(venv.action_space)), False
    while playing.any():
        is_masked = is_masked or (may_be_masked and has_action_masks(venv))  # a task's first infos may have none
        masks: dict[str, Any] = {}
        if getattr(player, "uses_masks", False):
            masks["action_masks"] = current_masks(venv) if is_masked else True
        actions, state = player.predict(observations, state, dones, deterministic, **masks)
        for name, terms in (player.ratios(observations) if hasattr(player, "ratios") else {}).items():
            ratios[name] += terms
        following, rewards, dones, infos = venv.step(actions)
        returns, length = returns + rewards, length + 1
        are_over = np.array([done and TASK_CONTINUES not in info for done, info in zip(dones.tolist(), infos)])
        ended = np.flatnonzero(playing & (are_over | (length >= max_steps))).tolist()
        finals = {
            env: infos[env]["terminal_observation"] if dones[env] else observation_at(following, env) for env in ended
        }
        terminated = are_over & ~np.array([info.get("TimeLimit.truncated", False) for info in infos])
        for watcher in callbacks:
            watcher(Step(np.flatnonzero(playing), observations, actions, rewards, finals, following, terminated, infos))
        for env in ended:
            own_ratios = {name: float(sums[env, 0] / sums[env, 1]) for name, sums in ratios.items() if sums[env, 1]}
            episodes[env] = _episode(infos[env], float(returns[env]), length) | own_ratios
        playing[ended], observations = False, following
    return [episodes[env] for env in range(count)]


def _episode(last_info: dict[str, Any], paid: float, n_steps: int) -> Episode:
    """`paid` and `n_steps` are what the player got and took. With no wrappers, they are the task's too."""
    totals = {"r": paid, "l": n_steps} | last_info.get(TASK_EPISODE, {})
    episode: Episode = {"return": totals["r"], "length": totals["l"]}
    if (success := success_of(last_info)) is not None:
        episode["success"] = success
    if last_info.get("worker_restarted"):
        episode["worker_restarted"] = True
    return episode | {key: value for key, value in last_info.get("measures", {}).items() if key != "success"}


def observation_at(observations: Any, env: int) -> Any:
    if isinstance(observations, dict):
        return {key: values[env] for key, values in observations.items()}
    return observations[env]
