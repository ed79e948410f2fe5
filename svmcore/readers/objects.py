"""Tables from what is already in memory: arrays, sparse matrices, data frames and JSON rows."""

import sys
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from svmcore.data import Column, Limits, Table
from svmcore.data.cells import shown, storable
from svmcore.errors import InputError
from svmcore.readers.request import NO_ROWS

_LARGEST = sys.float_info.max


def from_object(source: Any, limits: Limits, width: int | None = None) -> Table:
    """`width` is that of the model's rows, which sparse rows do not show."""
    if hasattr(source, "tocsr"):
        return _from_sparse(source, limits)
    if hasattr(source, "column_names") and hasattr(source, "to_pydict"):
        check_shape(source.shape, limits)
        return Table([Column.of_arrow(cells) for cells in source.columns], source.column_names)
    if hasattr(source, "columns") and hasattr(source, "shape"):
        return _from_frame(source, limits)
    if isinstance(source, (list, tuple)):
        return from_rows(source, limits, width=width)
    if hasattr(source, "__array__"):
        return from_array(_unmasked(source), limits)
    raise InputError(f"expected a file, an array, a data frame or a list of rows, got {shown(source)}")


def _unmasked(source: Any) -> Any:
    """As a plain array, in which a masked cell is empty: it would otherwise show whatever value it hides."""
    hidden = getattr(source, "mask", None) if isinstance(source, np.ndarray) else None
    if hidden is None or source.dtype.names or not hidden.any():
        return np.asarray(source)
    return np.where(hidden, np.nan if source.dtype.kind == "f" else None, source.data)


def from_array(array: Any, limits: Limits) -> Table:
    if array.dtype.names and array.ndim == 1:
        check_shape((len(array), len(array.dtype.names)), limits)
        return Table([column_of(array[name]) for name in array.dtype.names], array.dtype.names)
    if array.ndim == 1 and array.dtype.kind in "OUT" and all(map(is_lone_text, array)):
        array = array[:, None]
    check_shape(array.shape, limits)
    if array.dtype.kind in "biuf":
        return Table(matrix=array.astype(np.float64) if array.dtype.kind == "b" else array)
    return Table([column_of(cells) for cells in array.T])


def from_rows(
    rows: Sequence[Any], limits: Limits, lines: Sequence[int] | None = None, start: int = 0, width: int | None = None
) -> Table:
    """Named, positional or sparse rows, or the texts of one column. A name that some rows lack is empty in those."""
    if not rows:
        raise InputError(NO_ROWS)
    if is_sparse_row(rows[0]):
        return Table(matrix=_sparse_rows(rows, start, width, limits), lines=lines)
    if all(map(is_lone_text, rows)):
        rows = [[text] for text in rows]
    named = isinstance(rows[0], Mapping)
    for i, row in enumerate(rows, start):
        if not isinstance(row, Mapping if named else (list, tuple, np.ndarray)):
            raise not_a_row(i, row)
        if not named and len(row) != len(rows[0]):
            raise InputError(f"row {i} has {len(row)} values, but row {start} has {len(rows[0])}: give all the same")
    if not named:
        check_shape((len(rows), len(rows[0])), limits)
        return Table([column_of(cells) for cells in zip(*rows, strict=True)], lines=lines)
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    check_shape((len(rows), len(names)), limits)
    limits.check_cells(len(rows) * len(names))
    columns = [column_of([row.get(name) for row in rows]) for name in names]
    table = Table(columns, [storable(str(name)) for name in names], lines=lines)
    table.ordered = False
    return table


def not_a_row(index: int, row: object) -> InputError:
    return InputError(
        f"row {index} is {shown(row)}: give every row as a list of values, like [[1, 2]], "
        'or every row as an object, like [{"width": 1, "height": 2}]'
    )


def is_lone_text(row: object) -> bool:
    return isinstance(row, str) or row is None or (isinstance(row, float) and row != row)


def is_sparse_row(row: object) -> bool:
    return (
        isinstance(row, dict)
        and len(row) == 2 + ("size" in row)
        and isinstance(row.get("indices"), list)
        and "values" in row
    )


def _sparse_rows(rows: Sequence[Any], start: int, width: int | None, limits: Limits) -> Any:
    """CSR from rows of the form {"indices": [...], "values": [...]}, counted from 0. A `size` states their width."""
    if (size := rows[0].get("size")) is not None:
        if type(size) is not int or size < 1:
            raise InputError(f'row {start}: expected "size" as the number of columns, got {shown(size)}')
        limits.check_shape(len(rows), width := size, sparse=True)
    bound = limits.sparse_columns if width is None else width
    indices: list[int] = []
    values: list[float] = []
    ends = [0]
    for i, row in enumerate(rows, start):
        check_sparse_row(i, row, size, bound)
        indices += row["indices"]
        values += row["values"]
        ends.append(len(indices))
    shape = (len(rows), max(indices, default=0) + 1 if width is None else width)
    limits.check_shape(*shape, sparse=True)
    matrix = csr(values, indices, ends, shape)
    matrix.sort_indices()
    return _finite(matrix)


