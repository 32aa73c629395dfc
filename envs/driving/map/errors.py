"""The error for a town or route file that cannot be used."""

from collections.abc import Iterator
from contextlib import contextmanager


class TownError(ValueError):
    """A town or a route cannot be read or driven. The message gives the cause and the cure."""


@contextmanager
def error_prefix(prefix: str) -> Iterator[None]:
    """Put `prefix`, which names the town, file or element at fault, before the message of any `TownError`."""
    try:
        yield
    except TownError as error:
        raise TownError(f"{prefix} {error}") from None
