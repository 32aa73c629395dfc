"""Migrating the class paths that release 0.1 stored, in a run's settings or in an SB3 `.zip`."""

import importlib
import sys
from typing import Any, Self

_AGENTS = __name__.rsplit(".", 2)[0]
# The modules with a class that a setting may name, or that `model.save` pickles.
_MOVED = {
    f"{_AGENTS}.{old}": f"{_AGENTS}.{new}"
    for old, new in {
        **{name: f"common.{name}" for name in ("beta", "packing")},
        **{name: f"algorithms.{name}.algorithm" for name in ("ars", "bc", "ddpg")},
        **{
            name: f"algorithms.{name}"
            for name in (
                *("ppo.algorithm", "ba3c.algorithm", "ba3c.networks", "dmc.algorithm", "dmc.buffer", "dmc.policy"),
                *("mpc.algorithm", "mpc.motion", "mpc.policy", "mpc.problem"),
                *("recurrent.algorithm", "recurrent.buffers", "recurrent.policy"),
            )
        },
    }.items()
}


def current_path(name: str) -> str:
    """Return today's spelling of `module:Class` or `module.Class`. Any other text is returned as it is."""
    module = name.replace(":", ".").rpartition(".")[0]
    return _MOVED.get(module, module) + name[len(module) :]


class MigratesOnLoad:
    """A base of an algorithm, whose `load` then reads a `.zip` that names classes by their paths in release 0.1."""

    @classmethod
    def load(cls, *args: Any, **kwargs: Any) -> Self:
        sys.modules.update({old: importlib.import_module(new) for old, new in _MOVED.items()})
        try:
            return super().load(*args, **kwargs)  # type: ignore[misc]
        finally:
            for old in _MOVED:
                sys.modules.pop(old, None)
