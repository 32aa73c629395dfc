"""Reading settings as people type them. A value that is no text passes unchanged, for its field to refuse."""

import difflib
from collections.abc import Mapping
from typing import Any


def word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def snake_word(value: Any) -> Any:
    """Set-Pieces is set_pieces."""
    return word(value).replace("-", "_") if isinstance(value, str) else value


def as_list(value: Any) -> list[Any]:
    """One value stands for a list of one."""
    return list(value) if isinstance(value, list | tuple) else [value]


def look_up(key: str, typed: str, names: Mapping[str, str]) -> str:
    """The name that the setting `key` means. `names` leads from what may be typed to the names that a refusal lists."""
    if typed not in names:
        guess = "".join(f"Did you mean {names[near]}? " for near in difflib.get_close_matches(typed, names, 1))
        raise ValueError(f"There is no {key} {typed!r}. {guess}Choose from {', '.join(names.values())}.")
    return names[typed]
