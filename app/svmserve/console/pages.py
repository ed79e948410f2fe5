"""What a version's pages take from its model file, which never changes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from svmcore.model import Model
from svmcore.preprocessing import ColumnInfo
from svmcore.report import Label, Report, ThresholdMetrics
from svmserve import summary
from svmserve.console import charts, tables
from svmserve.console.boundary import boundary_chart
from svmserve.console.effects import Effect, effects
from svmserve.console.rendering import render
from svmserve.records import Version
from svmserve.registry import ModelState

# Past these, a row is typed as JSON, and a level as text.
_MOST_FIELDS, _MOST_LEVELS = 120, 300


@dataclass(frozen=True)
class Input:
    """A field of the form for one row."""

    position: int
    name: str
    kind: str
    value: str
    levels: tuple[str, ...]


@dataclass(frozen=True)
class View:
    report: Report
    schema: tuple[ColumnInfo, ...]
    n_inputs: int
    example: Any
    classes: tuple[Label, ...]
    probabilities: bool
    intervals: bool

    @classmethod
    def of(cls, model: Model) -> "View":
        encoder = model.encoder
        return cls(
            model.report,
            encoder.columns,
            encoder.n_inputs,
            model.example(),
            tuple(model.classes or ()),
            model.has_probabilities,
            model.has_intervals,
        )

    @property
    def inputs(self) -> list[Input]:
        used = [(j, column) for j, column in enumerate(self.schema) if column.kind != "unused"]
        if len(used) > _MOST_FIELDS:
            return []
        named = isinstance(self.example, dict)
        return [_input(j, column, self.example[column.name if named else j]) for j, column in used]

    def setup(self, name: str, version: int) -> dict[str, Any]:
        """What the script needs to call this version. `width` is that of a row whose columns have no names."""
        return {
            "model": name,
            "version": version,
            "type": self.report.type,
            "classes": self.classes,
            "positive": self.report.positive,
            "probabilities": self.probabilities,
            "intervals": self.intervals,
            "columns": [{"position": one.position, "name": one.name, "kind": one.kind} for one in self.inputs] or None,
            "width": None if self.schema and isinstance(self.example, dict) else self.n_inputs,
            "sparse": not self.schema,
            "unused": list(self.report.left_out)[:_MOST_FIELDS],
        }


@dataclass(frozen=True)
class Pictures:
    importance: charts.Bars | None
    boundary: charts.Chart | None
    effects: dict[str, Effect]
    residuals: charts.Chart | None
    confusion: tables.HeatMap | None
    thresholds: list[ThresholdMetrics]
    search: tables.HeatMap | None

    @classmethod
    def of(cls, model: Model) -> "Pictures":
        report, validation, boundary = model.report, model.report.validation, boundary_chart(model)
        return cls(
            charts.importance_bars(report.importance or {}),
            boundary,
            {} if boundary else effects(model),
            charts.residual_chart(validation) if validation else None,
            tables.confusion(validation) if validation else None,
            tables.thresholds(report),
            tables.search(report.tuning) if report.tuning else None,
        )


def report_page(name: str, version: Version, aliases: Mapping[str, int], model: Model, origin: str | None) -> str:
    """A version's report as one file."""
    return render(
        "version",
        root=None,
        refreshing=False,
        keyed=True,
        origin=origin or "http://127.0.0.1:8000",
        state=ModelState(name, aliases=dict(aliases)),
        version=version,
        view=View.of(model),
        drawn=lambda: Pictures.of(model),
    )


def _input(position: int, column: ColumnInfo, cell: Any) -> Input:
    if isinstance(cell, list):
        value = json.dumps(cell)
    elif isinstance(cell, float) and column.kind == "numeric":
        value = f"{cell:.6g}" if abs(cell) < 1e5 else f"{cell:.15g}"
    else:
        value = "" if cell is None else summary.label(cell)
    return Input(position, column.name, column.kind, value, column.levels if len(column.levels) <= _MOST_LEVELS else ())
