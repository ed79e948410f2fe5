"""The scoring routes' parameters. Each is declared here alone: parsing and the OpenAPI document both follow it."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, ClassVar, Literal, Self, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from svmcore.model import Output, Shape
from svmserve.errors import Invalid
from svmserve.records import LIVE

MODEL = "The model's name. It may be left out where SVMSERVE_DEFAULT_MODEL is set or only one model exists."
VERSION = "A version's number, an alias, or latest."


class Parameters(BaseModel):
    """A field that is a tuple may repeat in a query."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    output: ClassVar[Output]

    model: str | None = Field(None, description=MODEL, examples=["iris"])
    version: str = Field(LIVE, description=VERSION)
    header: bool | None = Field(None, description="Whether a CSV body's first row holds names.")
    decimal: Literal[".", ","] | None = Field(
        None, description="A CSV body's decimal mark, where its cells leave that open. Default: as in training."
    )

    @classmethod
    def from_query(cls, pairs: Sequence[tuple[str, str]]) -> Self:
        lists = [name for name, field in cls.model_fields.items() if get_origin(field.annotation) is tuple]
        check_names((name for name, _ in pairs), cls.model_fields, lists)
        given: dict[str, Any] = dict(pairs)
        given |= {name: [value for key, value in pairs if key == name] for name in lists if name in given}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            fault = error.errors()[0]
            name, reason = fault["loc"][0], fault["msg"].removeprefix("Value error, ")
            raise Invalid(f"query parameter {name}={fault['input']!r:.80}: {reason[0].lower()}{reason[1:]}") from None


class Predict(Parameters):
    output = "predict"


class PredictProba(Parameters):
    output = "predict_proba"


class DecisionFunction(Parameters):
    output = "decision_function"

    shape: Shape = Field("ovr", description="With more than two classes: a score for each class (ovr) or pair (ovo).")


def check_names(given: Iterable[str], known: Collection[str], repeatable: Collection[str] = ()) -> None:
    seen = set()
    for name in given:
        if name not in known:
            raise Invalid(f'unknown query parameter "{name:.80}": this route takes {", ".join(known) or "none"}')
        if name in seen and name not in repeatable:
            raise Invalid(f"the query gives {name} twice: give it once")
        seen.add(name)
