"""What both commands share: flags that stand for keys, and exit statuses."""

import argparse
import gc
import math
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from ..common.errors import DISK_FULL, InputError, RunError, nearest, write_failure
from ..common.signals import immediate_signals, outliving_the_terminal

# Between two collections of garbage. At Python's 700, torch's objects are walked again and again while they load.
YOUNG_OBJECTS = 50_000


class Parser(argparse.ArgumentParser):
    def __init__(self, description: str, epilog: str) -> None:
        super().__init__(
            description=description,
            epilog=epilog,
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    def error(self, message: str) -> NoReturn:
        if message.endswith("required: POLICY"):
            message += ". Put it first: --set and --server take every word after them"
        if message.startswith("argument --play"):
            message += ". Put the policy before --play"
        unknown = message.removeprefix("unrecognized arguments: ")
        hint = nearest(unknown.split()[0].partition("=")[0], self._option_string_actions) if unknown != message else ""
        raise InputError(f"{message}. {hint}See --help.")

    def add_servers(self, flag: str, purpose: str) -> None:
        self.add_argument(flag, nargs="+", action="extend", metavar="HOST:PORT", help=purpose)

    def add_set(self, example: str) -> None:
        self.add_argument(
            "--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help=f"such as {example}"
        )


def count(text: str) -> int:
    """A whole number, which may be written 1e6 or 1_000_000."""
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not number.is_integer():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number; write one such as 500000, 5e5 or 500_000")
    return int(number)


def changes_from(arguments: argparse.Namespace, keys: Mapping[str, str]) -> dict[str, Any]:
    """The `--set` assignments, and after them the flags that are short for `keys`."""
    from ..config.text import parse_assignment

    flags = {key: getattr(arguments, flag) for flag, key in keys.items()}
    return dict(map(parse_assignment, arguments.set)) | {
        key: value for key, value in flags.items() if value is not None
    }


def run_command(command: Callable[[Sequence[str] | None], None], argv: Sequence[str] | None) -> int:
    """0 done; 2 bad input; 1 failed; 128 + N stopped by signal N. An unforeseen error keeps its traceback."""
    gc.set_threshold(YOUNG_OBJECTS)
    with outliving_the_terminal():
        try:
            with immediate_signals("Interrupted."):
                command(argv)
        except (InputError, RunError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 2 if isinstance(error, InputError) else 1
        except OSError as error:
            # tempfile hides the cause when every folder that it tries is full.
            if error.errno not in DISK_FULL and "No usable temporary directory" not in str(error):
                raise
            print(f"error: {write_failure(error)}", file=sys.stderr)
            return 1
        except KeyboardInterrupt as interruption:
            print(str(interruption) or "Interrupted.", file=sys.stderr)
            return getattr(interruption, "exit_status", 128 + signal.SIGINT)
    return 0
