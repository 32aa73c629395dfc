"""Write docs/reference.md from the code and from the prose in reference_template.md. `make docs` runs this."""

import argparse
import ast
import inspect
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from string import Template
from typing import Any, NamedTuple, Protocol

from pydantic import BaseModel

import manege
from manege.agents.common.constructor_settings import split_docstring
from manege.agents.common.settings import AlgorithmSettings
from manege.agents.spec import CAPABILITIES, AlgorithmSpec, Method
from manege.envs import spec as task_hooks
from manege.training import registry
from manege.training.cli import evaluate, train
from manege.training.config.algo import algorithm_settings_class, missing_capabilities
from manege.training.config.run import CHANGEABLE, RunSettings
from manege.training.search.plan import SearchPlan

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
UNEXPLAINED = "(undocumented)"  # stands for a missing description, docstring or help text; a test looks for it

_TYPES = {"integer": "int", "number": "float", "string": "str", "boolean": "bool", "null": "null"}
_BOUNDS = {"minimum": "≥[", "exclusiveMinimum": ">(", "maximum": "≤]", "exclusiveMaximum": "<)"}  # a sign, a bracket
_FLAG_VALUES: dict[Any, str] = {0: "", "?": "[{}]", "+": "{} ..."}  # by argparse's nargs
_EXTENSION_POINTS = ("TaskSpec", "AlgorithmSpec", "Method", "RunContext")
_SUBCLASSED = (*_EXTENSION_POINTS, "ControlProblem", "Forecaster")  # all their public methods are listed
_LISTED_METHODS = {  # their other methods serve manege itself
    "Policy": ("predict", "make_env", "changed"),
    "DrivingState": ("ended_by", "route_ahead", "nearest_actors", "uniform"),
}


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def paragraphs(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts))


def names(items: Iterable[str], separator: str = ", ") -> str:
    return separator.join(f"`{item}`" for item in items)


class Key(NamedTuple):
    name: str
    type: str
    default: str
    meaning: str


def type_of(schema: Mapping[str, Any]) -> str:
    """A JSON schema's type and range, in a few words."""
    if "anyOf" in schema:
        return " or ".join(dict.fromkeys(map(type_of, schema["anyOf"])))
    if "enum" in schema:
        return names(schema["enum"], " / ")
    if "$ref" in schema:
        return "group"
    if "prefixItems" in schema:
        return f"[{', '.join(map(type_of, schema['prefixItems']))}]"
    if schema.get("type") == "array":
        return f"list[{type_of(schema['items'])}]"
    if schema.get("type") == "object":
        return "map"
    kind = _TYPES.get(schema.get("type", ""), "any")
    match [(*notation, f"{schema[bound]:.12g}") for bound, notation in _BOUNDS.items() if bound in schema]:
        case [(_, opening, low), (_, closing, high)]:
            return f"{kind} in {opening}{low}, {high}{closing}"
        case [(sign, _, limit)]:
            return f"{kind} {sign} {limit}"
    return kind


