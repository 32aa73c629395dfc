"""A class's keywords belong to that class: a layer of settings that names another one does not inherit them."""

from collections.abc import Iterator
from typing import Any

from ..registry import CLASS_KEYWORDS, PACKAGE

Path = tuple[str, ...]  # of nested keys below `algo`

# A class of these packages may also be named alone, as in ReLU for torch.nn.ReLU.
_KNOWN_PACKAGES = (PACKAGE, "stable_baselines3", "torch", "th", "optim")
_ABSENT: Any = object()


def drop_replaced_keywords(merged: dict[str, Any], users: dict[str, Any], layer: dict[str, Any]) -> list[str]:
    """Before `layer` is merged, take out of `merged` the keywords of each class that the layer replaces.

    All three hold `algo.*` keys. `users` is the part of `merged` that the user gave. Keywords there stay if the user
    gave no class with them: a file may hold the keywords of a class that the command names.
    Returns a sentence for each class that lost any.
    """
    notes = []
    for class_path, keywords_path in _class_places():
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


def _class_places() -> Iterator[tuple[Path, Path]]:
    """Where a class may be named, and where its keywords then are: `x_class` has its own in `x_kwargs`."""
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
    """The same for every spelling of one class, and None for the default class. Nothing is imported to find out."""
    if not isinstance(name, str):
        return None
    module, _, attribute = name.replace(":", ".").rpartition(".")
    if class_path == ("policy",) and not module:  # auto, and SB3's names, which all take the same keywords
        return None
    return attribute if not module or module.partition(".")[0] in _KNOWN_PACKAGES else f"{module}.{attribute}"
