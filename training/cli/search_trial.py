"""A trial's process: `train.py`, which saves a checkpoint and ends as soon as its search has gone."""

import os
import signal
import threading

from . import train


def main() -> int:
    # The search holds the other end of stdin, and the system closes that however the search ends.
    pipe, null = os.dup(0), os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)  # so that the task's code, if it reads stdin, does not wait for ever
    os.close(null)
    threading.Thread(target=_stop_when_closed, args=(pipe,), daemon=True).start()
    return train.main()


def _stop_when_closed(pipe: int) -> None:
    os.read(pipe, 1)
    signal.raise_signal(signal.SIGTERM)