def groups_in(schema: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """For each group of keys inside a key: the path to it, and the name of its definition."""
    if "$ref" in schema:
        yield ".", schema["$ref"].rpartition("/")[2]
    for member in schema.get("anyOf", ()):
        yield from groups_in(member)
    for container, step in (("items", ".N"), ("additionalProperties", ".KEY")):
        if isinstance(schema.get(container), dict):
            yield from ((step + path, name) for path, name in groups_in(schema[container]))


def keys_of(model: type[BaseModel], prefix: str, leave_out: Collection[str] = ()) -> list[Key]:
    """The keys of a settings class, each followed by those of the groups inside it."""
    whole = model.model_json_schema()

    def walk(group: Mapping[str, Any], path: str) -> Iterator[Key]:
        for name, schema in group["properties"].items():
            if path == prefix and name in leave_out:
                continue
            inner = list(groups_in(schema))
            default = f"`{json.dumps(schema['default'])}`" if "default" in schema else "required"
            if inner and schema.get("default"):
                default = "as below"
            yield Key(f"`{path}{name}`", type_of(schema), default, schema.get("description", UNEXPLAINED))
            for step, definition in inner:
                yield from walk(whole["$defs"][definition], path + name + step)

    return list(walk(whole, prefix))


def key_table(keys: Iterable[Key]) -> str:
    return table(["key", "type", "default", "meaning"], keys)


def base_algorithms() -> list[AlgorithmSpec]:
    return [registry.find_algorithm(name) for name in registry.ALGORITHM_NAMES if name not in registry.COMBINATIONS]


def algorithm_sections() -> Iterator[str]:
    """Algorithms whose keys come from their constructors share most of them, so those of a kind share a table."""
    families = defaultdict(list)
    for spec in base_algorithms():
        buffers = frozenset(spec.capabilities) & {"rollout_buffer", "replay_buffer"}
        families[spec.settings_class or buffers].append(spec)
    for family in families.values():
        yield f"### {names(spec.name for spec in family)}"
        defaults: dict[Key, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for spec in family:
            settings = algorithm_settings_class(spec)
            if lacking := [f"algo.{key}" for key in AlgorithmSettings.model_fields if key not in settings.model_fields]:
                yield f"`{spec.name}` has no {names(lacking)}."
            for key in keys_of(settings, "algo.", leave_out=AlgorithmSettings.model_fields):
                defaults[key._replace(default="")][key.default].append(spec.name)
        rows = [key._replace(default=default_by_algorithm(users, len(family))) for key, users in defaults.items()]
        yield key_table(sorted(rows, key=lambda row: row.name.strip("`")) if len(family) > 1 else rows)


def default_by_algorithm(users: Mapping[str, list[str]], n_algorithms: int) -> str:
    """`users` has the algorithms that have each default."""
    return "<br>".join(
        default if len(algorithms) == n_algorithms else f"{default} ({', '.join(algorithms)})"
        for default, algorithms in users.items()
    )


def method_section(method: type[Method]) -> str:
    facts = [inspect.cleandoc(method.__doc__ or UNEXPLAINED)]
    if method.replaces:
        facts.append(f"It replaces {method.replaces}.")
    if method.extra:
        facts.append(f"It needs the `{method.extra}` extra.")
    keys = keys_of(method.settings_class, "algo.") if method.settings_class else []
    if (switch := f"`algo.{method.name}`") not in [key.name for key in keys]:
        keys.insert(0, Key(switch, "bool", "`false`", "Turns the method on."))
    return paragraphs([f"### {switch}", " ".join(facts), key_table(keys)])


def task_sections() -> Iterator[str]:
    families = defaultdict(list)
    for spec in map(registry.builtin_task, registry.TASK_NAMES):
        families[spec.settings_class].append(spec)
    for settings, family in families.items():
        task = family[0]
        assert settings is not None
        facts = {
            "Validation sets": assignments(task.validation),
            "A test sets": assignments(task.test),
            "Recording demonstrations sets": assignments(task.demonstration),
            "Each policy in a comparison keeps its own": task.observation_keys,
            "Resuming may change": task.machine_keys,
        }
        yield f"### {names(spec.name for spec in family)}"
        yield key_table(keys_of(settings, "env."))
        yield "\n".join(f"- {label} {names(keys)}." for label, keys in facts.items() if keys)


def assignments(keys: Mapping[str, Any]) -> list[str]:
    return [f"{key}: {json.dumps(value)}" for key, value in keys.items()]


def flag_table(parser: argparse.ArgumentParser, keys: Mapping[str, str]) -> str:
    """`keys` has the key that a flag sets."""
    rows = []
    for action in parser._actions:  # argparse lists them nowhere else, and its help text varies with Python
        value = _FLAG_VALUES.get(action.nargs, "{}")
        usage = f"{', '.join(action.option_strings)} {value.format(action.metavar)}".strip()
        meaning = [action.help, f"sets `{keys[action.dest]}`" if action.dest in keys else None]
        rows.append([f"`{usage}`", "; ".join(filter(None, meaning)) or UNEXPLAINED])
    return table(["flag", "meaning"], rows)


def matrix() -> str:
    methods = registry.builtin_methods()
    rows = (
        [f"`{spec.name}`", *(cell(missing_capabilities(method, spec)) for method in methods)]
        for spec in base_algorithms()
    )
    return table(["algorithm", *(f"`{method.name}`" for method in methods)], rows)


def cell(missing: Sequence[str]) -> str:
    return f"lacks {names(missing, ' or ')}" if missing else "yes"


def signature(function: ast.FunctionDef, name: str) -> str:
    """As in the source, since the text of an evaluated annotation or default can vary between machines."""
    arguments = re.sub(r"^(self|cls)(, )?", "", ast.unparse(function.args)).replace("=", " = ")
    returns = ast.unparse(function.returns) if function.returns else "None"
    return f"`{name}({arguments})`" if returns == "None" else f"`{name}({arguments}) -> {returns}`"


def method_item(function: ast.FunctionDef) -> str:
    decorators = [ast.unparse(decorator) for decorator in function.decorator_list]
    head = f"`{function.name}`" if "property" in decorators else signature(function, function.name)
    text, parameters = split_docstring(ast.get_docstring(function) or UNEXPLAINED)
    meanings = [text, *(f"`{name}`: {meaning}" for name, meaning in parameters.items())]
    return f"- {head}{''.join(f' ({each})' for each in decorators)}: {' '.join(' '.join(meanings).split())}"


def api_section(item: Any) -> str:
    """A function or a class. The meaning of a class's field is its `:param` line, or else the comment beside it."""
    source, name = inspect.getsource(item), item.__name__
    node = ast.parse(source).body[0]
    assert isinstance(node, ast.FunctionDef | ast.ClassDef)
    text, parameters = split_docstring(ast.get_docstring(node) or UNEXPLAINED)
    head, fields, methods = "", [], []
    if isinstance(node, ast.FunctionDef):
        head = signature(node, name)
    else:
        functions = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
        lists_all = name in _SUBCLASSED or Protocol in item.__bases__
        listed = [each for each in functions if each[0] != "_"] if lists_all else _LISTED_METHODS.get(name, ())
        methods = [method_item(functions[each]) for each in listed]
        if "__init__" in functions and name not in (*_EXTENSION_POINTS, *_LISTED_METHODS):
            head = signature(functions["__init__"], name)
        else:
            fields = [field_row(each, source, parameters) for each in node.body if isinstance(each, ast.AnnAssign)]
    return paragraphs([
        f"### `{name}`",
        head,
        text,
        table(["field", "type", "default", "meaning"], fields) if fields else "",
        "" if fields else "\n".join(parameter_item(*entry) for entry in parameters.items()),
        "\n".join(methods),
    ])  # fmt: skip


def parameter_item(name: str, meaning: str) -> str:
    return f"- Raises `{name}` {meaning}" if name.endswith("Error") else f"- `{name}`: {meaning}"


def field_row(field: ast.AnnAssign, source: str, parameters: Mapping[str, str]) -> Key:
    name, comment = ast.unparse(field.target), source.splitlines()[field.lineno - 1].partition("  # ")[2]
    annotation = re.sub(r"^ClassVar\[(.*)\]$", r"\1", ast.unparse(field.annotation))
    default = f"`{ast.unparse(field.value)}`".replace("field(default_factory=dict)", "{}") if field.value else ""
    return Key(f"`{name}`", f"`{annotation}`", default, parameters.get(name) or comment or UNEXPLAINED)


def reference() -> str:
    public = [getattr(manege, name) for name in manege.__all__ if name not in _EXTENSION_POINTS]
    protocols = [each for each in vars(task_hooks).values() if Protocol in getattr(each, "__bases__", ())]
    fixed = [f"run.{key}" for key in RunSettings.model_fields if f"run.{key}" not in CHANGEABLE]
    algorithms = base_algorithms()
    return Template((Path(__file__).parent / "reference_template.md").read_text(encoding="utf-8")).substitute(
        train_flags=flag_table(train.parser(), train.KEYS),
        evaluate_flags=flag_table(evaluate.parser(), {}),
        run_keys=key_table(keys_of(RunSettings, "run.")),
        fixed_run_keys=names(fixed),
        common_keys=key_table(keys_of(AlgorithmSettings, "algo.")),
        combinations="\n".join(
            f"- `--algo {name}` is `--algo {base} --set algo.{method}=true`."
            for name, (base, method) in registry.COMBINATIONS.items()
        ),
        algorithm_keys=paragraphs(algorithm_sections()),
        method_keys=paragraphs(map(method_section, registry.builtin_methods())),
        matrix=matrix(),
        capabilities=table(
            ["capability", "meaning", "algorithms"],
            (
                [f"`{name}`", meaning, ", ".join(spec.name for spec in algorithms if name in spec.capabilities)]
                for name, meaning in CAPABILITIES.items()
            ),
        ),
        task_keys=paragraphs(task_sections()),
        search_keys=key_table(keys_of(SearchPlan, "")),
        functions=paragraphs(api_section(each) for each in public if inspect.isfunction(each)),
        classes=paragraphs(map(api_section, sorted(filter(inspect.isclass, public), key=lambda c: c.__name__.lower()))),
        extension_points=paragraphs(api_section(getattr(manege, name)) for name in _EXTENSION_POINTS),
        hooks=paragraphs(map(api_section, protocols)),
    )


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
