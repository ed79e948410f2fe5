"""What a request to train asks for, from its query and its body together."""

from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from svmcore.spec import Overrides, TrainSpec
from svmserve.errors import Invalid
from svmserve.registry import Registry
from svmserve.settings import Settings

# What is not an option of the fit, and so may stand in the query as well as in the body.
SUBMISSION: dict[str, Any] = {"model": str, "promote": bool, "force": bool, "like": str | int}


@dataclass(frozen=True)
class Submission:
    """`asked` is the options before `like` filled them in, which a retry repeats even if `like` has moved since."""

    model: str | None
    spec: TrainSpec
    promote: bool
    force: bool
    asked: dict[str, Any] | None = None

    @classmethod
    def of(
        cls, settings: Settings, query: dict[str, Any], body: dict[str, Any], source: Any, has_y: bool = False
    ) -> "Submission":
        """It reads the registry for `like`, so the job holds every option and depends on no version."""
        model, promote, force, like = (_given_once(name, query.get(name), body.get(name)) for name in SUBMISSION)
        options = {name: value for name, value in body.items() if name not in SUBMISSION}
        if like is None:
            return cls(model, TrainSpec.parse(options), bool(promote), bool(force))
        if model is None:
            raise Invalid("like names a version, but the model has no name: give model too")
        from svmcore.training.inheritance import inherit

        asked = Overrides.parse_given(options) | {"like": str(like)}
        spec = inherit(Registry(settings).load(model, like), options, source, has_y=has_y)
        return cls(model, spec, bool(promote), bool(force), asked)


def _given_once(name: str, in_query: Any, in_body: Any) -> Any:
    if in_body is None:
        return in_query
    try:
        value: Any = TypeAdapter(SUBMISSION[name]).validate_python(in_body)
    except ValidationError as error:
        raise Invalid(f"{name}={in_body!r:.80}: {error.errors()[0]['msg'].lower()}") from None
    if in_query is not None and str(in_query) != str(value):
        raise Invalid(f"{name} is {in_query!r} in the query and {value!r:.80} in the body: give it once")
    return value
