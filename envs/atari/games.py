"""Atari games through ale-py's vector environment, reporting the score of each whole game."""

import time
from typing import Any

import gymnasium as gym
import numpy as np
from ale_py import roms
from ale_py.vector_env import AtariVectorEnv
from gymnasium import spaces

from ..common.words import look_up
from .settings import AtariSettings

FRAMES, SIZE, ZOOM = 4, 84, 4
METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 15}
TWO_PLAYER_GAMES = ("combat", "joust", "maze_craze", "warlords")  # loading one of these would exit the process


def rom_name(game: str) -> str:
    known = {name.replace("_", ""): name for name in roms.get_all_rom_ids() if name not in TWO_PLAYER_GAMES}
    return look_up("env.game", game, known)


class AtariGames:
    """A vector environment in Gymnasium's SameStep autoreset mode, stepped in C++ threads. A step is four frames.

    Observation: uint8 (4, 84, 84), the frames of the last four steps; (12, 84, 84) with `colour`.
    A game starts with up to 30 no-op frames and FIRE. Its final info has "episode", with the unclipped score.
    """

    metadata = METADATA
    reports_episodes = True

    def __init__(self, settings: AtariSettings, n_envs: int) -> None:
        self.settings, self.num_envs = settings, n_envs
        self.ale = AtariVectorEnv(
            rom_name(settings.game),
            n_envs,
            num_threads=min(settings.threads, n_envs),
            max_num_frames_per_episode=settings.max_frames,
            repeat_action_probability=settings.sticky_actions,
            autoreset_mode="SameStep",
            grayscale=not settings.colour,
            life_loss_info=settings.lives_end_episodes,  # `episodic_life` would restart the game
            reward_clipping=False,
        )
        channels = 3 * FRAMES if settings.colour else FRAMES
        self.single_observation_space = spaces.Box(0, 255, (channels, SIZE, SIZE), np.uint8)
        self.single_action_space: Any = self.ale.single_action_space
        self._rngs = [np.random.default_rng() for _ in range(n_envs)]
        self._scores, self._lengths, self._frames = np.zeros((3, n_envs), np.int64)
        self._start_time = time.time()

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        """Environment i is seeded with `seed + i`. `options` is ignored."""
        seeds = None if seed is None else (seed + np.arange(self.num_envs)) % (2**31 - 1)  # ALE's seeds are int32
        if seeds is not None:
            self._rngs = [np.random.default_rng(own) for own in seeds]
        frames, info = self.ale.reset(seed=seeds)
        self._scores[:], self._lengths[:], self._frames[:] = 0, 0, info["episode_frame_number"]
        self._observations = self._channels_first(frames)
        return self._observations, {}

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        frames, points, terminated, truncated, ale_info = self.ale.step(self._with_random_actions(actions))
        self._observations = self._channels_first(frames)
        self._scores += points
        self._lengths += 1
        # After a game over, ALE's info describes the next game, so its frame number has gone down.
        are_over = truncated | (terminated & (ale_info["episode_frame_number"] <= self._frames))
        self._frames[:] = ale_info["episode_frame_number"]
        info: dict[str, Any] = {}
        if (terminated | truncated).any():
            info["final_obs"] = self._channels_first(ale_info["final_obs"])
            info["final_info"] = [self._episode_info(env) if over else {} for env, over in enumerate(are_over)]
            self._scores[are_over] = self._lengths[are_over] = 0
        rewards = points.clip(-1, 1) if self.settings.clip_rewards else points
        return self._observations, rewards, terminated, truncated, info

    def _with_random_actions(self, actions: np.ndarray) -> np.ndarray:
        n_actions = self.single_action_space.n
        if actions.dtype.kind not in "iu" or actions.min() < 0 or actions.max() >= n_actions:
            raise ValueError(f"{self.settings.game} takes whole numbers from 0 to {n_actions - 1} as actions.")
        actions = actions.astype(np.int64).reshape(self.num_envs)
        for env, generator in enumerate(self._rngs if self.settings.random_actions else ()):
            if generator.random() < self.settings.random_actions:
                actions[env] = generator.integers(n_actions)
        return actions

    def _episode_info(self, env: int) -> dict[str, Any]:
        """The "episode" entry, as SB3's Monitor writes it."""
        elapsed_s = time.time() - self._start_time
        return {"episode": {"r": float(self._scores[env]), "l": int(self._lengths[env]), "t": elapsed_s}}

    def _channels_first(self, frames: np.ndarray) -> np.ndarray:
        return np.moveaxis(frames, -1, 2).reshape(self.num_envs, -1, SIZE, SIZE) if self.settings.colour else frames

    def render(self, index: int) -> np.ndarray:
        return self.draw(self._observations[index])

    def draw(self, observation: np.ndarray) -> np.ndarray:
        """An RGB image of the newest frame of one observation."""
        channels = observation[-3:] if self.settings.colour else observation[-1:].repeat(3, axis=0)
        return np.moveaxis(channels, 0, -1).repeat(ZOOM, axis=0).repeat(ZOOM, axis=1)

    def close(self) -> None:
        self.ale.close()


class AtariGame(gym.Env):
    """`AtariGames` with one game. When an episode has ended, an unseeded reset returns ALE's autoreset observation."""

    metadata = METADATA
    reports_episodes = True

    def __init__(self, settings: AtariSettings, render_mode: str | None = None) -> None:
        self.games, self.render_mode = AtariGames(settings, 1), render_mode
        self.observation_space, self.action_space = self.games.single_observation_space, self.games.single_action_space
        self._next_observation: np.ndarray | None = None
        self._has_started = False

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        pending, self._next_observation, self._has_started = self._next_observation, None, True
        self._observation = self.games.reset(seed=seed)[0][0] if pending is None or seed is not None else pending
        return self._observation, {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        if not self._has_started:
            raise gym.error.ResetNeeded("No episode has started. Call reset() before step().")
        (frames,), (reward,), (terminated,), (truncated,), info = self.games.step(np.asarray(action)[None])
        self._next_observation = frames if info else None
        self._observation, final_info = (info["final_obs"][0], info["final_info"][0]) if info else (frames, {})
        return self._observation, float(reward), bool(terminated), bool(truncated), final_info

    def render(self) -> Any:
        return self.games.draw(self._observation)  # after a game's end, `games` already shows the next one

    def close(self) -> None:
        self.games.close()
