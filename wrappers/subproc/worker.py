"""What runs in a worker process: a VecEnv of its own, and the commands that it obeys."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import CloudpickleWrapper
from stable_baselines3.common.vec_env.util import dict_to_obs

from ..gym_vec_env import GymVecEnv
from .memory import Layout, forget, map_arrays

PR_SET_PDEATHSIG = 1


class _InPlaceVecEnv(GymVecEnv):
    """Hands out its buffer, which is the shared memory, where SB3's hands out a copy."""

    def _obs_from_buf(self) -> Any:
        return dict_to_obs(self.observation_space, self.buf_obs)


class _Host:
    """Each method is a command."""

    def __init__(self, env_fns: list[Any]) -> None:
        made = [make() for make in env_fns]
        is_batch = len(made) == 1 and isinstance(made[0], VecEnv)
        self.venv: Any = made[0] if is_batch else _InPlaceVecEnv([lambda env=env: env for env in made])  # type: ignore[misc]
        self.shared: dict[Any, np.ndarray] = {}

    def describe(self) -> tuple:
        return self.venv.num_envs, self.venv.observation_space, self.venv.action_space

    def attach(self, path: str, layout: Layout) -> None:
        self.shared = map_arrays(path, layout)
        forget(path)  # in case the parent is killed before it can
        if isinstance(self.venv, _InPlaceVecEnv):
            self.venv.buf_obs = self.shared  # type: ignore[assignment]

    def reset(self, seeds: list[int | None], options: list[dict]) -> list[dict]:
        self.venv._seeds, self.venv._options = seeds, options
        self._publish(self.venv.reset())
        return self.venv.reset_infos

    def step(self, actions: np.ndarray) -> tuple:
        observations, rewards, dones, infos = self.venv.step(actions)
        self._publish(observations)
        return rewards, dones, infos, self.venv.reset_infos

    def call(self, method: str, args: tuple, kwargs: dict) -> Any:
        return getattr(self.venv, method)(*args, **kwargs)

    def has_attr(self, name: str) -> bool:
        return self.venv.has_attr(name)

    def _publish(self, observations: Any) -> None:
        for key, rows in self.shared.items():
            written = observations if key is None else observations[key]
            if written is not rows:
                rows[:] = written


def serve(connection: Connection, env_fns: CloudpickleWrapper, started_by_main_thread: bool) -> None:
    # A terminal or a scheduler signals the whole group. The parent decides when to stop: it may want to save first.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # not SIG_IGN, which the simulator's own children would inherit
    _die_with_parent(started_by_main_thread)
    host = None
    try:
        while True:
            command, arguments = connection.recv()
            if command == "close":
                break
            try:
                host = host or _Host(env_fns.var)
                connection.send((True, getattr(host, command)(*arguments)))
            except Exception as error:
                connection.send((False, (type(error).__name__, str(error), traceback.format_exc())))
    except (EOFError, OSError):
        pass  # the parent is gone
    finally:
        if host is not None:
            host.venv.close()


def _die_with_parent(started_by_main_thread: bool) -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    # Only the kernel can end a worker that hangs in compiled code. It watches the starting thread, not its process.
    if sys.platform == "linux" and started_by_main_thread:
        with suppress(OSError, AttributeError):
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