def check_sparse_row(i: int, row: Any, size: int | None, bound: int) -> None:
    if not is_sparse_row(row) or not isinstance(row["values"], list) or len(row["indices"]) != len(row["values"]):
        raise InputError(f'row {i}: expected "indices" and "values" as two lists of one length, got {shown(row)}')
    if row.get("size", size) != size:
        raise InputError(f'row {i} has "size" {shown(row["size"])}, unlike the first: give all the same')
    own, numbers = row["indices"], row["values"]
    if own and (set(map(type, own)) != {int} or min(own) < 0 or max(own) >= bound):
        bad = next(index for index in own if type(index) is not int or not 0 <= index < bound)
        raise InputError(f"row {i}: expected an index from 0 to {bound - 1}, got {shown(bad)}")
    if len(set(own)) != len(own):
        raise InputError(f"row {i}: an index is repeated: give each once")
    if not set(map(type, numbers)) <= {float, int} or (numbers and max(map(abs, numbers)) > _LARGEST):
        bad = next(value for value in numbers if type(value) not in (float, int) or abs(value) > _LARGEST)
        raise InputError(f"row {i}: expected a finite number among the values, got {shown(bad)}")


def csr(values: Any, indices: Any, ends: Any, shape: tuple[int, int]) -> Any:
    from scipy import sparse

    index = np.int32 if max(len(values), *shape) < 2**31 else np.int64
    return sparse.csr_matrix(
        (np.asarray(values, np.float64), np.asarray(indices, index), np.asarray(ends, index)), shape
    )


def column_of(cells: Any) -> Column:
    """A column from a list, an array, or a pandas or Polars series."""
    if isinstance(cells, (list, tuple)):
        generic = any(issubclass(kind, np.generic) for kind in set(map(type, cells)))
        return Column.of(
            [cell.item() if isinstance(cell, np.generic) else cell for cell in cells] if generic else cells
        )
    if hasattr(cells, "to_arrow") and str(cells.dtype) != "Object":
        return Column.of_arrow(cells.to_arrow())
    if str(getattr(cells, "dtype", "")).startswith("str") and hasattr(cells, "isna"):
        import pyarrow as pa

        return Column.of_arrow(pa.array(cells))
    array = _unmasked(cells)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"expected one value for each row, got shape {array.shape}")
    # A series of whole numbers with gaps turns into floats as an array, which would change its labels.
    dtype = getattr(cells, "dtype", None)
    widened = (
        array.dtype.kind == "f" and "int" in str(getattr(getattr(dtype, "categories", None), "dtype", dtype)).lower()
    )
    if array.dtype.kind in "iuf" and not widened:
        return Column.of_numbers(array)
    if array.dtype.kind == "M":
        import pyarrow as pa

        return Column(pa.array(array.astype("datetime64[us]")))
    if array.dtype.kind == "m":
        return Column.of_durations(array)
    if array.dtype.kind == "S":
        array = np.char.decode(array, errors="replace")
    values = cells.to_list() if hasattr(cells, "to_list") else array.tolist()
    if hasattr(cells, "isna"):
        for row in np.flatnonzero(cells.isna()).tolist():
            values[row] = None
    return column_of(values)


def check_shape(shape: tuple[int, ...], limits: Limits, is_sparse: bool = False) -> None:
    if len(shape) != 2:
        raise InputError(f"expected rows and columns, got shape {shape}: one row is [[1, 2]], one column [[1], [2]]")
    if shape[0] <= 0:
        raise InputError(NO_ROWS)
    if shape[1] <= 0:
        raise InputError("the rows have no columns: give each at least one value")
    limits.check_shape(shape[0], shape[1], is_sparse)


def _from_frame(frame: Any, limits: Limits) -> Table:
    check_shape(frame.shape, limits)
    names = list(frame.columns)
    series = [cells for _, cells in frame.items()] if hasattr(frame, "items") else list(frame)
    unnamed = names == list(range(len(names)))
    columns = [column_of(cells) for cells in series]
    for column, cells in zip(columns, series, strict=True):
        if str(cells.dtype).lower().startswith(("categor", "enum")):
            column.declared = "category"
    return Table(columns, None if unnamed else [str(name) for name in names])


def _from_sparse(matrix: Any, limits: Limits) -> Table:
    from scipy import sparse

    check_shape(matrix.shape, limits, is_sparse=True)
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"expected a matrix of real numbers, got one of {matrix.dtype}")
    matrix = sparse.csr_matrix(matrix, dtype=np.float64)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return Table(matrix=_finite(matrix))


def _finite(matrix: Any) -> Any:
    finite = np.isfinite(matrix.data)
    if not finite.all():
        entry = int(np.argmin(finite))
        row = np.searchsorted(matrix.indptr, entry, side="right") - 1
        raise InputError(
            f"row {row}, column {matrix.indices[entry]}: expected a finite number, got {matrix.data[entry]}: "
            "a sparse row has no empty cells, so give a value or leave the entry out"
        )
    return matrix
