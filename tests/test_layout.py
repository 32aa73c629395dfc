"""The import rules between the folders, and inside training/."""

import ast
import configparser
import importlib.util
import re
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest
from commands import ROOT

from manege.training import registry

FOLDERS = ("envs", "wrappers", "agents", "training")
TORCH = ("torch", "stable_baselines3", "sb3_contrib", "imitation")
FORBIDDEN = {
    "envs": (*TORCH, "wandb", "manege"),
    "wrappers": (*TORCH, "wandb", "manege"),
    "agents": ("wandb", "numba", "carla", "manege"),
    "training": ("numba", "carla"),
}
ALLOWED = {"wrappers": ("manege.envs.common.batch", "stable_baselines3.common.vec_env")}
SOURCES = [path for folder in FOLDERS for path in sorted((ROOT / folder).rglob("*.py"))]
# The parts of training/, lowest first. Each imports only those before it.
LAYERS = [
    *("common", "registry", "config", "runs", "trust", "tracking", "build"),
    *("inference", "evaluation", "report", "loop", "search", "cli", "curriculum"),
]
READS_TRUSTED_PICKLES = ROOT / "training" / "inference" / "sb3_model.py"  # only after --trust
MAY_NAME_BUILT_INS = ("registry.py", "cli/", "curriculum/", "config/migration.py")
GENERIC = [
    path
    for path in sorted((ROOT / "training").rglob("*.py"))
    if not path.relative_to(ROOT / "training").as_posix().startswith(MAY_NAME_BUILT_INS)
]


def module_of(path):
    return ".".join(("manege", *path.relative_to(ROOT).with_suffix("").parts))


def imports_of(path):
    """Each imported name in full, also from inside a function, and whether the import is relative."""
    package = module_of(path).rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from ((alias.name, 0) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from ((f"{module}.{alias.name}", node.level) for alias in node.names)


def within(name, packages):
    return any(name == package or name.startswith(f"{package}.") for package in packages)


def test_each_folder_imports_only_what_it_may():
    broken = []
    for path in SOURCES:
        folder = path.relative_to(ROOT).parts[0]
        for name, level in imports_of(path):
            allowed = [f"manege.{folder}", *ALLOWED.get(folder, ())]
            if path.parent.parent == ROOT / "agents" / "tasks":
                allowed.append(f"manege.envs.{path.parent.name}")
            if path == ROOT / "agents" / "algorithms" / "ddpg" / "kernels.py":  # gradient steps, and no simulator
                allowed.append("numba")
            if within(name, FORBIDDEN[folder]) and not within(name, allowed):
                broken.append(f"{path}: {name}")
            never = FOLDERS if path == READS_TRUSTED_PICKLES else ("pickle", *FOLDERS)
            if within(name, never) or (within(name, ["manege"]) and not level):
                broken.append(f"{path}: {name}")
    assert len(SOURCES) > 50 and not broken


def test_the_parts_of_training_import_only_those_below_them():
    parts = {module_of(path).split(".")[2] for path in (ROOT / "training").rglob("*.py")}
    assert parts == {*LAYERS, "__init__"}
    upwards = [
        f"{path}: {name}"
        for path in (ROOT / "training").rglob("*.py")
        for name, _ in imports_of(path)
        if within(name, ["manege.training"])
        and LAYERS.index(name.split(".")[2]) > LAYERS.index(module_of(path).split(".")[2])
    ]
    assert not upwards


def test_no_modules_import_each_other_in_a_cycle():
    modules = {module_of(path): path for path in SOURCES}
    graph = {
        module: {found for name, _ in imports_of(path) for found in (name, name.rpartition(".")[0]) if found in modules}
        for module, path in modules.items()
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(modules)


def test_generic_code_imports_no_task_algorithm_or_method():
    tasks = [f"manege.envs.{path.parent.name}" for path in ROOT.glob("envs/*/spec.py")]
    particular = ("manege.agents.algorithms", "manege.agents.methods", "manege.agents.tasks", "sb3_contrib", *tasks)
    shared = [
        path for folder in ("agents/common", "agents/demos", "envs/common") for path in ROOT.glob(f"{folder}/*.py")
    ]
    assert len(tasks) == 7
    assert not [
        f"{path}: {name}" for path in GENERIC + shared for name, _ in imports_of(path) if within(name, particular)
    ]


def test_generic_code_names_no_task_algorithm_or_method():
    names = [*registry.TASK_NAMES, *registry.ALGORITHM_NAMES, *(method.name for method in registry.builtin_methods())]
    words = "|".join([*names, "dou dizhu", "towns?", "birdviews?", "driving", "curricula", "selfplay"])
    pattern = re.compile(rf"(?<![a-z])({words})(?![a-z])", re.IGNORECASE)
    found = [
        f"{path.relative_to(ROOT)}:{number}: {match[0]}"
        for path in GENERIC
        for number, line in enumerate(path.read_text().splitlines(), 1)
        for match in pattern.finditer(line)
    ]
    assert len(GENERIC) > 50 and not found


def test_no_module_only_forwards_names():
    def defines_something(path):
        return any(
            not isinstance(node, ast.Import | ast.ImportFrom | ast.Expr) for node in ast.parse(path.read_text()).body
        )

    assert not [path for path in SOURCES if any(imports_of(path)) and not defines_something(path)]


@pytest.mark.parametrize(
    "module",
    [
        "envs.driving.server.conformance",
        "training.curriculum.fit",
        "training.runs.shipping",
        "agents.networks",
        "agents.tasks.doudizhu.dmc",
    ],
)
def test_a_module_that_the_manual_names_stays_where_it_is(module):
    assert f"manege.{module}" in map(module_of, SOURCES)


def test_looking_up_every_spec_imports_nothing_heavy():
    program = (
        "import sys; from manege.training.registry import *; "
        "[*map(find_task, TASK_NAMES), *map(find_algorithm, ALGORITHM_NAMES), *builtin_methods()]; "
        "print(sorted({'torch', 'numba', 'stable_baselines3', 'matplotlib', 'wandb', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_setup_lists_every_package():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    found = {module_of(path).rpartition(".")[0] for path in SOURCES}
    assert set(setup["options"]["packages"].split()) == found | {"manege"}
