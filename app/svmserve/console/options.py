"""The training options as a form's fields. They come from `TrainSpec`, so a new option needs no work here."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from svmcore.dialect import ReadOptions
from svmcore.model import Model
from svmcore.spec import COLUMN_LISTS, TrainSpec

# The training form gives each of these a place of its own.
_PLACED = {"target", "type", "note", "threshold", "probability", "tune", *COLUMN_LISTS, *ReadOptions.model_fields}


@dataclass(frozen=True)
class Option:
    """`choices` are the values other than the default, where there are only a few."""

    name: str
    description: str
    default: str
    choices: tuple[str, ...]


@cache
def reading() -> list[Option]:
    return [option for option in _all() if option.name in ReadOptions.model_fields]


@cache
def further() -> list[Option]:
    return [option for option in _all() if option.name not in _PLACED]


def inherited(model: Model) -> dict[str, Any]:
    """What `like` would take from this model, for the form to start from."""
    from svmcore.training.inheritance import inherit

    given = {} if model.spec.sheet is None else {"sheet": model.spec.sheet}
    return inherit(model, given).model_dump(mode="json", exclude_defaults=True, exclude_none=True)


def _all() -> list[Option]:
    found = []
    for name, field in TrainSpec.model_json_schema()["properties"].items():
        forms = [_values(form) for form in field.get("anyOf", [field]) if form.get("type") != "null"]
        default = "" if field.get("default") is None else str(field["default"]).lower()
        choices = tuple(value for form in forms for value in form if value != default) if all(forms) else ()
        found.append(Option(name, field["description"], default, choices))
    return found


def _values(form: dict[str, Any]) -> list[str]:
    return ["true", "false"] if form.get("type") == "boolean" else form.get("enum", [])
