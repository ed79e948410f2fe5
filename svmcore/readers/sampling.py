"""A random sample of a file's rows, taken in one pass and in bounded memory."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices
from svmcore.data import Column, Table
from svmcore.data.cells import Ints
from svmcore.data.column import decimal_mark

_ROWS_OF_EACH_LABEL = 10
_LABEL_SHARE = 0.2  # of the sample; a target that would take more holds amounts


@dataclass(frozen=True)
class Sample:
    """`table` has the sampled rows in the file's order, and the file has `total`."""

    table: Table
    total: int


def sample_rows(
    batches: Iterable[Table], size: Callable[[int], int], labels: Callable[[Table], Column | None], seed: int
) -> Sample:
    """`size(width)` rows at random, among them a few of every label, however rare. The highest lots win."""
    random, seen, total, threshold = np.random.default_rng(seed), Counter[str](), 0, 0.0
    held: list[Table] = []
    lots: list[Floats] = []
    for batch in batches:
        total, own = total + len(batch), random.random(len(batch))
        most = int(_LABEL_SHARE * size(batch.width)) // _ROWS_OF_EACH_LABEL
        if (column := labels(batch)) is not None and len(seen) <= most:
            own[_first_of_each(column, seen, most)] += 1
        rows = np.flatnonzero(own > threshold)
        held.append(_rows_of(batch, rows))
        lots.append(own[rows])
        if sum(map(len, lots)) > 1.5 * size(batch.width):
            held, lots, threshold = _winners(held, lots, size(batch.width))
    return Sample(_joined(_winners(held, lots, size(held[0].width))[0]), total)


def _first_of_each(column: Column, seen: Counter[str], most: int) -> list[int]:
    values, codes = column.distinct
    rows: list[int] = []
    for code, label in enumerate(map(repr, values[: most + 1])):
        if (wanted := _ROWS_OF_EACH_LABEL - seen[label]) > 0:
            rows += (found := np.flatnonzero(codes == code)[:wanted].tolist())
            seen[label] += len(found)
    return rows if len(seen) <= most else []


def _winners(held: list[Table], lots: list[Floats], size: int) -> tuple[list[Table], list[Floats], float]:
    drawn = np.concatenate(lots)
    threshold = float(np.partition(drawn, -size - 1)[-size - 1]) if len(drawn) > size else 0.0
    rows = [np.flatnonzero(own > threshold) for own in lots]
    return list(map(_rows_of, held, rows)), [own[at] for own, at in zip(lots, rows, strict=True)], threshold


def _rows_of(table: Table, rows: Indices) -> Table:
    """A copy of those rows, so that the rest can be freed. It remembers where they stood."""
    columns = [] if table.matrix is not None else [table.column(j).take(rows) for j in range(table.width)]
    part = _like(table, columns, table.names, None if table.matrix is None else table.matrix[rows], table.numbers[rows])
    part.labels = table.labels and table.labels.take(rows)
    return part


def _joined(parts: Sequence[Table]) -> Table:
    last, numbers = parts[-1], np.concatenate([part.numbers for part in parts])
    if last.matrix is None:
        # In JSON Lines, a key may turn up in some batches only.
        names = list(dict.fromkeys(chain.from_iterable(part.names for part in parts)))
        columns = [Column.joined([_column_or_blank(part, name) for part in parts if part.total]) for name in names]
        table = _like(last, columns, names, None, numbers)
        if table.is_text and table.dialect.decimal is None:
            table.dialect = table.dialect.found(decimal=decimal_mark(columns, table.dialect.separator))
    else:
        table = _like(last, [], (), _stacked([part.matrix for part in parts]), numbers)
    labels = [part.labels for part in parts if part.labels]
    table.labels = Column.joined(labels) if sum(map(len, labels)) == table.total else None
    table.notes = tuple(dict.fromkeys(chain.from_iterable(part.notes for part in parts)))
    return table


def _like(table: Table, columns: list[Column], names: Sequence[str], matrix: Any, numbers: Ints) -> Table:
    made = Table(columns, names if table.named else None, matrix=matrix, dialect=table.dialect, notes=table.notes)
    made.ordered, made.numbered_by, made.numbers = table.ordered, table.numbered_by, numbers
    return made


def _column_or_blank(table: Table, name: str) -> Column:
    return table.column(table.names.index(name)) if name in table.names else Column.of([None] * table.total)


def _stacked(matrices: list[Any]) -> Any:
    if isinstance(matrices[0], np.ndarray):
        return np.concatenate(matrices)
    from scipy import sparse

    width = max(matrix.shape[1] for matrix in matrices)
    for matrix in matrices:
        matrix.resize(matrix.shape[0], width)
    return sparse.vstack(matrices, "csr")
