"""What the logging callback does between updates leaves nothing behind."""

import gc
import weakref

from commands import CUE, train

from manege.training.loop import trainer
from manege.training.loop.callbacks import logs


class Picture:
    """Like a matplotlib figure, it is part of a reference cycle."""

    def __init__(self):
        self.figure = self


def test_the_figures_of_the_curves_do_not_pile_up(monkeypatch):
    pictures, alive = weakref.WeakSet(), []

    def draw(*_):
        alive.append(len(pictures))
        pictures.add(picture := Picture())
        picture.artists = [
            [] for _ in range(2 * gc.get_threshold()[0])
        ]  # enough to start a collection, which it survives

    monkeypatch.setattr(logs, "CURVES_S", 0)
    monkeypatch.setattr(trainer, "draw_curves", draw)
    assert train(f"{CUE} run.eval_every=0 run.checkpoint_every=32 -n 96") == 0
    assert len(alive) > 2 and not any(alive)
