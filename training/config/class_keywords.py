"""When a layer of settings replaces a class, drop the keywords that lower layers set for the old class."""

from collections.abc import Iterator
from typing import Any

from ..registry import CLASS_KEYWORDS, PACKAGE

Path = tuple[str, ...]  # of nested keys below `algo`

# A class of these packages may also be named alone, as in ReLU for torch.nn.ReLU.
_KNOWN_PACKAGES = (PACKAGE, "stable_baselines3", "torch", "th", "optim")
_ABSENT: Any = object()


def drop_replaced_keywords(merged: dict[str, Any], users: dict[str, Any], layer: dict[str, Any]) -> list[str]:
    """Remove from `merged` the keywords of each class that `layer` replaces. Return a note for each such removal.

    Call it before merging `layer`. All three arguments hold `algo.*` keys, and `users` is the user's part of `merged`.
    The user's keywords stay if they came without a class, since a file may hold those of a class that a flag names.
    """
    notes = []
    for class_path, keywords_path in _class_and_keyword_paths():
        name, keywords = _at(layer, class_path), _at(merged, keywords_path)
        if name is _ABSENT or not isinstance(keywords, dict):
            continue
        if _identity(name, class_path) == _identity(_at(merged, class_path), class_path):
            continue
        if _at(users, class_path) is not _ABSENT and _at(users, keywords_path) is not _ABSENT:
            del _at(users, keywords_path[:-1])[keywords_path[-1]]
        kept, holder = _at(users, keywords_path), _at(merged, keywords_path[:-1])
        if isinstance(kept, dict):
            holder[keywords_path[-1]] = kept
        else:
            del holder[keywords_path[-1]]
        if lost := [key for key in keywords if key not in holder.get(keywords_path[-1], {})]:
            notes.append(
                f"algo.{'.'.join(class_path)} is {name}, so these {keywords_path[-1]}, which were set for "
                f"another class, are left out: {', '.join(lost)}."
            )
    return notes


def _class_and_keyword_paths() -> Iterator[tuple[Path, Path]]:
    """Yield each path at which a class may be named, with the path of its keywords: `x_kwargs` for `x_class`."""
    yield ("policy",), ("policy_kwargs",)  # first, since these keywords hold other classes
    for key in CLASS_KEYWORDS:
        keywords = f"{key.removesuffix('_class')}_kwargs"
        yield (key,), (keywords,)
        yield (key,), ("policy_kwargs", keywords)
        yield ("policy_kwargs", key), ("policy_kwargs", keywords)


def _at(values: Any, path: Path) -> Any:
    for key in path:
        values = values.get(key, _ABSENT) if isinstance(values, dict) else _ABSENT
    return values


def _identity(name: Any, class_path: Path) -> str | None:
    """Return one name for all spellings of a class, or None for the default class. Nothing is imported."""
    if not isinstance(name, str):
        return None
    module, _, attribute = name.replace(":", ".").rpartition(".")
    if class_path == ("policy",) and not module:  # auto, and SB3's names, which all take the same keywords
        return None
    return attribute if not module or module.partition(".")[0] in _KNOWN_PACKAGES else f"{module}.{attribute}"
