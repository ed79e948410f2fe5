"""Training from a file that is too large to hold.

Everything that is chosen or measured (the schema, the encoder, the kernel, the search and the validation) comes from a
random sample of its rows. The final fit then takes all of them, encoded once into a temporary file.
"""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any

import numpy as np

from svmcore.arrays import Floats, Matrix, is_dense
from svmcore.control import Control
from svmcore.data import Column, Limits, Table
from svmcore.data.limits import TooManyBytes
from svmcore.errors import InputError
from svmcore.model.metrics import check_sizes
from svmcore.preprocessing import Encoder
from svmcore.readers import read_batches, read_table
from svmcore.readers.objects import csr
from svmcore.readers.sampling import sample_rows
from svmcore.report import Label, Tuning
from svmcore.schema import labelled, refuse_sentinels
from svmcore.schema.inference import is_sparse
from svmcore.schema.labels import NothingToLearn
from svmcore.spec import TrainSpec
from svmcore.svm.landmarks import Batch, Batches
from svmcore.training.dataset import Dataset
from svmcore.training.trainer import Fit, Trainer

WHOLE_BYTES = 1 << 28  # unpacked; a table takes several times that on its way to the solver
SAMPLE_CELLS, SAMPLE_ROWS = 8_000_000, (50_000, 400_000)
_BATCH_VALUES = 1 << 22


@dataclass(frozen=True)
class LargeFile:
    source: Any
    spec: TrainSpec
    name: str | None
    limits: Limits
    rows: int = 0

    def batches(self, needed: Iterable[str] = ()) -> Iterator[Table]:
        expect = (self.spec.target, self.spec.weight, *needed)
        return read_batches(self.source, self.spec, name=self.name, limits=self.limits, expect=expect)

    def whole(self, limits: Limits) -> Table:
        expect = (self.spec.target, self.spec.weight)
        return read_table(self.source, self.spec, name=self.name, limits=limits, expect=expect)


@dataclass(frozen=True)
class Counts:
    """What the report says of all the rows."""

    rows: int
    unlabelled: int
    min_prediction: float | None
    notes: tuple[str, ...] = ()


