"""What a person at the terminal sees: messages, and a progress bar."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
log = logging.getLogger(__name__)

PLAIN_LINE_S = 15.0  # between lines of progress, where the output is a file


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True).print(
                f"warning: {record.getMessage()}", style="yellow"
            )
        else:
            console.print(record.getMessage())


@contextmanager
def showing_messages(always: bool = False) -> Iterator[None]:
    """Print the package's log; unless `always`, only if the program has set up no logging of its own."""
    logger, handler = logging.getLogger(__name__.partition(".")[0]), _Handler()
    if logger.handlers or (logging.getLogger().handlers and not always):
        yield
        return
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(level or logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def silence_news() -> None:
    """Within `showing_messages`, for a process whose news another one tells. Its warnings still show."""
    logging.getLogger(__name__.partition(".")[0]).setLevel(logging.WARNING)


@contextmanager
def progress_bar(first_step: int, total: int, unit: str = "steps") -> Iterator[Callable[[int, bool], None]]:
    """A function to call with the current step and whether it is the last, as often as one likes."""
    bar = Progress(
        BarColumn(), TaskProgressColumn(), TextColumn("{task.description}"), console=console, auto_refresh=False
    )
    task = bar.add_task("", total=total, completed=first_step)
    started = shown = time.monotonic()

    def show(step: int, last: bool) -> None:
        nonlocal started, shown
        now = time.monotonic()
        if step <= first_step:  # what came before the first step says nothing of the speed
            started = shown = now
        elif last or now - shown > (0.25 if console.is_terminal else PLAIN_LINE_S):
            shown, speed = now, (step - first_step) / (now - started + 1e-9)
            left = timedelta(seconds=round(max(total - step, 0) / speed))
            pace = f"{speed:,.0f} {unit}/s" if speed >= 1 else f"{1 / speed:,.0f} s each"
            text = f"{step:,}/{total:,} {unit}, {pace}, {left} left"
            if console.is_terminal:
                bar.update(task, completed=step, description=text, refresh=True)
            else:
                log.info(text)

    with bar if console.is_terminal else nullcontext():
        yield show
