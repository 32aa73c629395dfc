"""Importing a user's module by name. A name is only ever imported, never evaluated."""

import importlib
import importlib.util
import os
import sys
from types import ModuleType


class ModuleError(ValueError):
    """A module cannot be imported. The message names the cause and the cure."""


def import_named_module(name: str) -> ModuleType:
    """Import a module that is installed, on PYTHONPATH or in the working folder."""
    if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
        raise ModuleError(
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
        raise ModuleError(
            f"The module {name} cannot be imported ({error}). Install what is missing, or put its folder on PYTHONPATH."
        ) from error
