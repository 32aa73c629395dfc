"""Other libraries' private names are used in agents/common/internals.py alone, and they still exist."""

import argparse
import ast
import importlib
import inspect
import re
import sys
from functools import cache
from pathlib import Path

import pytest

from manege.agents.common import internals

ROOT = Path(__file__).parents[1]
INTERNALS = ROOT / "agents/common/internals.py"
SOURCES = sorted(
    path for folder in ("envs", "wrappers", "agents", "training") for path in (ROOT / folder).rglob("*.py")
)
DOCUMENTED = {"_replace", "_asdict", "_fields", "_field_defaults", "_make", "_exit"}  # of namedtuple and os
# Gymnasium's TimeLimit has no public step count to save, and wrappers/ may not import agents/.
EXCEPTION = (ROOT / "wrappers/vec/gym_vec_env.py", "_elapsed_steps")  # tests/wrappers/test_gym_vec_env.py covers it
ATTRIBUTE_FUNCTIONS = {"getattr", "setattr", "hasattr", "delattr", "attrgetter", "get_attr", "set_attr", "env_method"}


def is_private(name):
    return isinstance(name, str) and re.fullmatch(r"_[A-Za-z]\w*", name) is not None and name not in DOCUMENTED


def name_of(node):
    """The last name of an expression such as `a`, `a.b` or `a.b(c)`."""
    node = getattr(node, "func", node)
    return getattr(node, "id", getattr(node, "attr", None))


def is_self(node):
    return name_of(node) in ("self", "cls", "super")


def defined_in(tree):
    """The names of its functions and classes, and those that it assigns, plainly or on `self`."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and is_self(node.value):
            names.add(node.attr)
    return names


@cache
def library_attributes(base):
    """The attributes of a library's class, with those that its methods assign."""
    try:
        source = inspect.getsource(base)
    except (OSError, TypeError):  # a class that is written in C
        source = ""
    return set(vars(base)) | set(re.findall(r"self\.(_\w+)[^=\n(]* = ", source))


def inherited(cls, module):
    bases = getattr(getattr(module, cls.name, None), "__mro__", ())[1:]
    return set().union(*(library_attributes(base) for base in bases if not base.__module__.startswith("manege.")))


def spelled_as_text(node):
    """The strings by which this node looks an attribute up."""
    if isinstance(node, ast.Call) and name_of(node) in ATTRIBUTE_FUNCTIONS:
        return [argument.value for argument in node.args if isinstance(argument, ast.Constant)]
    if isinstance(node, ast.Subscript) and name_of(node.value) in ("vars", "__dict__"):
        return [getattr(node.slice, "value", None)]
    if isinstance(node, ast.Tuple | ast.List | ast.Set):  # names to loop over
        return [item.value for item in node.elts if isinstance(item, ast.Constant) and item.value in listed_names()]
    return []


def violations(tree, module, ours):
    """(line, name) for each use of a library's private name. `ours` has the names that the whole source defines."""
    classes = {cls: inherited(cls, module) for cls in ast.walk(tree) if isinstance(cls, ast.ClassDef)}
    from_bases = {node: names for cls, names in classes.items() for node in ast.walk(cls)}
    in_this_file = defined_in(tree) - listed_names() - set().union(*classes.values())
    found = []
    for node in ast.walk(tree):
        names = [name for name in spelled_as_text(node) if name not in in_this_file]
        if isinstance(node, ast.Attribute) and is_self(node.value):
            is_foreign = node.attr in from_bases.get(node, ()) or node.attr not in ours
            names = [node.attr] if is_foreign and node.attr not in internals.SUBCLASS_HOOKS else []
        elif isinstance(node, ast.Attribute) and node.attr not in in_this_file:
            names = [node.attr]
        elif isinstance(node, ast.FunctionDef) and node.name not in internals.SUBCLASS_HOOKS:
            names = [node.name] if node.name in from_bases.get(node, ()) else []
        elif isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level):
            dotted = [getattr(node, "module", ""), *(alias.name for alias in node.names)]
            names = ".".join(dotted).split(".")
        found += [(node.lineno, name) for name in names if is_private(name)]
    return sorted(found)


@cache
def listed_names():
    nodes = ast.walk(ast.parse(INTERNALS.read_text()))
    return set(filter(is_private, (getattr(node, "attr", getattr(node, "value", None)) for node in nodes)))


def imported(path, tree):
    """The module, if it has a subclass with private names. None if it needs a package that is not installed."""
    subclasses = [node for node in tree.body if isinstance(node, ast.ClassDef) and node.bases]
    if not any(is_private(name) for cls in subclasses for name in defined_in(cls) | set(map(name_of, ast.walk(cls)))):
        return None
    try:
        return importlib.import_module(".".join(("manege", *path.relative_to(ROOT).with_suffix("").parts)))
    except ImportError:
        return None


def test_only_internals_uses_the_private_names_of_a_library():
    trees = {path: ast.parse(path.read_text()) for path in SOURCES if path != INTERNALS}
    ours = set().union(*map(defined_in, trees.values()))
    found = [
        f"{path.relative_to(ROOT)}:{line} {name}"
        for path, tree in trees.items()
        for line, name in violations(tree, imported(path, tree), ours)
        if (path, name) != EXCEPTION
    ]
    assert not found, "Move these into agents/common/internals.py:\n" + "\n".join(found)


class Parser(argparse.ArgumentParser):
    """Gives the class of this name in the snippets below its base."""


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("model._last_obs", ["_last_obs"]),
        ("model._on_step()", ["_on_step"]),
        ("getattr(model, '_anything', None)", ["_anything"]),
        ("vars(model)['_anything'] = 1", ["_anything"]),
        ("NAMES = ('gamma', '_n_updates')", ["_n_updates"]),
        ("from torch._dynamo import config", ["_dynamo"]),
        ("class Parser(Base):\n def clear(self): self._actions = []", ["_actions"]),
        ("class Parser(Base):\n def _get_value(self): pass", ["_get_value"]),
        ("class Mixin:\n def read(self): return self._last_obs", ["_last_obs"]),
        ("class Mixin:\n def _on_step(self): return super()._on_step()", []),
        ("class Mine:\n def copy(self, other): self._actions = other._actions", []),
        ("point._replace(x=name.endswith('_fn'))", []),
    ],
)
def test_the_rule_tells_a_library_name_from_our_own(code, expected):
    tree = ast.parse(code)
    assert [name for _, name in violations(tree, sys.modules[__name__], defined_in(tree))] == expected


def test_every_listed_name_exists_in_its_library():
    import cloudpickle
    import sb3_contrib
    import stable_baselines3 as sb3
    import torch as th
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.envs import BitFlippingEnv

    dqn = sb3.DQN("MultiInputPolicy", BitFlippingEnv(2), buffer_size=8, replay_buffer_class=sb3.HerReplayBuffer)
    recurrent = sb3_contrib.RecurrentPPO("MlpLstmPolicy", "CartPole-v1", policy_kwargs={"lstm_hidden_size": 2})
    owners = [dqn, dqn.env, dqn.replay_buffer, recurrent, recurrent.policy, sb3_contrib.ARS, BaseCallback]
    owners += [th.autograd.Variable, th.distributions.Distribution, cloudpickle.cloudpickle]
    missing = {name for name in listed_names() if not any(hasattr(owner, name) for owner in owners)}
    assert not missing
