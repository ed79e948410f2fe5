"""What a model gave for some rows, in its two forms: the fields of a JSON answer, and arrays."""

from datetime import UTC
from typing import Any

import msgspec

from svmcore.arrays import Floats
from svmcore.data import Table
from svmcore.data.cells import PADDING
from svmcore.explanation import Explanation
from svmcore.model import Output, Scored, Shape
from svmserve.registry import Loaded
from svmserve.results import Answers, Reject

Content = dict[str, Any]


class Scores(msgspec.Struct, gc=False):
    """`margins` are the decision function's values, where they were asked for beside predictions."""

    loaded: Loaded
    scored: Scored
    margins: Scored | None
    intervals: Floats | None
    explanation: Explanation | None

    def content(self, output: Output, shape: Shape) -> Content:
        loaded, scored = self.loaded, self.scored
        content: Content = {"model": loaded.name, "version": loaded.version}
        if output != "decision_function":
            content["predictions"] = scored.predictions()
        if output != "predict":
            content["probabilities" if output == "predict_proba" else "scores"] = scored.numbers()
        if self.margins is not None:
            content["scores"] = self.margins.numbers()
        if self.intervals is not None:
            content["intervals"] = scored.by_row(self.intervals)
        if self.explanation is not None:
            content |= self.explanation.to_json(scored.empty)
        # Beside a null prediction, they tell a missing label from a missing number.
        if output != "predict" or self.margins is not None or scored.empty:
            content["classes"] = scored.classes
        if shape == "ovo" and loaded.model.machine.n_classes > 2:
            content["pairs"] = loaded.model.pairs
        if scored.warnings:
            content["warnings"] = scored.warnings
        return content

    def answers(self, batch: Table, keep: tuple[str, ...], rejects: list[Reject]) -> Answers:
        scored = self.scored
        return Answers(
            model=self.loaded.name,
            version=self.loaded.version,
            predictions=None if scored.predicted is None else scored.prediction_array(),
            values=None if scored.values is None else scored.number_array(),
            classes=scored.classes,
            warnings=scored.warnings,
            scores=None if self.margins is None else self.margins.number_array(),
            kept={batch.names[j]: _kept(batch, j) for j in map(batch.find, keep)},
            intervals=self.intervals,
            explanation=self.explanation,
            rejects=rejects,
        )


def kept_cells(batch: Table, position: int) -> list[Any]:
    """A column's cells for the caller to join on. A time that had a zone still has one."""
    cells = batch.cells(batch.names[position])
    return [cell and cell.replace(tzinfo=UTC) for cell in cells] if batch.column(position).is_utc else cells


def _kept(batch: Table, position: int) -> Any:
    """As `kept_cells`, but text and integers stay in Arrow: a million Python objects take longer than scoring."""
    import pyarrow as pa
    import pyarrow.compute as pc

    column = batch.column(position)
    if column.is_mixed or not (column.is_text or column.cells.type == pa.int64()):
        return kept_cells(batch, position)
    cells = column.cells if batch.subset is None else column.cells.take(batch.subset)
    return pc.utf8_trim(cells, PADDING) if batch.is_text and column.is_text else cells
