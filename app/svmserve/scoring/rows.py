"""Rows as JSON or as a file, answered with predictions, scores, probabilities, intervals or explanations."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import msgspec

from svmcore.data import Limits, ReadOptions, Table
from svmcore.model import Model, Shape
from svmcore.preprocessing import Findings
from svmcore.readers import read_table
from svmcore.readers.signatures import GZIP
from svmserve.errors import Invalid, Unsupported
from svmserve.monitoring.ids import Ids, as_ids
from svmserve.monitoring.observation import Observation
from svmserve.registry import Loaded
from svmserve.results import Answers
from svmserve.scoring import bodies, rejects
from svmserve.scoring.effort import (
    QUICK_BYTES,
    Body,
    Effort,
    explaining_effort,
    file_effort,
    head,
    json_effort,
    json_table_effort,
    size_of,
    whole,
)
from svmserve.scoring.parameters import Parameters
from svmserve.scoring.request import Answer, ScoringLimits
from svmserve.scoring.scores import Content, Scores, kept_cells

LINES, ANY_FILE = b"application/x-ndjson", b"application/octet-stream"

_ARRAY = b"application/x-npy"
_FILE_NAMES = {
    b"text/csv": "body.csv",
    b"text/tab-separated-values": "body.tsv",
    _ARRAY: "body.npy",
    ANY_FILE: "body",
}
_BY_ROW = ("predictions", "probabilities", "scores", "intervals", "contributions", "compared", "words", "rejects")
# A row that is set aside takes about a kilobyte until its batch is answered.
_MOST_REJECTS = 1 << 16
# A kept cell can be of any type that a file has.
_encode = msgspec.json.Encoder(enc_hook=str).encode


@dataclass(frozen=True, slots=True)
class RowsRequest:
    """A body whose `media_type` is not a file's is JSON. With `lines`, each batch is answered on a line of its own."""

    parameters: Parameters
    media_type: bytes
    lines: bool
    model: str | None
    version: str
    shape: Shape
    scores: bool
    batched: bool
    as_table: bool
    """Whether the rows go through a `Table`. Plain JSON rows and arrays are encoded sooner without one."""
    interval: float | None
    explain: bool
    file_name: str | None = None
    """What messages call a file that is no request's body."""

    @classmethod
    def of(cls, parameters: Parameters, media_type: bytes, accept: bytes = b"") -> "RowsRequest":
        if media_type == b"multipart/form-data":
            raise Unsupported("send the file as the body itself: curl --data-binary @rows.csv -H Content-Type:text/csv")
        lines, is_file = LINES in accept.lower(), media_type in _FILE_NAMES
        reading = any(getattr(parameters, name) is not None for name in ReadOptions.model_fields)
        shape: Shape = getattr(parameters, "shape", "ovr")
        scores = getattr(parameters, "scores", False)
        as_table = (is_file and media_type != _ARRAY) or lines or reading or parameters.rejects
        as_table = as_table or bool(parameters.keep or parameters.ids)
        name, version = parameters.model, parameters.version
        interval, explain = getattr(parameters, "interval", None), getattr(parameters, "explain", False)
        return cls(
            parameters, media_type, lines, name, version, shape, scores, lines and is_file, as_table, interval, explain
        )

    def effort(self, model: Model, body: Body) -> Effort:
        # A bad row of two bytes has a reason of two hundred.
        if self.parameters.rejects and size_of(body) > QUICK_BYTES:
            return Effort.HEAVY
        judge = file_effort if self.media_type in _FILE_NAMES else json_table_effort if self.as_table else json_effort
        extra = model.spread.cost if self.interval and model.spread else 0.0
        effort = judge(model, body, self._width(model), extra=extra + model.explainer.cost if self.explain else extra)
        if self.explain and effort is not Effort.HEAVY:
            return explaining_effort(model, body)
        return Effort.MODERATE if self.as_table and effort is Effort.QUICK else effort

    def parts(self, loaded: Loaded, body: Body, limits: ScoringLimits, seen: Observation | None) -> Iterator[Answer]:
        if not self.as_table:
            model = loaded.model
            rows, ids = self._rows(model, body, limits)
            limits.check(model, len(rows), self._width(model))
            content = self._score(loaded, rows, ids, seen).content(self.parameters.output, self.shape)
            yield Answer(_encode(content), len(rows))
            return
        count, contents = 0, []
        for batch, scores in self._scored_batches(loaded, body, limits, seen):
            content, count = self._batch_content(batch, scores), count + len(batch)
            if self.lines:
                yield Answer(_encode(content) + b"\n", len(batch), LINES)
            else:
                contents.append(content)
        if contents:
            yield Answer(_encode(_joined(contents)), count)

    def answers(self, loaded: Loaded, body: Body, limits: ScoringLimits, seen: Observation | None) -> Iterator[Answers]:
        """As `parts`, with each batch's answers as arrays, for a caller that writes them in a form of its own."""
        for batch, scores in self._scored_batches(loaded, body, limits, seen):
            aside = rejects.rejects_of(batch, scores.scored.empty) if self.parameters.rejects else []
            yield scores.answers(batch, self.parameters.keep, aside)

    def inputs(self, model: Model, body: Body, limits: ScoringLimits) -> Iterator[Any]:
        if self.as_table:
            return self._batches(model, self._source(body)[0], limits)
        return iter([self._rows(model, body, limits)[0]])

    def _width(self, model: Model) -> int:
        width = model.width(self.parameters.output, self.shape) + len(self.parameters.keep)
        width += 2 * bool(self.interval) + (model.explainer.width if self.explain else 0)
        return width + model.width("decision_function") if self.scores else width

    def _rows(self, model: Model, body: Body, limits: ScoringLimits) -> tuple[Any, Ids | None]:
        if self.media_type != _ARRAY:
            return bodies.instances(whole(body), model.encoder.n_inputs if model.encoder.numeric else None)
        table = read_table(body, name=_FILE_NAMES[_ARRAY], limits=limits.whole, expect=model.encoder.expected)
        table.dialect = table.dialect.found(format="memory")
        return table.matrix if table.matrix is not None and not table.sparse and not table.named else table, None

    def _source(self, body: Body) -> tuple[Any, Ids | None]:
        """The file, or else the JSON rows and any ids that came beside them."""
        if self.media_type in _FILE_NAMES:
            return body, None
        source, ids = bodies.instances(whole(body), None, self.parameters.rejects)
        if ids is not None and self.parameters.ids:
            raise Invalid("the body has ids, and the query names a column of them: keep one")
        return source, ids

    def _batches(self, model: Model, source: Any, limits: ScoringLimits) -> Iterator[Table]:
        name = self.file_name or _FILE_NAMES.get(self.media_type)
        bounds = limits.batched if self.batched else limits.whole
        if name and not self.batched:
            _check_unpacked(source, bounds)
        for batch in model.encoder.read(
            source, self.parameters, name=name, limits=bounds, lenient=self.parameters.rejects
        ):
            if self.media_type == _ARRAY:
                batch.dialect = batch.dialect.found(format="memory")  # only a file may hold the target too
            yield batch

    def _scored_batches(
        self, loaded: Loaded, body: Body, limits: ScoringLimits, seen: Observation | None
    ) -> Iterator[tuple[Table, Scores]]:
        model, findings, count = loaded.model, Findings(), 0
        width, (source, ids) = self._width(model), self._source(body)
        step = limits.most_rows(model, width)
        step = min(step, _MOST_REJECTS) if self.parameters.rejects else step
        for batch in self._batches(model, source, limits):
            if not self.lines:
                limits.check(model, count := count + len(batch), width)
            for start in range(0, len(batch), step):
                part = batch.take(slice(start, start + step)) if len(batch) > step else batch
                yield part, self._score(loaded, part, self._ids(part, ids), seen, findings)

    def _ids(self, batch: Table, sent: Ids | None) -> Ids | None:
        if self.parameters.ids:
            cells = batch.cells(self.parameters.ids)
            try:
                return as_ids(cells, len(batch), batch.start + int(batch.rows[0]))
            except Invalid:
                if not self.parameters.rejects:
                    raise
                return rejects.usable_ids(batch, cells)
        return None if sent is None else [sent[batch.start + row] for row in batch.rows.tolist()]

    def _score(
        self, loaded: Loaded, rows: Any, ids: Ids | None, seen: Observation | None, findings: Findings | None = None
    ) -> Scores:
        model = loaded.model
        encoded = model.encoder.encode(rows, findings)
        scored = model.score(encoded, self.parameters.output, self.shape)
        margins = model.score(encoded, "decision_function") if self.scores else None
        intervals = model.intervals_of(encoded, self.interval, scored) if self.interval else None
        explanation = model.explanation_of(encoded) if self.explain else None
        if seen is not None:
            seen.add(model, rows, ids, encoded, scored, margins, self.shape)
        return Scores(loaded, scored, margins, intervals, explanation)

    def _batch_content(self, batch: Table, scores: Scores) -> Content:
        content = scores.content(self.parameters.output, self.shape)
        if kept := {batch.names[j]: kept_cells(batch, j) for j in map(batch.find, self.parameters.keep)}:
            content["kept"] = kept
        if self.parameters.rejects:
            content |= rejects.as_json(batch, rejects.rejects_of(batch, scores.scored.empty))
        return content


def _check_unpacked(body: Body, limits: Limits) -> None:
    """Unpacking is far quicker than scoring, so a gzip file past the limit is refused before any row is scored."""
    if head(body, len(GZIP)) == GZIP:
        # The reader explains a damaged file.
        with (
            suppress(OSError, EOFError, zlib.error),
            gzip.open(BytesIO(body) if isinstance(body, bytes) else body) as file,
        ):
            limits.check_bytes(file.seek(limits.bytes + 1))


def _joined(contents: list[Content]) -> Content:
    """One answer from those of a file's batches. The last one's warnings cover them all."""
    first, *rest = contents
    for content in rest:
        for name in (*_BY_ROW, "base") if "compared" in first else _BY_ROW:
            first.get(name, []).extend(content.pop(name, ()))
        for name, cells in content.pop("kept", {}).items():
            first["kept"][name] += cells
        first |= content
    return first
