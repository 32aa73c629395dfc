"""Normalising settings as users type them. Non-strings pass through unchanged, for pydantic to refuse."""

import difflib
from collections.abc import Mapping
from typing import Any


def word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def snake_word(value: Any) -> Any:
    """Turn "Set-Pieces" into "set_pieces"."""
    return word(value).replace("-", "_") if isinstance(value, str) else value


def as_list(value: Any) -> list[Any]:
    """Wrap a single value in a list."""
    return list(value) if isinstance(value, list | tuple) else [value]


def look_up(key: str, typed: str, names: Mapping[str, str]) -> str:
    """Return `names[typed]`, or raise a ValueError that lists the choices for the setting `key`."""
    if typed not in names:
        guess = "".join(f"Did you mean {names[near]}? " for near in difflib.get_close_matches(typed, names, 1))
        raise ValueError(f"There is no {key} {typed!r}. {guess}Choose from {', '.join(names.values())}.")
    return names[typed]
