"""The scoring routes: their addresses, and the shapes that the OpenAPI document gives."""

from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

from pydantic import BaseModel, ConfigDict, Field

from svmcore.explanation import Method, ReferenceName
from svmcore.model.support import SparseRow
from svmcore.report import Label
from svmserve.api.call import CallDep
from svmserve.api.csv_answers import CSV, CsvRequest
from svmserve.api.direct import ScoringRouter
from svmserve.api.examples import NEW_IDS, NEW_ROWS
from svmserve.api.openapi import BINARY, ROUTING_KEY, csv_body, in_query, json_body, takes
from svmserve.scoring import RowsRequest
from svmserve.scoring.parameters import DecisionFunction, Explain, Parameters, Predict, PredictProba
from svmserve.scoring.rows import LINES

Cell = float | str | bool | list[float] | None
Row = list[Cell] | SparseRow | dict[str, Cell] | str

router = ScoringRouter(tags=["Scoring"])


class Instances(BaseModel):
    model_config = ConfigDict(extra="forbid")

    instances: list[Row] = Field(
        min_length=1,
        description="Rows: lists in the training columns' order, objects by column name, sparse, or a lone text.",
    )
    ids: list[str | int | None] | None = Field(None, description="A name for each row, kept in the prediction log.")


class FromModel(BaseModel):
    model: str
    version: int


class RejectedRow(BaseModel):
    row: int = Field(description="Its place among the answers, from 0.")
    reason: str
    cells: list[Any] | dict[str, Any] = Field([], description="As sent: by name, or in the order of input_columns.")
    text: str = Field("", description="In place of cells, for what could not be read as a row.")


class _Scored(FromModel):
    warnings: list[str] = Field([], description="Imputed cells and unseen categories. Left out if there are none.")
    kept: dict[str, list[Any]] = Field({}, description="The cells of each column asked for with keep.")
    rejects: list[RejectedRow] = Field([], description="With rejects=true: each row that has no answer.")
    input_columns: list[str] = Field([], description="Beside rejects, the names in a file's header.")


class _Labelled(_Scored):
    predictions: list[Label | None] = Field(
        description="Labels as they were trained, numbers, or -1 for an anomaly; null for a row with no value at all."
    )
    scores: list[float | list[float] | None] = Field([], description="With scores=true: as from /decision_function.")
    classes: list[Label] | None = Field(None, description="Given with scores, and beside a null prediction.")


class _Reasons(BaseModel):
    """Given by /explain, and with explain=true."""

    columns: list[str] | None = Field(None, description="The model's input columns; null for a wide sparse model.")
    base: float | list[float | None] = Field(
        0, description="Add a row's contributions to get its score. With more than two classes, one for each row."
    )
    contributions: list[list[float] | SparseRow | None] = Field(
        [], description="Shapley values, rows by columns. For a wide sparse model, at each row's own indices."
    )
    width: int | None = Field(None, description="For a wide sparse model: how many columns it has.")
    method: Method = Field("exact", description="A few kernels, such as the sigmoid, are sampled.")
    reference: ReferenceName = Field("training rows", description="What base is the mean score of.")
    compared: list[list[Label] | None] = Field(
        [], description="With more than two classes: the predicted class and the runner-up, whose score is explained."
    )
    words: list[dict[str, dict[str, float]]] = Field(
        [], description="For each row and text column, the row's own words that moved its score most."
    )


class Predictions(_Reasons, _Labelled):
    intervals: list[list[float] | None] = Field([], description="With interval: a low and a high for each row.")


class Scores(_Scored):
    scores: list[float | list[float] | None] = Field(
        description="With two classes, one score a row, and positive means classes[1]. With more, a list a row."
    )
    classes: list[Label] | None
    pairs: list[list[Label]] = Field([], description="For ovo: positive means the first class of the pair.")


class Probabilities(_Reasons, _Labelled):
    probabilities: list[list[float] | None] = Field(description="In the order of classes.")
    classes: list[Label]


def _documented(parameters: type[Parameters]) -> dict[str, Any]:
    example = {"instances": NEW_ROWS} | ({"ids": NEW_IDS} if parameters is Predict else {})
    content = {
        "application/json": json_body(Instances, example),
        "text/csv": csv_body(NEW_ROWS),
        "application/x-npy": BINARY,
        "application/octet-stream": BINARY,
    }
    lines = {"schema": {"type": "string", "description": "For a file of any size: one JSON answer a line, by batch."}}
    answers = {LINES.decode(): lines}
    if parameters is not DecisionFunction:
        sheet = "As `svmserve predict` writes it. X-Model-Version has the version, and X-Warnings a JSON list."
        answers[CSV.decode()] = {"schema": {"type": "string", "description": sheet}}
    asked = [*in_query(parameters), ROUTING_KEY]
    return takes(content) | {"parameters": asked, "responses": {"200": {"content": answers}}}


@router.scores("/predict", response_model=Predictions, openapi_extra=_documented(Predict))
def predict(call: CallDep) -> RowsRequest:
    """Predict a label or a number for each row.

    A row is an object by column name, or a list in the training columns' order. `null` is an empty cell.
    `ids` is optional: it names the rows, so that their true labels can be matched to them later.
    To score a file, change the list beside **Request body** to `application/octet-stream`.
    """
    return _request(Predict, call.scope["query_string"], call.media_type, call.headers.get(b"accept", b""))


@router.scores("/decision_function", response_model=Scores, openapi_extra=_documented(DecisionFunction))
def decision_function(call: CallDep) -> RowsRequest:
    """Give the signed scores behind the predictions."""
    return _request(DecisionFunction, call.scope["query_string"], call.media_type, call.headers.get(b"accept", b""))


@router.scores("/predict_proba", response_model=Probabilities, openapi_extra=_documented(PredictProba))
def predict_proba(call: CallDep) -> RowsRequest:
    """Give each class's probability. It needs a classifier that was trained with `probability`."""
    return _request(PredictProba, call.scope["query_string"], call.media_type, call.headers.get(b"accept", b""))


@router.scores("/explain", response_model=Predictions, openapi_extra=_documented(Explain))
def explain(call: CallDep) -> RowsRequest:
    """Say how much each column added to each row's score.

    The answer is that of `/predict`, with Shapley values: `base` plus a row's `contributions` is its score.
    """
    return _request(Explain, call.scope["query_string"], call.media_type, call.headers.get(b"accept", b""))


@lru_cache(maxsize=256)
def _request(parameters: type[Parameters], query: bytes, media_type: bytes, accept: bytes) -> RowsRequest:
    pairs = parse_qsl(query.decode(errors="replace"), keep_blank_values=True)
    if accept == CSV and parameters is not DecisionFunction:
        return CsvRequest.of(parameters.from_query(pairs), media_type, LINES)
    return RowsRequest.of(parameters.from_query(pairs), media_type, accept)