def read_or_sample(
    source: Any, beside: bool, spec: TrainSpec, name: str | None, limits: Limits, control: Control
) -> tuple[Table, LargeFile | None]:
    """All the rows; or a sample, and the file to read again. `beside` says that targets or weights came as arrays."""
    file = LargeFile(source, spec, name, limits)
    again = isinstance(source, bytes) or (isinstance(source, str | os.PathLike) and os.path.isfile(source))
    if beside or not again or not _may_use_landmarks(spec) or limits.bytes <= WHOLE_BYTES:
        return file.whole(limits), None
    if (len(source) if isinstance(source, bytes) else os.path.getsize(source)) <= WHOLE_BYTES:
        with suppress(TooManyBytes):
            return file.whole(replace(limits, bytes=WHOLE_BYTES)), None

    def size(width: int) -> int:
        return int(np.clip(SAMPLE_CELLS // width, *SAMPLE_ROWS))

    def labels(batch: Table) -> Column | None:
        control.pulse()
        return batch.labels if spec.target is None else batch.column(batch.find(spec.target))

    sample = sample_rows(file.batches(), size, labels, spec.seed)
    # A file that is large for its width rather than its rows is better fitted exactly.
    if sample.total <= 2 * len(sample.table) or (is_sparse(sample.table) and spec.max_vectors == "auto"):
        return file.whole(limits), None
    return sample.table, replace(file, rows=sample.total)


def _may_use_landmarks(spec: TrainSpec) -> bool:
    if (
        spec.type not in ("auto", "svc", "svr")
        or spec.max_vectors == "all"
        or spec.device != "cpu"
        or math.inf == spec.C
    ):
        return False
    automatic = spec.learns_kernel and spec.loss != "hinge"
    return automatic or isinstance(spec.max_vectors, int) or (spec.loss == "squared_hinge" and spec.kernel != "linear")


def fit_large_file(
    file: LargeFile, sample: Dataset, encoder: Encoder, trainer: Trainer, tuning: Tuning | None, control: Control
) -> tuple[Fit, Counts]:
    with closing(EncodedRows(file, encoder, sample.classes, control.part(None, 0.05, 0.15))) as rows:
        fit = trainer.fit(tuning, control, rows.write)
    notes = (f"{rows.unlabelled:,} row(s) with no target were left out",) if rows.unlabelled else ()
    return fit, Counts(rows.count, rows.unlabelled, sample.min_prediction if rows.least_target >= 0 else None, notes)


class EncodedRows:
    """Every row of a large file that has a target and a weight, as the solver is to see it, in a temporary file."""

    def __init__(self, file: LargeFile, encoder: Encoder, classes: list[Label] | None, control: Control) -> None:
        self._file, self._encoder, self._classes, self._control = file, encoder, classes, control
        self.count = self.unlabelled = 0
        self.least_target = np.inf
        self._spool: IO[bytes] = TemporaryFile()  # noqa: SIM115 (see close)
        self._shapes: list[tuple[int, int, bool]] = []

    def close(self) -> None:
        with suppress(OSError):
            self._spool.close()

    def write(self, mapped: Callable[[Matrix], Matrix], target: Callable[[Floats], Floats]) -> Batches:
        """Fill the temporary file, and give the passes over it."""
        encoder = self._encoder
        try:
            with self._control.interruptible() as control:
                for table in self._file.batches(encoder.names[j] for j in encoder.used if encoder.named):
                    control.pulse()
                    control.report((table.start + len(table)) / self._file.rows)
                    self._add(table, mapped)
        except OSError as error:
            remedy = "free some, or set TMPDIR to a larger disk"
            raise InputError(f"{gettempdir()} has no room for the encoded rows ({error}): {remedy}") from None
        return lambda: self._read(target)

    def _read(self, target: Callable[[Floats], Floats]) -> Iterator[Batch]:
        position = 0
        for rows, width, dense in self._shapes:
            self._spool.seek(position)
            *parts, codes, targets, weight, numbers = (np.load(self._spool) for _ in range(5 if dense else 7))
            position = self._spool.tell()
            X = parts[0] if dense else csr(*parts, (rows, width))  # type: ignore[call-arg]
            yield Batch(X, codes, target(targets), weight, numbers)

    def _add(self, table: Table, mapped: Callable[[Matrix], Matrix]) -> None:
        spec, encoder, classes = self._file.spec, self._encoder, self._classes
        try:
            found = labelled(table, spec.target, None, spec.weight, classes=classes, numeric=classes is None)
        except NothingToLearn as nothing:
            self.unlabelled += nothing.unlabelled
            return
        assert found.y is not None
        check_sizes(found)
        if classes is None:
            refuse_sentinels(found)
        weight = np.ones(len(found.y)) if found.weight is None else found.weight
        kept, step = np.flatnonzero(weight), max(1, _BATCH_VALUES // (1 if encoder.sparse else encoder.n_features))
        self.count, self.unlabelled = self.count + len(kept), self.unlabelled + found.unlabelled
        for rows in np.split(kept, range(step, len(kept), step)):
            part, y = found.table.take(rows), found.y[rows]
            codes = np.zeros(len(y), np.intp) if classes is None else _codes(y, classes, part)
            targets = (y if classes is None else codes).astype(np.float64)
            self.least_target = min(self.least_target, float(targets.min()))
            X = mapped(encoder.encode(part).X)
            self._shapes.append((len(rows), encoder.n_features, is_dense(X)))
            matrix = [X] if is_dense(X) else [X.data, X.indices, X.indptr]
            for array in (*matrix, codes, targets, weight[rows], table.start + part.rows):
                np.save(self._spool, array)


def _codes(labels: Any, classes: list[Label], table: Table) -> Any:
    code_of = {label: code for code, label in enumerate(classes)}
    codes = np.fromiter((code_of.get(label, -1) for label in labels.tolist()), np.intp, len(labels))
    for row in np.flatnonzero(codes < 0)[:1].tolist():
        raise InputError(f"{table.place(table.rows[row])}: the label {labels[row]!r} is unlike the others: correct it")
    return codes
