"""/predict, /decision_function and /predict_proba, and the one path under them that /v2 shares."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, cast, get_args
from urllib.parse import parse_qsl

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field
from starlette.exceptions import HTTPException

from svmcore.model import Output, Shape
from svmcore.model.support import SparseRow
from svmcore.report import Label
from svmserve.api import bodies
from svmserve.api.call import INLINE_BYTES, Answer, Call, CallDep
from svmserve.api.openapi import BINARY, example, json_body, takes
from svmserve.api.query import MODEL, VERSION, check_names
from svmserve.errors import Invalid
from svmserve.registry import LIVE, Loaded

# Work of this cost takes under a millisecond. It stays on the event loop, as a thread would cost a good part of that.
INLINE_COST = 40_000_000
# Encoded rows may hold this many times the numbers that an answer may: categories make them wider than the body.
ENCODED_PER_OUTPUT = 5

_DECIMAL_MARKS = [".", ","]
_ARRAY = b"application/x-npy"
_FILE_NAMES = {
    b"text/csv": "body.csv",
    b"text/tab-separated-values": "body.tsv",
    _ARRAY: "body.npy",
    b"application/octet-stream": "body",
}

Cell = float | str | bool | None
Row = list[Cell] | SparseRow | dict[str, Cell]

router = APIRouter(tags=["Scoring"])


class Instances(BaseModel):
    model_config = ConfigDict(extra="forbid")

    instances: list[Row] = Field(
        min_length=1, description="Rows: lists in the training columns' order, objects by column name, or sparse."
    )


class FromModel(BaseModel):
    model: str
    version: int


class _Scored(FromModel):
    warnings: list[str] = Field([], description="Imputed cells and unseen categories. Left out if there are none.")


class Predictions(_Scored):
    predictions: list[Label | None] = Field(
        description="Labels as they were trained, numbers, or -1 for an anomaly; null for a row with no value at all."
    )


class Scores(_Scored):
    scores: list[float | list[float] | None] = Field(
        description="With two classes, one score a row, and positive means classes[1]. With more, a list a row."
    )
    classes: list[Label] | None
    pairs: list[list[Label]] = Field([], description="For ovo: positive means the first class of the pair.")


class Probabilities(Predictions):
    probabilities: list[list[float] | None] = Field(description="In the order of classes.")
    classes: list[Label]


def _documented(*extra: dict[str, Any]) -> dict[str, Any]:
    parameters = [
        {"name": "model", "description": MODEL, "schema": {"type": "string"}, "examples": example("iris")},
        {"name": "version", "description": VERSION, "schema": {"type": "string", "default": LIVE}},
        {"name": "header", "description": "Whether a CSV body's first row holds names.", "schema": {"type": "boolean"}},
        {
            "name": "decimal",
            "description": "A CSV body's decimal mark, where its cells leave that open. Default: as in training.",
            "schema": {"type": "string", "enum": _DECIMAL_MARKS},
        },
        *extra,
    ]
    content = {
        "application/json": json_body(Instances, {"instances": [[5.1, 3.5, 1.4, 0.2], [6.7, 3.0, 5.2, 2.3]]}),
        "text/csv": {"schema": {"type": "string"}, "example": "5.1,3.5,1.4,0.2\n6.7,3.0,5.2,2.3\n"},
        "application/x-npy": BINARY,
    }
    return {"parameters": [{"in": "query", **parameter} for parameter in parameters], **takes(content)}


_SHAPE = {
    "name": "shape",
    "description": "With more than two classes: a score for each class (ovr) or for each pair (ovo).",
    "schema": {"type": "string", "enum": get_args(Shape), "default": "ovr"},
}


@router.post("/predict", response_model=Predictions, openapi_extra=_documented())
async def predict(call: CallDep) -> Response:
    """A label or a number for each row."""
    return await _score(call, "predict")


@router.post("/decision_function", response_model=Scores, openapi_extra=_documented(_SHAPE))
async def decision_function(call: CallDep) -> Response:
    """The signed scores behind the predictions."""
    return await _score(call, "decision_function")


@router.post("/predict_proba", response_model=Probabilities, openapi_extra=_documented())
async def predict_proba(call: CallDep) -> Response:
    """Class probabilities, from a classifier trained with `probability`."""
    return await _score(call, "predict_proba")


class _Query(NamedTuple):
    model: str | None
    version: str
    shape: Shape
    header: bool | None
    decimal: str | None


@lru_cache(maxsize=256)
def _parse_query(text: bytes, output: Output) -> _Query:
    pairs = parse_qsl(text.decode(errors="replace"), keep_blank_values=True)
    known = ["model", "version", "header", "decimal"] + ["shape"] * (output == "decision_function")
    check_names((name for name, _ in pairs), known)
    given = dict(pairs)
    shape, header, decimal = given.get("shape", "ovr"), given.get("header"), given.get("decimal")
    if shape not in get_args(Shape):
        raise Invalid(f"shape={shape!r:.80}: use ovr or ovo")
    if header is not None and header.lower() not in ("true", "false"):
        raise Invalid(f"header={header!r:.80}: use true or false")
    if decimal is not None and decimal not in _DECIMAL_MARKS:
        raise Invalid(f'decimal={decimal!r:.80}: use "." or ","')
    has_header = None if header is None else header.lower() == "true"
    return _Query(given.get("model"), given.get("version", LIVE), cast(Shape, shape), has_header, decimal)


async def _score(call: Call, output: Output) -> Response:
    name, version, shape, header, decimal = _parse_query(call.scope["query_string"], output)
    media_type = call.media_type
    if media_type == b"multipart/form-data":
        raise HTTPException(
            415, "send the file as the body itself: curl --data-binary @rows.csv -H Content-Type:text/csv"
        )
    body = await call.body()
    loaded = await load(call, name, version)
    model, file_name = loaded.model, _FILE_NAMES.get(media_type)

    def decode() -> Any:
        if file_name:
            limits = call.service.scoring_limits
            table = model.encoder.read(body, header=header, decimal=decimal, name=file_name, limits=limits)
            table.from_file = media_type != _ARRAY  # only a file may hold the target too
            return table
        return bodies.instances(body, model.encoder.n_inputs if model.encoder.numeric else None)

    def answer(rows: Any) -> Response:
        scored = model.score(rows, output, shape)
        content: dict[str, Any] = {"model": loaded.name, "version": loaded.version}
        if output != "decision_function":
            content["predictions"] = scored.predictions()
        if output != "predict":
            content["probabilities" if output == "predict_proba" else "scores"] = scored.numbers()
            content["classes"] = scored.classes
        if shape == "ovo" and model.machine.n_classes > 2:
            content["pairs"] = model.pairs
        if scored.warnings:
            content["warnings"] = scored.warnings
        return Answer(content)

    small = len(body) <= INLINE_BYTES and not file_name
    return await respond(call, loaded, model.width(output, shape), small, decode, answer)


async def load(call: Call, name: str | None, version: str) -> Loaded:
    """The model that answers this call, noted for the log and the metrics."""
    cache = call.service.cache
    loaded = cache.peek(name, version) or await call.in_thread(None, cache.get, name, version)
    call.model, call.version = loaded.name, loaded.version
    return loaded


async def respond(
    call: Call, loaded: Loaded, width: int, small: bool, decode: Callable[[], Any], answer: Callable[[Any], Response]
) -> Response:
    """Decode rows and answer them with `width` values each: on the event loop if that is quick, else in a thread."""
    model, settings = loaded.model, call.service.settings

    def finish(rows: Any) -> Response:
        held = max(width, 0 if model.encoder.sparse else model.encoder.n_features // ENCODED_PER_OUTPUT)
        if len(rows) * held > settings.max_outputs:
            raise _too_many(len(rows), settings.max_outputs // held, "OUTPUTS")
        if len(rows) > settings.max_rows:
            raise _too_many(len(rows), settings.max_rows, "ROWS")
        response = answer(rows)
        call.rows = len(rows)
        return response

    if not small:
        return await call.in_thread(call.service.scorers, lambda: finish(decode()))
    rows = decode()
    if len(rows) * max(model.machine.cost, 100 * width) <= INLINE_COST:
        return finish(rows)
    return await call.in_thread(call.service.scorers, finish, rows)


def _too_many(rows: int, most: int, setting: str) -> HTTPException:
    remedy = f"send at most {most:,} at a time, or raise SVMSERVE_MAX_{setting}"
    return HTTPException(413, f"{rows:,} rows are too many for one answer from this model: {remedy}")
