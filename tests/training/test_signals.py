"""A terminal that closes, and signals that the launcher has set to be ignored."""

import os
import pty
import signal
import sys
from pathlib import Path

import pytest
from commands import CUE, evaluate, forked, read_json, train
from toys import Cue

from manege.training.runs.checkpoint import Checkpoint


def _train_in_a_terminal_that_closes(disposition):
    signal.signal(signal.SIGHUP, disposition)
    window, terminal = pty.openpty()
    for descriptor in (1, 2):
        os.dup2(terminal, descriptor)
    step, steps = Cue.step, iter(range(10**6))

    def step_and_hang_up(self, action):
        if next(steps) == 10:
            os.close(window)  # from here on, printing fails
            signal.raise_signal(signal.SIGHUP)
        return step(self, action)

    Cue.step = step_and_hang_up
    sys.exit(train(f"{CUE} run.eval_every=32 -n 128 --run-dir run"))


@pytest.mark.parametrize(
    ("disposition", "exit_status", "status", "step"),
    [(signal.SIG_DFL, 129, "interrupted", 32), (signal.SIG_IGN, 0, "finished", 128)],
    ids=["plain", "nohup"],
)
def test_a_closed_terminal_stops_a_run_with_a_checkpoint_unless_under_nohup(disposition, exit_status, status, step):
    assert forked(_train_in_a_terminal_that_closes, disposition) == exit_status
    assert read_json("run/status.json")["status"] == status
    assert Checkpoint(Path("run/checkpoints/latest").resolve()).step == step


@pytest.mark.parametrize(("number", "disposition"), [(signal.SIGHUP, lambda *_: None), (signal.SIGINT, signal.SIG_IGN)])
def test_an_evaluation_ends_cleanly_and_puts_the_earlier_handler_back(number, disposition, monkeypatch):
    step = Cue.step
    monkeypatch.setattr(Cue, "step", lambda self, action: signal.raise_signal(number) or step(self, action))
    before = signal.signal(number, disposition)
    try:
        assert evaluate("random --env toys:Cue-v0 --episodes 1 --json a.json") == 128 + number
    finally:
        assert signal.signal(number, before) == disposition
    assert not Path("a.json").exists()
