"""Checking one section of the settings against its typed model, with errors that a person can act on."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from ..common.errors import InputError, as_input_error, did_you_mean

Model = TypeVar("Model", bound=BaseModel)


def usual_spelling(key: str, known: Iterable[str]) -> str:
    """`Learning-Rate` is `learning_rate`. An unknown key stays as it was typed."""
    spelled = key.strip().lower().replace("-", "_")
    return spelled if spelled in known else key


def _is_number(annotation: Any) -> bool:
    return annotation in (int, float, int | None, float | None)


def inner_keys(annotation: Any) -> list[str]:
    """Return the keys of every group that is nested inside a setting."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        return [*fields, *(key for field in fields.values() for key in inner_keys(field.annotation))]
    return [key for member in get_args(annotation) for key in inner_keys(member)]


def check(model: type[Model], values: Mapping[str, Any], section: str, also_known: Iterable[str] = ()) -> Model:
    """Validate `values`. `also_known` are keys that the model lacks, but that an error should still suggest."""
    for key in values:
        if key not in model.model_fields:
            known = [*model.model_fields, *also_known]
            raise InputError(
                f"There is no setting {section}.{key}. {did_you_mean(key, known, f'{section}.')}"
                f"The {section} keys are {', '.join(known)}."
            )
        if isinstance(values[key], bool) and _is_number(model.model_fields[key].annotation):
            raise InputError(
                f"{section}.{key} is {values[key]} (as are yes, no, on and off), but it should be a number."
            )
    try:
        return model.model_validate(values, by_name=True, by_alias=False)
    except ValidationError as error:
        problem = error.errors()[0]
        complaint = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if not problem["loc"]:
            raise InputError(complaint) from None
        key, *inner = (str(part) for part in problem["loc"])
        known, meaning = inner_keys(model.model_fields[key].annotation), model.model_fields[key].description
        name, value = f"{section}.{key}", values.get(key)
        if known and inner:  # the error lies in a nested group of keys
            name, value, meaning = ".".join([name, *inner]), problem["input"], None
        if problem["type"] == "extra_forbidden":
            raise InputError(
                f"There is no setting {name}. {did_you_mean(inner[-1], known)}"
                f"The keys in {key} are {', '.join(dict.fromkeys(known))}."
            ) from None
        if problem["type"] == "missing":
            raise InputError(f"The setting {name} is missing. Add it.") from None
        raise InputError(
            f"{name} is {str(value)[:200]}, but {complaint}." + (f" ({meaning})" if meaning else "")
        ) from None


def stored_form(checked: BaseModel, section: str) -> dict[str, Any]:
    """Return the values as `config.yaml` holds them. Refuse any that would not be read back as they are."""
    stored = checked.model_dump(mode="json", round_trip=True, by_alias=False)
    with as_input_error(ValidationError, lead=f"The {section} keys cannot be stored as JSON and read back: "):
        again = type(checked).model_validate(stored, by_name=True, by_alias=False)
    for key, value in again.model_dump(mode="json", round_trip=True, by_alias=False).items():
        if value != stored[key]:
            raise InputError(
                f"Checking {section}.{key} again turns {stored[key]} into {value}, so a stored run would change it. "
                "Let its validator only check the value, and convert it where it is used."
            )
    return stored
