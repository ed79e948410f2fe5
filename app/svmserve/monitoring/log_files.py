"""The prediction log's files: their names, their columns, and a request's rows on their way into one."""

import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import msgspec
import numpy as np

from svmcore.data import Table
from svmcore.model import Model, Scored
from svmcore.report import Label
from svmserve.errors import Damaged, LaterFormat

FORMAT = 1
_KEY = b"svmserve"
# What a row takes in memory beside its texts: their objects, and its answer's.
_ROW_BYTES = 200
_NAME = re.compile(r"([0-9]{1,18})-([0-9]{1,11})-([0-9]{1,11})-([0-9a-f]+)-([0-9]{1,18})-([0-9]{1,18})\.parquet")

# A cell can be of any type that a file has.
_encode = msgspec.json.Encoder(enc_hook=str).encode


class LogFile(NamedTuple):
    """A file's name: its rows date from `start` to `end`, and it joins its writer's files `first` to `last`."""

    version: int
    start: int
    end: int
    writer: str
    first: int
    last: int

    @classmethod
    def listed(cls, names: Iterable[str]) -> list[Self]:
        found = filter(None, map(_NAME.fullmatch, names))
        return [cls(int(one[1]), int(one[2]), int(one[3]), one[4], int(one[5]), int(one[6])) for one in found]

    def key(self, model: str) -> str:
        return f"{model}/{'-'.join(map(str, self))}.parquet"


class Labels(msgspec.Struct, frozen=True):
    """What a file says of its version, so that its answers can be judged after the version is deleted."""

    classes: tuple[Label, ...] | None
    positive: Label | None
    missing: tuple[str, ...] | None = None
    """The targets that mean no value, if training was told."""
    format: Literal[1] = 1

    @classmethod
    def of(cls, model: Model) -> "Labels":
        if model.report.type == "one_class":
            return cls((-1, 1), -1)
        return cls(None if model.classes is None else tuple(model.classes), model.report.positive, model.spec.missing)

    @classmethod
    def from_schema(cls, schema: Any) -> "Labels":
        try:
            stored = msgspec.json.decode((schema.metadata or {})[_KEY])
            if stored["format"] > FORMAT:
                raise LaterFormat(f"it has format {stored['format']}, and this release reads up to {FORMAT}")
            return msgspec.convert(stored, cls)
        except (msgspec.DecodeError, LookupError, TypeError):
            raise Damaged("it does not say which classes its version has") from None

    def schema(self) -> Any:
        import pyarrow as pa

        numbers = pa.list_(pa.float64())
        columns = {
            "time": pa.timestamp("us", "UTC"),
            "request_id": pa.string(),
            "version": pa.int64(),
            "id": pa.string(),
            "prediction": pa.array(self.classes).type if self.classes else pa.float64(),
            "scores": numbers,
            "probabilities": numbers,
            "input": pa.large_string(),
        }
        return pa.schema(columns, {_KEY: msgspec.json.encode(self)})


@dataclass(slots=True)
class LogRows:
    """One request's rows. Given a `spool`, they go to that Parquet file batch by batch instead of staying here."""

    request_id: str
    version: int
    spool: Path | None = None
    time: float = field(default_factory=time.time)
    columns: tuple[list[Any], ...] = field(default_factory=lambda: ([], [], [], [], []))
    """The schema's, from `id` on."""
    nbytes: int = 0
    failed: bool = False
    _writer: Any = None

    def add(self, model: Model, rows: Any, ids: Any, predicted: Any, scored: Scored, scores: Scored | None) -> None:
        inputs = list(map(_encode, _as_sent(model, rows)))
        nothing = [None] * len(inputs)
        margins, chances = (scored, None) if scored.predicted is None else (scores, scored)
        labels = Scored(predicted, None, model.classes, (), scored.empty).predictions()
        numbers = [nothing if own is None or own.values is None else _lists(own) for own in (margins, chances)]
        for column, cells in zip(self.columns, (ids or nothing, labels, *numbers, inputs), strict=True):
            column += cells
        widths = sum(own.values.size for own in (margins, chances) if own is not None and own.values is not None)
        self.nbytes += sum(map(len, inputs)) + sum(map(len, filter(None, ids or ())))
        self.nbytes += _ROW_BYTES * len(inputs) + 32 * widths
        if self.spool is not None:
            self._spill(self.spool, Labels.of(model))

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            try:
                writer.close()
            except OSError:
                self.failed = True

    def _spill(self, path: Path, labels: Labels) -> None:
        if not self.failed:
            self.failed = True
            # A full disk costs the log its rows, and the caller nothing.
            with suppress(OSError):
                self._writer = self._writer or parquet_writer(path, labels)
                self._writer.write_table(as_table([self], labels))
                self.failed = False
        for column in self.columns:
            column.clear()


def parquet_writer(sink: Any, labels: Labels) -> Any:
    """Only the columns that a request's rows share have their ranges noted, so no caller's value is in the footer."""
    import pyarrow.parquet as pq

    shared = ["time", "request_id", "version"]
    coded = shared + ["prediction"] * bool(labels.classes)
    return pq.ParquetWriter(sink, labels.schema(), compression="zstd", use_dictionary=coded, write_statistics=shared)


def as_table(requests: Sequence[LogRows], labels: Labels) -> Any:
    import pyarrow as pa

    schema = labels.schema()
    owners = np.repeat(np.arange(len(requests)), [len(one.columns[0]) for one in requests])
    shared = [(int(one.time * 1e6), one.request_id, one.version) for one in requests]
    own = ([cell for one in requests for cell in one.columns[j]] for j in range(len(requests[0].columns)))
    arrays = [
        pa.array(cells, kind) for cells, kind in zip([*zip(*shared, strict=True), *own], schema.types, strict=True)
    ]
    return pa.table([array.take(owners) for array in arrays[:3]] + arrays[3:], schema=schema)


def _lists(scored: Scored) -> list[Any]:
    assert scored.values is not None
    return Scored(None, scored.values.reshape(len(scored), -1), None, (), scored.empty).numbers()


def _as_sent(model: Model, rows: Any) -> Iterable[Any]:
    """The rows in a form that /predict takes. Of a file with names, only the columns that the model has."""
    if not isinstance(rows, Table):
        sent: list[Any] = rows.tolist() if isinstance(rows, np.ndarray) else rows
        return sent
    if rows.matrix is not None and not rows.named:
        matrix = rows.pick(rows.matrix)
        if not rows.sparse:
            return _as_sent(model, matrix)
        spans = map(slice, matrix.indptr[:-1], matrix.indptr[1:])
        return ({"indices": matrix.indices[own].tolist(), "values": matrix.data[own].tolist()} for own in spans)
    encoder, names = model.encoder, list(rows.names)
    if rows.named and encoder.named:
        names = [rows.names[at] for name in encoder.names if (at := rows.position(name)) is not None]
    cells = zip(*map(rows.cells, names), strict=True)
    return (dict(zip(names, row, strict=True)) for row in cells) if rows.named else cells
