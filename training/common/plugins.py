"""Import optional packages and the user's own code by name. A name is only ever imported, never evaluated."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import TypeGuard

from .errors import InputError, did_you_mean


def require_extra(module: str, extra: str, feature: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise InputError(
            f'{feature} needs {module}, from the {extra} extra. In the checkout, run: pip install ".[{extra}]"'
        )


def import_module(name: str) -> ModuleType:
    if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        raise InputError(
            f"{name!r} is not the name of a module. For the file my_tasks/maze.py, write my_tasks.maze, "
            "and work in the folder above it or put that on PYTHONPATH."
        )
    # The working folder joins sys.path only when it is needed. It may be someone else's run, whose files could
    # otherwise be imported by a library that looks for an optional package.
    package = name.partition(".")[0]
    if package not in sys.modules and importlib.util.find_spec(package) is None and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"The module {name} cannot be imported ({error}). Install what is missing, or put its folder on PYTHONPATH."
        ) from error


def import_class(name: str, base: type, homes: Sequence[str] = ()) -> type:
    """Import a subclass of `base`, named `module:Class` or `module.Class`. A bare name is looked up in `homes`."""
    module, _, attribute = name.replace(":", ".").rpartition(".")
    modules = [import_module(home) for home in ([module] if module else homes)]

    def fits(value: object) -> TypeGuard[type]:
        return isinstance(value, type) and issubclass(value, base)

    for home in reversed(modules):
        if fits(found := getattr(home, attribute, None)):  # `vars` would miss a lazily imported class
            return found
    known = [key for home in modules for key, value in vars(home).items() if fits(value)]
    where = f"The module {module} has" if module else "There is"
    raise InputError(
        f"{where} no subclass of {base.__name__} called {attribute!r}. {did_you_mean(attribute, known)}"
        "Name a class of your own as module:Class."
    )
