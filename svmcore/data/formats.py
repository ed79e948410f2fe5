"""Readers of the formats that carry their own types: .npy, Parquet, Excel workbooks and JSON."""

import csv
import io
import json
import math
import re
import zipfile
import zlib
from datetime import date, time
from typing import Any

import numpy as np

from svmcore.data.cells import folded, shown
from svmcore.data.column import Column
from svmcore.data.limits import Limits
from svmcore.data.objects import check_shape, from_array, from_rows
from svmcore.data.table import Table
from svmcore.errors import InputError

# Cells that have content, unlike those that only carry a style.
_CELL_COLUMN = re.compile(rb'<c r="([A-Z]{1,7})[^>]*[^/]>')
_CELL_ROW = re.compile(rb'<c r="[A-Z]+(\d{1,10})[^>]*[^/]>')


def read_npy(data: bytes, limits: Limits) -> Table:
    stream = io.BytesIO(data)
    try:
        first_version = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(stream)
        # A view of the bytes: a header that claims more than they hold allocates nothing, and nothing is unpickled.
        array = np.frombuffer(data, dtype, math.prod(shape), stream.tell()).reshape(
            shape, order="F" if fortran else "C"
        )
    except Exception as error:  # NumPy evaluates the header as a literal, which fails in many ways
        raise InputError(f"the .npy file cannot be read ({error}): save a numeric array with numpy.save") from None
    return from_array(array, limits)


def read_parquet(data: bytes, limits: Limits, head: int | None) -> Table:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        file = parquet.ParquetFile(pa.BufferReader(data))
        stored_index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        names = [name for name in file.schema_arrow.names if not (name in stored_index and name.startswith("__"))]
        check_shape((file.metadata.num_rows, len(names)), limits)
        limits.check_bytes(sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups)))
        batches, size = [], 0
        for batch in file.iter_batches(head or 8192, columns=names):
            batches.append(batch)
            size += batch.nbytes
            limits.check_bytes(size)
            if head:
                break
        columns = [_arrow_column(cells) for cells in pa.Table.from_batches(batches).columns]
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"the Parquet file cannot be read ({error}): export it again") from None
    return Table(columns, None if names == [str(j) for j in range(len(names))] else names)


def _arrow_column(cells: Any) -> Column:
    import pyarrow as pa

    kind = cells.type
    if pa.types.is_dictionary(kind):
        column = _arrow_column(cells.cast(kind.value_type))
        column.categorical = True
        return column
    if pa.types.is_floating(kind) or (pa.types.is_integer(kind) and not cells.null_count):
        return Column(cells.to_numpy())
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        cells.validate(full=True)
        return Column(cells.fill_null(""))
    if pa.types.is_timestamp(kind):
        return Column(cells.to_numpy().astype("datetime64[us]").tolist())
    if pa.types.is_duration(kind):
        return Column(cells.to_numpy() / np.timedelta64(1, "s"))
    return Column(cells.to_pylist())


def workbook_as_csv(data: bytes, columns: frozenset[str], limits: Limits) -> tuple[bytes, list[str]]:
    """The first sheet with the most of these columns, or with any rows, as CSV: a sheet has titles and padding too."""
    from python_calamine import CalamineError, CalamineWorkbook, CellError

    try:
        if data.startswith(b"PK"):
            _check_xlsx(data, limits)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            names = book.sheet_names
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            sheet = max(
                (s for s in sheets if s.end), key=lambda s: (_columns_found(s, columns), s.height > 1), default=None
            )
    except (zipfile.BadZipFile, zlib.error, KeyError, RuntimeError, CalamineError) as error:
        raise InputError(
            f"the file is an archive but no readable Excel workbook ({error}): unpack it, or save it as CSV"
        ) from None
    if sheet is None:
        raise InputError("the workbook has no rows: check that the export finished")
    limits.check_shape(sheet.height - 1, sheet.width)
    text = io.StringIO()
    text.write("\n" * (sheet.start or (0, 0))[0])
    writer = csv.writer(text, lineterminator="\n")
    for row in sheet.to_python(preserve_errors=True):
        cells = (cell.value if isinstance(cell, CellError) else _cell_text(cell) for cell in row)
        writer.writerow([] if row.count("") == len(row) else cells)
    notes = [f"of the workbook's {len(names)} sheets, only {shown(sheet.name)} was read"] if len(names) > 1 else []
    return text.getvalue().encode(), notes


def _check_xlsx(data: bytes, limits: Limits) -> None:
    """Calamine holds a sheet as a full grid, so one stray cell in a far corner would take all the memory."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        archive.getinfo("xl/workbook.xml")
        limits.check_bytes(sum(member.file_size for member in archive.infolist()))
        for sheet in (archive.read(name) for name in archive.namelist() if "worksheets/" in name):
            width = max((_column_number(name) for name in set(_CELL_COLUMN.findall(sheet))), default=0)
            limits.check_cells(width * max(map(int, set(_CELL_ROW.findall(sheet))), default=0))


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _columns_found(sheet: Any, columns: frozenset[str]) -> int:
    return max((len(columns & {folded(str(cell)) for cell in row}) for row in sheet.to_python(nrows=30)), default=0)


def _cell_text(cell: object) -> object:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return int(cell)
    return cell.isoformat() if isinstance(cell, (date, time)) else cell


def read_json(data: bytes, limits: Limits) -> Table:
    """JSON Lines, or one JSON array of rows. NaN, which Python writes for a gap, is read as one."""
    lines: list[int] = []
    rows = []
    for number, line in enumerate(io.BytesIO(data), 1):
        if not line.strip():
            continue
        try:
            rows.append(json.loads(line.decode()))
        except (ValueError, RecursionError) as error:
            if not rows and line.lstrip().startswith(b"["):
                return _read_json_array(data, limits)
            cause = getattr(error, "msg", error)
            raise InputError(f"line {number} is not one JSON value ({cause}): write one row a line") from None
        lines.append(number)
        limits.check_shape(len(rows), 0)
    if len(rows) == 1 and isinstance(rows[0], list) and rows[0] and isinstance(rows[0][0], (dict, list)):
        return from_rows(rows[0], limits)
    return from_rows(rows, limits, lines.__getitem__)


def _read_json_array(data: bytes, limits: Limits) -> Table:
    try:
        rows = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the file is not a JSON array of rows ({error}): correct it") from None
    return from_rows(rows, limits)
