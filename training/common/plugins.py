"""Import optional packages and the user's own code by name. A name is only ever imported, never evaluated."""

import importlib.util
from collections.abc import Sequence
from types import ModuleType
from typing import TypeGuard

from ...envs.common.importing import ModuleError, import_named_module
from .errors import InputError, as_input_error, did_you_mean


def require_extra(module: str, extra: str, feature: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise InputError(
            f'{feature} needs {module}, from the {extra} extra. In the checkout, run: pip install ".[{extra}]"'
        )


def import_module(name: str) -> ModuleType:
    with as_input_error(ModuleError):
        return import_named_module(name)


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
