"""docs/reference.md agrees with the code, and explains every key, flag and public name."""

import runpy
from types import SimpleNamespace
from typing import Literal

import pytest
from commands import ROOT
from pydantic import BaseModel, Field
from stable_baselines3 import SAC

from manege.agents.common.constructor_settings import settings_from_constructor


@pytest.fixture(scope="module")
def script():
    return SimpleNamespace(**runpy.run_path(str(ROOT / "scripts" / "make_reference.py")))


@pytest.fixture(scope="module")
def generated(script):
    return script.reference()


def test_the_reference_is_up_to_date(script, generated):
    is_current = script.PAGE.read_text(encoding="utf-8") == generated  # pytest's diff of two such pages is slow
    assert is_current, "docs/reference.md differs from what the code gives. Run `make docs`, and commit the page."


def test_everything_in_the_reference_has_a_meaning(script, generated):
    lacking = [line for line in generated.splitlines() if script.UNEXPLAINED in line]
    assert not lacking, "Give these a description, a docstring or a help text:\n" + "\n".join(lacking)


def test_a_key_is_listed_with_its_range_and_its_nested_keys(script):
    class Layer(BaseModel):
        kind: Literal["wide", "deep"]

    class Settings(BaseModel):
        rate: float | None = Field(0.5, gt=0, le=1, description="A rate.")
        layers: list[Layer] = Field([], description="The layers.")

    assert script.keys_of(Settings, "algo.") == [
        ("`algo.rate`", "float in (0, 1] or null", "`0.5`", "A rate."),
        ("`algo.layers`", "list[group]", "`[]`", "The layers."),
        ("`algo.layers.N.kind`", "`wide` / `deep`", "required", script.UNEXPLAINED),
    ]


def test_a_constructors_key_is_described_by_its_param_line_or_else_by_our_own_words():
    class Cautious(SAC):
        """SAC with care.

        :param caution: How much
            care is taken.
        """

        def __init__(self, *args, caution: float = 0.0, undescribed: int = 1, **kwargs): ...

    meanings = {key: field.description for key, field in settings_from_constructor(Cautious).model_fields.items()}
    assert meanings["caution"] == "How much care is taken." and meanings["undescribed"] is None
    assert meanings["gamma"] == "The discount factor."
