"""What a version's pages take from its model file, which never changes."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median_low
from typing import Any

from svmcore.model import Model
from svmcore.preprocessing import ColumnInfo, Numeric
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
    """`fills` has what stands in for an empty cell, by the position of each numeric column that imputes one."""

    report: Report
    schema: tuple[ColumnInfo, ...]
    n_inputs: int
    example: Any
    inputs: list[Input]
    fills: dict[int, float]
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
            _inputs(model),
            {j: fill for one in encoder.features if isinstance(one, Numeric) for j, fill in _fills(one)},
            tuple(model.classes or ()),
            model.has_probabilities,
            model.has_intervals,
        )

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
    """A version's report as one file, which has no script."""
    address = f"{origin or 'http://127.0.0.1:8000'}/predict?model={name}&version={version.version}"
    return render(
        "version",
        root=None,
        refreshing=False,
        keyed=True,
        address=shlex.quote(address),
        state=ModelState(name, aliases=dict(aliases)),
        version=version,
        view=View.of(model),
        drawn=lambda: Pictures.of(model),
    )


def _inputs(model: Model) -> list[Input]:
    """A number starts at its column's median. A mean may be a value that no row can have, such as 0.16 children."""
    encoder, example = model.encoder, model.example()
    used = [(j, column) for j, column in enumerate(encoder.columns) if column.kind != "unused"]
    if len(used) > _MOST_FIELDS:
        return []
    numeric = any(column.kind == "numeric" for _, column in used)
    quantiles = encoder.decode(model.reference.rows) if numeric and model.reference else []
    inputs = []
    for j, column in used:
        key = column.name if encoder.named else j
        values = [row[key] for row in quantiles if column.kind == "numeric" and row[key] is not None]
        inputs.append(_input(j, column, median_low(values) if values else example[key]))
    return inputs


def _fills(numeric: Numeric) -> list[tuple[int, float]]:
    """Not a fill beyond the trained range, which is there to make an empty cell unusual."""
    fills = zip(numeric.inputs, numeric.fill.tolist(), strict=True)
    return [one for slot, one in enumerate(fills) if not len(numeric.high) or one[1] <= numeric.high[slot]]


def _input(position: int, column: ColumnInfo, cell: Any) -> Input:
    if isinstance(cell, list):
        value = json.dumps(cell)
    elif isinstance(cell, float) and column.kind == "numeric":
        value = f"{cell:.6g}" if abs(cell) < 1e5 else f"{cell:.15g}"
    else:
        value = "" if cell is None else summary.label(cell)
    return Input(position, column.name, column.kind, value, column.levels if len(column.levels) <= _MOST_LEVELS else ())
