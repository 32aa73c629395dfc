"""The parent's connection to one worker process. Every call has a timeout."""

import math
import os
import signal
import socket
import struct
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

from stable_baselines3.common.vec_env.base_vec_env import CloudpickleWrapper

from ....envs.common.batch import SimulatorLost
from .worker import safe_path, serve


class WorkerError(RuntimeError):
    """An environment raised an error, whose traceback is in the message, or a worker could not be kept alive."""

    def __init__(self, message: str, kind: str = "", summary: str = "") -> None:
        super().__init__(message)
        self.kind, self.summary = kind, summary  # the class name and the message of the environment's error


class WorkerLost(WorkerError):
    """The worker process or its simulator died or hung."""


class WorkerHandle:
    def __init__(self, context: Any, env_fns: list[Any], timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self.connection, child_end = context.Pipe()
        self.process = context.Process(target=serve, args=(child_end, CloudpickleWrapper(env_fns)), daemon=True)
        with safe_path():
            self.process.start()
        child_end.close()
        if os.name == "posix":  # time out a message that stalls halfway, in either direction
            with socket.socket(fileno=os.dup(self.connection.fileno())) as link:
                link.setblocking(True)
                for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                    link.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", math.ceil(timeout_s), 0))

    def send(self, command: str, *arguments: Any) -> None:
        try:
            self.connection.send((command, arguments))
        except OSError:
            self.process.kill()  # `receive` reports it

    def receive(self, timeout_s: float | None = None) -> Any:
        timeout_s = timeout_s or self.timeout_s
        ready = wait([self.connection, self.process.sentinel], timeout_s)
        if not ready:
            raise WorkerLost(f"gave no answer for {timeout_s:g} s")
        try:
            if self.connection not in ready and not self.connection.poll():
                raise EOFError
            succeeded, reply = self.connection.recv()
        except (EOFError, OSError):
            self.process.join(1)
            raise WorkerLost(f"died with exit code {self.process.exitcode}") from None
        if not succeeded:
            kind, summary, trace = reply
            if kind == SimulatorLost.__name__:
                raise WorkerLost(f"lost its simulator ({summary.rstrip('.')})")
            raise WorkerError(f"An environment failed in its worker process:\n{trace.rstrip()}", kind, summary)
        return reply

    def ask(self, command: str, *arguments: Any) -> Any:
        self.send(command, *arguments)
        return self.receive()

    def stop(self, grace_s: float) -> None:
        """Wait up to `grace_s` for the process to exit, and then kill it."""
        if self.connection.closed:
            return
        self.process.join(grace_s)
        if os.name == "posix":  # the worker leads a process group, which includes its simulator's children
            with suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.join(5)
        with suppress(OSError):
            self.connection.close()
