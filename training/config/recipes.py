"""The recipes that ship with the package: `<algorithm>-<environment>.yaml`, and `<algorithm>.yaml` for other tasks."""

from pathlib import Path
from typing import Any, NamedTuple

from ..common.errors import InputError, did_you_mean
from .text import parse_yaml

FOLDER = Path(__file__).parents[1] / "recipes"


class Recipe(NamedTuple):
    algorithm: str
    environment: str | None  # None for the generic recipe, which serves tasks with none of their own
    purpose: str
    values: dict[str, Any]
    presets: dict[str, dict[str, Any]]  # changes to `values`
    takes: str = ""  # the usual time of its default preset, on a laptop


def all_recipes() -> list[Recipe]:
    recipes = []
    for path in sorted(FOLDER.glob("*.yaml")):
        algorithm, _, environment = path.stem.partition("-")
        values = parse_yaml(path.read_text(encoding="utf-8"), f"The recipe {path.name}")
        purpose, presets = values.pop("purpose"), {"default": {}} | values.pop("presets", {})
        recipes.append(Recipe(algorithm, environment or None, purpose, values, presets, values.pop("takes", "")))
    return recipes


def recipe_layers(algorithm: str, environment: str, preset: str) -> list[dict[str, Any]]:
    mine = {recipe.environment: recipe for recipe in all_recipes() if recipe.algorithm == algorithm}
    recipe = mine.get(environment) or mine.get(None) or Recipe(algorithm, None, "", {}, {"default": {}})
    if preset not in recipe.presets:
        raise InputError(
            f"{algorithm} on {environment} has no preset {preset!r}. {did_you_mean(preset, recipe.presets)}"
            f"Its presets are {', '.join(recipe.presets)}."
        )
    return [recipe.values, recipe.presets[preset]]
