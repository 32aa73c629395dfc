"""Keeping on disk the tables that are derived from generated towns, so that a run need not parse the towns at all."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import Any, TypeVar, cast, get_type_hints

import numpy as np

from ...common.cache import Arrays
from .towns import CACHE, Town, is_generated

Builder = TypeVar("Builder", bound=Callable)


def cached_for_towns(build: Builder) -> Builder:
    """Cache a function of a list of towns, if they are all generated.

    Its other arguments and its annotated result must be arrays, numbers, or named tuples of these.
    """

    @wraps(build)
    def cached(towns: Sequence[Town], *others: Any) -> Any:
        if not towns or not all(map(is_generated, towns)):
            return build(towns, *others)
        digest = hashlib.sha256()
        for name, array in _flatten("", others):
            digest.update(f"{name}{array.shape}".encode() + array.tobytes())
        key = [build.__module__, build.__name__, [town.name for town in towns], digest.hexdigest()]
        if arrays := CACHE.load(key):
            return _restore("result", get_type_hints(build)["return"], arrays)
        result = build(towns, *others)
        CACHE.save(key, dict(_flatten("result", result)))
        return result

    return cast(Builder, cached)


def _flatten(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from _flatten(f"{name}.{index}", item)
    else:
        yield name, np.asarray(value)


def _restore(name: str, kind: Any, arrays: Arrays) -> Any:
    if name in arrays:
        return arrays[name] if arrays[name].ndim else arrays[name].item()
    fields = enumerate(get_type_hints(kind).values())
    return kind(*(_restore(f"{name}.{index}", field, arrays) for index, field in fields))
