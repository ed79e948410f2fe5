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
from svmserve.scoring import bodies
from svmserve.scoring.effort import Body, Effort, explaining_effort, file_effort, head, json_effort, whole
from svmserve.scoring.parameters import Parameters
from svmserve.scoring.request import Answer, ScoringLimits

LINES = b"application/x-ndjson"

_ARRAY = b"application/x-npy"
_FILE_NAMES = {
    b"text/csv": "body.csv",
    b"text/tab-separated-values": "body.tsv",
    _ARRAY: "body.npy",
    b"application/octet-stream": "body",
}
_BY_ROW = ("predictions", "probabilities", "scores", "intervals", "contributions", "compared", "words")
# A kept cell can be of any type that a file has.
_encode = msgspec.json.Encoder(enc_hook=str).encode

Content = dict[str, Any]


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

    @classmethod
    def of(cls, parameters: Parameters, media_type: bytes, accept: bytes = b"") -> "RowsRequest":
        if media_type == b"multipart/form-data":
            raise Unsupported("send the file as the body itself: curl --data-binary @rows.csv -H Content-Type:text/csv")
        lines, is_file = LINES in accept.lower(), media_type in _FILE_NAMES
        reading = any(getattr(parameters, name) is not None for name in ReadOptions.model_fields)
        shape: Shape = getattr(parameters, "shape", "ovr")
        scores = getattr(parameters, "scores", False)
        as_table = (is_file and media_type != _ARRAY) or lines or reading or bool(parameters.keep or parameters.ids)
        name, version = parameters.model, parameters.version
        interval, explain = getattr(parameters, "interval", None), getattr(parameters, "explain", False)
        return cls(
            parameters, media_type, lines, name, version, shape, scores, lines and is_file, as_table, interval, explain
        )

    def effort(self, model: Model, body: Body) -> Effort:
        judge = file_effort if self.media_type in _FILE_NAMES else json_effort
        extra = model.spread.cost if self.interval and model.spread else 0.0
        effort = judge(model, body, self._width(model), extra=extra + model.explainer.cost if self.explain else extra)
        if self.explain and effort is not Effort.HEAVY:
            return explaining_effort(model, body)
        return Effort.MODERATE if self.as_table and effort is Effort.QUICK else effort

    def parts(self, loaded: Loaded, body: Body, limits: ScoringLimits, seen: Observation | None) -> Iterator[Answer]:
        model, width = loaded.model, self._width(loaded.model)
        if not self.as_table:
            rows, ids = self._rows(model, body, limits)
            limits.check(model, len(rows), width)
            yield Answer(_encode(self._content(loaded, rows, ids, seen)), len(rows))
            return
        findings, count, contents = Findings(), 0, []
        source, ids = self._source(body)
        for batch in self._batches(model, source, limits):
            if self.lines:
                step = limits.most_rows(model, width)
                for start in range(0, len(batch), step):
                    part = batch.take(slice(start, start + step)) if len(batch) > step else batch
                    content = self._batch_content(loaded, part, ids, seen, findings)
                    yield Answer(_encode(content) + b"\n", len(part), LINES)
            else:
                limits.check(model, count := count + len(batch), width)
                contents.append(self._batch_content(loaded, batch, ids, seen, findings))
        if contents:
            yield Answer(_encode(_joined(contents)), count)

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
        source, ids = (body, None) if self.media_type in _FILE_NAMES else bodies.instances(whole(body), None)
        if ids is not None and self.parameters.ids:
            raise Invalid("the body has ids, and the query names a column of them: keep one")
        return source, ids

    def _batches(self, model: Model, source: Any, limits: ScoringLimits) -> Iterator[Table]:
        name = _FILE_NAMES.get(self.media_type)
        bounds = limits.batched if self.batched else limits.whole
        if name and not self.batched:
            _check_unpacked(source, bounds)
        for batch in model.encoder.read(source, self.parameters, name=name, limits=bounds):
            if self.media_type == _ARRAY:
                batch.dialect = batch.dialect.found(format="memory")  # only a file may hold the target too
            yield batch

    def _batch_content(
        self, loaded: Loaded, batch: Table, ids: Ids | None, seen: Observation | None, findings: Findings
    ) -> Content:
        kept = {batch.names[j]: batch.cells(batch.names[j]) for j in map(batch.find, self.parameters.keep)}
        if self.parameters.ids:
            ids = as_ids(batch.cells(self.parameters.ids), len(batch), batch.start + int(batch.rows[0]))
        elif ids is not None:
            ids = [ids[batch.start + row] for row in batch.rows.tolist()]
        content = self._content(loaded, batch, ids, seen, findings)
        return content | {"kept": kept} if kept else content

    def _content(
        self, loaded: Loaded, rows: Any, ids: Ids | None, seen: Observation | None, findings: Findings | None = None
    ) -> Content:
        model, output = loaded.model, self.parameters.output
        encoded = model.encoder.encode(rows, findings)
        scored = model.score(encoded, output, self.shape)
        scores = model.score(encoded, "decision_function") if self.scores else None
        content: Content = {"model": loaded.name, "version": loaded.version}
        if output != "decision_function":
            content["predictions"] = scored.predictions()
        if output != "predict":
            content["probabilities" if output == "predict_proba" else "scores"] = scored.numbers()
        if scores is not None:
            content["scores"] = scores.numbers()
        if self.interval:
            content["intervals"] = scored.by_row(model.intervals_of(encoded, self.interval, scored))
        if self.explain:
            content |= model.explanation_of(encoded).to_json(scored.empty)
        # Beside a null prediction, they tell a missing label from a missing number.
        if output != "predict" or self.scores or scored.empty:
            content["classes"] = scored.classes
        if self.shape == "ovo" and model.machine.n_classes > 2:
            content["pairs"] = model.pairs
        if scored.warnings:
            content["warnings"] = scored.warnings
        if seen is not None:
            seen.add(model, rows, ids, encoded, scored, scores, self.shape)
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
