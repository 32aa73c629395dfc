"""The `algo.*` keys: those of the algorithm, and those of each method that is on."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from pydantic import BaseModel, create_model

from ...agents.common.constructor_settings import settings_from_constructor
from ...agents.common.settings import AlgorithmSettings, PolicySettings, Section
from ...agents.spec import AlgorithmSpec, Method
from ..common.errors import InputError
from ..registry import algorithms_with, builtin_methods, find_methods, model_class
from .checking import check, stored_form


class CheckedAlgo(NamedTuple):
    values: Any  # typed
    stored: dict[str, Any]  # as config.yaml holds them
    methods: tuple[Method, ...]  # those that are on


def algorithm_settings_class(algorithm: AlgorithmSpec) -> type[BaseModel]:
    own = algorithm.settings_class or settings_from_constructor(model_class(algorithm))
    if issubclass(own, PolicySettings):
        return own
    if shared := [key for key in own.model_fields if key in AlgorithmSettings.model_fields]:
        raise InputError(f"Every algorithm already has algo.{shared[0]}. Remove it from {own.__name__}, or rename it.")
    return _joined(own, AlgorithmSettings)


def method_keys(method: type[Method]) -> list[str]:
    """Its switch comes first."""
    return list(dict.fromkeys([method.name, *_own_keys(method)]))


def named_methods(names: Any) -> list[type[Method]]:
    """The built-in methods, and those in this unchecked value of `algo.methods`."""
    return find_methods(check(PolicySettings, {"methods": names}, "algo").methods)


def is_on(method: type[Method], switch: Any) -> bool:
    """`switch` is the unchecked value of `algo.<name>`: true or false, or else a group of the method's keys."""
    if method.name in _own_keys(method) or switch is None:
        return switch is not None and switch is not False
    return getattr(check(_switch_class(method.name), {method.name: switch}, "algo"), method.name)


def is_on_by_default(method: type[Method], algorithm: AlgorithmSpec) -> bool:
    """A user's own method is on from being listed in `algo.methods`."""
    return method.name in algorithm.methods or method not in builtin_methods()


def _on_value(method: type[Method]) -> Any:
    """The value of `algo.<name>` that turns a method on: true, unless it is the method's own key with a default."""
    field = method.settings_class.model_fields.get(method.name) if method.settings_class else None
    if field is None or field.is_required():
        return True
    return field.default or True


def missing_capabilities(method: type[Method], algorithm: AlgorithmSpec) -> list[str]:
    """Empty if the two work together. Otherwise, the algorithm needs one of these."""
    if lacking := [each for each in method.requires if each not in algorithm.capabilities]:
        return lacking[:1]
    return [] if set(method.requires_one_of) & set(algorithm.capabilities) else list(method.requires_one_of)


def lacks_capability(subject: str, missing: Sequence[str], algorithm: AlgorithmSpec) -> InputError:
    return InputError(
        f"{subject} needs the capability {' or '.join(missing)}, which {algorithm.name} lacks. "
        f"Choose from {', '.join(algorithms_with(*missing))}."
    )


def check_algo(algorithm: AlgorithmSpec, values: Mapping[str, Any], were_on: Collection[str] = ()) -> CheckedAlgo:
    """Check the merged `algo.*` keys.

    :param were_on: methods that a lower layer of settings turned on. If they are off now, their keys are dropped.
    """
    available = named_methods(values.get("methods"))
    if unknown := set(algorithm.methods) - {each.name for each in builtin_methods()}:
        raise InputError(
            f"{algorithm.name} names the method {min(unknown)!r}, which is not built in. Put your own in algo.methods."
        )
    on_by_default = [each.name for each in available if is_on_by_default(each, algorithm)]
    switches = {each.name: values.get(each.name, each.name in on_by_default and _on_value(each)) for each in available}
    active = [each for each in available if is_on(each, switches[each.name])]
    settings_class = _settings_class(algorithm, active)
    values = {**values, **{each.name: switches[each.name] for each in active}}
    off: dict[str, Any] = {}
    for method in (each for each in available if each not in active):
        for key in method_keys(method):
            if key in values and key not in settings_class.model_fields:
                if key != method.name and method.name not in (*were_on, *on_by_default):
                    raise InputError(f"algo.{key} is a key of algo.{method.name}, which is off. Set that to true.")
                del values[key]
        # A switch that is off by default is not stored, or the file would turn the method off under any other --algo.
        if method.name in on_by_default:
            off[method.name] = False
        elif method.name in _own_keys(method) and not missing_capabilities(method, algorithm):
            off[method.name] = None
    checked = check(settings_class, values, "algo", also_known=[each.name for each in available if each not in active])
    for method in active:  # in the joined class, a validator hides another of the same name
        if method.settings_class is not None and method not in builtin_methods():
            check(method.settings_class, {key: values[key] for key in _own_keys(method) if key in values}, "algo")
    return CheckedAlgo(checked, stored_form(checked, "algo") | off, tuple(method(checked) for method in active))


def _settings_class(algorithm: AlgorithmSpec, methods: Sequence[type[Method]]) -> type[BaseModel]:
    """One model of all their keys. It refuses a method that cannot work with the algorithm, or with another method."""
    parts = [algorithm_settings_class(algorithm)]
    owners = dict.fromkeys(parts[0].model_fields, algorithm.name)
    for index, method in enumerate(methods):
        if missing := missing_capabilities(method, algorithm):
            raise lacks_capability(f"algo.{method.name}", missing, algorithm)
        for other in methods[:index]:
            if method.replaces and method.replaces == other.replaces:
                raise InputError(
                    f"algo.{other.name} and algo.{method.name} both replace {method.replaces}, so they cannot be "
                    "combined. Set one of them to false."
                )
        for key in method_keys(method):
            if key in owners:
                raise InputError(
                    f"Both {owners[key]} and the method {method.name} have the key algo.{key}. Rename one."
                )
            owners[key] = f"the method {method.name}"
        if method.name not in _own_keys(method):
            parts.append(_switch_class(method.name))
        if method.settings_class is not None:
            parts.append(method.settings_class)
    return _joined(*reversed(parts))


def _own_keys(method: type[Method]) -> Collection[str]:
    return () if method.settings_class is None else method.settings_class.model_fields


@cache
def _switch_class(name: str) -> type[BaseModel]:
    field: dict[str, Any] = {name: (bool, False)}
    return create_model("Switch", __base__=Section, **field)


@cache
def _joined(*parts: type[BaseModel]) -> type[BaseModel]:
    """The keys of the last part come first."""
    return parts[0] if len(parts) == 1 else create_model("AlgoSettings", __base__=parts)
