"""The scoring routes' parameters. Each is declared here alone: parsing and the OpenAPI document both follow it."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any, ClassVar, Self

from pydantic import BaseModel, Field, ValidationError

from svmcore.dialect import ReadOptions
from svmcore.model import Output, Shape
from svmserve.errors import Invalid
from svmserve.records import LIVE

MODEL = "The model's name. It may be left out where SVMSERVE_DEFAULT_MODEL is set or only one model exists."
VERSION = "A version's number, an alias, or latest."
_EXPLAIN = "Also give the fields of /explain."


class Parameters(ReadOptions):
    """A field that is a tuple may repeat in a query."""

    output: ClassVar[Output]

    model: str | None = Field(None, description=MODEL, examples=["iris"])
    version: str = Field(LIVE, description=VERSION)
    keep: tuple[str, ...] = Field((), description="An input column to send back under kept. It may repeat.")
    rejects: bool = Field(False, description="Answer null for a bad row and list it under rejects, rather than fail.")
    ids: str | None = Field(None, description="The input column that names each row in the prediction log.")

    @classmethod
    def from_query(cls, pairs: Sequence[tuple[str, str]]) -> Self:
        lists = repeatable(cls)
        check_names((name for name, _ in pairs), cls.model_fields, lists)
        given: dict[str, Any] = dict(pairs)
        for name in given.keys() & lists:
            values = [value for key, value in pairs if key == name]
            # A reading option's one value may itself be a list, as it may in a form.
            given[name] = values[0] if len(values) == 1 and name in ReadOptions.model_fields else values
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            fault = error.errors()[0]
            field, reason = fault["loc"][0], fault["msg"].removeprefix("Value error, ")
            raise Invalid(f"query parameter {field}={fault['input']!r:.80}: {reason[0].lower()}{reason[1:]}") from None


class _Labels(Parameters):
    scores: bool = Field(False, description="Also give the scores and classes of /decision_function.")


class _Predictions(_Labels):
    output = "predict"

    interval: float | None = Field(
        None, gt=0, lt=1, description="For a regressor, also give intervals that hold this share of true values: 0.9."
    )


class Predict(_Predictions):
    explain: bool = Field(False, description=_EXPLAIN)


class Explain(_Predictions):
    explain: ClassVar[bool] = True


class PredictProba(_Labels):
    output = "predict_proba"

    explain: bool = Field(False, description=_EXPLAIN)


class DecisionFunction(Parameters):
    output = "decision_function"

    shape: Shape = Field("ovr", description="With more than two classes: a score for each class (ovr) or pair (ovo).")


@cache
def repeatable(model: type[BaseModel]) -> list[str]:
    """The fields that hold a list, which a query or a form gives by repeating the name."""
    fields = model.model_json_schema()["properties"]
    return [
        name for name, field in fields.items() if "array" in (form.get("type") for form in field.get("anyOf", [field]))
    ]


def check_names(given: Iterable[str], known: Collection[str], lists: Collection[str] = ()) -> None:
    seen = set()
    for name in given:
        if name not in known:
            raise Invalid(f'unknown query parameter "{name:.80}": this route takes {", ".join(known) or "none"}')
        if name in seen and name not in lists:
            raise Invalid(f"the query gives {name} twice: give it once")
        seen.add(name)
