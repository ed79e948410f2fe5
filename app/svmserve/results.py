"""What the client returns, and the commands when they work offline."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from svmcore.report import Label, Report
from svmserve.registry import Event, Version


class ModelInfo(BaseModel):
    """A model's versions and aliases. A listing has no `history`, and has `error` for a model that cannot be read."""

    name: str
    versions: list[Version] = []
    aliases: dict[str, int] = {}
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


class Trained(NewVersion):
    report: Report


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


def label_array(labels: list[Any]) -> NDArray[Any]:
    """Predictions as an array that keeps their type."""
    kinds = set(map(type, labels))
    return np.array(labels, float if kinds <= {float, type(None)} else None if kinds in ({int}, {bool}) else object)
