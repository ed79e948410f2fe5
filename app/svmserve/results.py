"""What the client returns, and the commands when they work offline."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from svmcore.explanation import Explanation
from svmcore.report import Label, Report
from svmserve.records import Canary, Event, Version


class ModelInfo(BaseModel):
    """A model's versions and aliases. A listing has no `history`, and has `error` for a model that cannot be read."""

    name: str
    versions: list[Version] = []
    aliases: dict[str, int] = {}
    canary: Canary | None = None
    history: list[Event] = []
    error: str | None = None


class VersionInfo(Version):
    aliases: list[str]
    example: Any
    options: dict[str, Any]
    report: Report


class NewVersion(BaseModel):
    model: str
    version: int
    live: bool
    warnings: list[str] = []
    """Among them, why it did not go live."""


class Trained(NewVersion):
    report: Report


@dataclass(frozen=True, slots=True)
class Reject:
    """A row that was set aside. It has its `cells` by column, or else the `text` that could not be read as a row."""

    row: int
    """Its place among the answers, from 0."""
    reason: str
    cells: dict[str, Any] | None = None
    text: str | None = None


@dataclass(frozen=True)
class Answers:
    """One version's answers, in the rows' order. A row with no value at all has None as a label, and else NaN."""

    model: str
    version: int
    predictions: NDArray[Any] | None
    """None for decision_function."""
    values: NDArray[Any] | None
    """Scores or probabilities; None for predict."""
    classes: list[Label] | None
    """The labels that the columns of `values` stand for."""
    warnings: tuple[str, ...]
    """Of a file's batches, each has those of all the rows so far."""
    scores: NDArray[Any] | None = None
    """The decision function's values, where they were asked for beside predictions."""
    kept: dict[str, Any] = field(default_factory=dict)
    """The input's own cells, for the columns that were asked for."""
    intervals: NDArray[np.float64] | None = None
    """A low and a high for each row, where they were asked for."""
    explanation: Explanation | None = None
    rejects: list[Reject] = field(default_factory=list)
    """Where bad rows were to be set aside: each row that has no answer."""


def decoded_answers(parts: list[Any]) -> Answers:
    """From a scoring route's JSON: one answer, or those for a file's batches."""
    last, classes = parts[-1], next(filter(None, (part.get("classes") for part in parts)), None)

    def joined(field: str) -> list[Any]:
        return [row for part in parts for row in part[field]]

    def numbers(field: str, width: int) -> NDArray[np.float64] | None:
        blank = [None] * width if width else None
        return np.array([blank if row is None else row for row in joined(field)], np.float64) if field in last else None

    k = len(classes or ())
    scores = numbers("scores", 0 if k <= 2 else len(last.get("pairs", range(k))))
    notes = tuple(last.get("warnings", ()))
    rejects = [_reject(one, part.get("input_columns")) for part in parts for one in part.get("rejects", ())]
    if "predictions" not in last:
        return Answers(last["model"], last["version"], None, scores, classes, notes, rejects=rejects)
    labels, values = label_array(joined("predictions"), bool(classes)), numbers("probabilities", k)
    explanation = Explanation.joined(list(map(Explanation.from_json, parts))) if "contributions" in last else None
    extras = last.get("kept", {}), numbers("intervals", 2), explanation, rejects
    return Answers(last["model"], last["version"], labels, values, classes, notes, scores, *extras)


def _reject(sent: dict[str, Any], names: list[str] | None) -> Reject:
    if isinstance(cells := sent.get("cells"), list):
        cells = dict(zip(names or map(str, range(len(cells))), cells, strict=True))
    return Reject(sent["row"], sent["reason"], cells, sent.get("text"))


def label_array(labels: list[Any], classes: bool) -> NDArray[Any]:
    """Predictions as `Model.predict` gives them: labels, with None for no answer; or numbers, with NaN."""
    kinds = set(map(type, labels))
    if type(None) in kinds:
        return np.array(labels, object if classes else float)
    return np.array(labels, object if str in kinds else None)
