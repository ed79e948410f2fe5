"""Excel workbooks, through Calamine. A sheet has titles, a header and padding, as a CSV file has."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, CellError

from svmcore.data import Column, Limits, Table
from svmcore.data.cells import folded, level_text, listed, shown
from svmcore.data.column import decimal_mark
from svmcore.errors import InputError, LimitError
from svmcore.readers.headers import HEAD_ROWS, find_header, finished_table
from svmcore.readers.lenient import repeated_header, set_lines_aside
from svmcore.readers.request import Request

# Cells that have content, unlike those that only carry a style.
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c\s[^>]*?\br="([A-Z]{1,7})(\d{1,10})"[^>]*(?<!/)>')
_SHARED_CELL = re.compile(rb't="s"[^>]*>\s*<(?:\w+:)?v>(\d{1,10})')
_SHARED_STRING = re.compile(rb"<(?:\w+:)?si[ >/]")
_SMALL_GRID = 1 << 20


def read_workbook(file: IO[bytes], request: Request) -> Iterator[Table]:
    try:
        if zipfile.is_zipfile(file):
            _check_expansion(file, request.limits)
        file.seek(0)
        with CalamineWorkbook.from_filelike(file) as book:
            sheet, count = _chosen_sheet(book, request), len(book.sheet_names)
    except (zipfile.BadZipFile, zlib.error, KeyError, RuntimeError, CalamineError) as error:
        raise InputError(
            f"the file is an archive but no readable Excel workbook ({error}): unpack it, or save it as CSV"
        ) from None
    if sheet is None or not sheet.end:
        raise InputError("the workbook has no rows: check that the export finished")
    request.limits.check_shape(sheet.height - HEAD_ROWS, sheet.width)
    rows = [list(map(_value, row)) for row in sheet.to_python(preserve_errors=True)]
    lines = range(sheet.start[0] + 1, sheet.start[0] + 1 + len(rows))
    header = find_header([list(map(level_text, row)) for row in rows[:HEAD_ROWS]], lines, sheet.width, request)
    kept = [i for i in range(header.first_row, len(rows)) if sheet.width == 1 or rows[i].count(None) < sheet.width]
    if not kept:
        raise InputError("the sheet has a header but no rows: add some, or set header=false if that line is data")
    unread = {}
    for i in [i for i in kept if rows[i] == rows[header.first_row - 1]] if header.names and sheet.width > 1 else ():
        unread[lines[i]] = repeated_header(lines[i], ",".join(map(level_text, rows[i])))
        if not request.lenient:
            raise InputError(unread[lines[i]].reason)
        rows[i] = [None] * sheet.width
    columns = [Column.of(cells) for cells in zip(*(rows[i] for i in kept), strict=True)]
    dialect = request.dialect.found(
        format="excel",
        sheet=sheet.name,
        header=header.names is not None,
        skipped_lines=lines[kept[0]] - 1,
        decimal=request.dialect.decimal or decimal_mark(columns, None),
    )
    table = finished_table(columns, header, dialect, [lines[i] for i in kept], lenient=request.lenient)
    set_lines_aside(table, unread)
    if count > 1 and request.dialect.sheet is None:
        table.notes += (f"of the workbook's {count} sheets, only {shown(sheet.name)} was read",)
    yield table


def _chosen_sheet(book: Any, request: Request) -> Any:
    """The one asked for, or else the first with the most of the expected columns, or with any rows."""
    names, asked = book.sheet_names, request.dialect.sheet
    if asked is not None:
        known = {str(j): name for j, name in enumerate(names)} | {folded(name): name for name in names}
        if folded(str(asked)) not in known:
            raise InputError(f"there is no sheet {shown(asked)}: the sheets are {listed(list(map(shown, names)))}")
        names = [known[folded(str(asked))]]
    wanted = request.expected.needed or request.expected.names

    def merit(sheet: Any) -> tuple[int, bool]:
        rows = sheet.to_python(nrows=HEAD_ROWS)
        return max((len(wanted & {folded(str(cell)) for cell in row}) for row in rows), default=0), sheet.height > 1

    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    return max((sheet for sheet in sheets if sheet.end), key=merit, default=None)


def _value(cell: object) -> object:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return int(cell)
    return cell.value if isinstance(cell, CellError) else None if cell == "" else cell


def _check_expansion(file: IO[bytes], limits: Limits) -> None:
    """Calamine holds a sheet as a full grid, with a copy of a shared string in every cell that uses it."""
    with zipfile.ZipFile(file) as archive:
        archive.getinfo("xl/workbook.xml")
        limits.check_bytes(sum(member.file_size for member in archive.infolist()))
        parts = archive.namelist()
        shared = b"".join(archive.read(name) for name in parts if name.lower().endswith("sharedstrings.xml"))
        lengths = [len(string) for string in _SHARED_STRING.split(shared)[1:]]
        for content in (archive.read(name) for name in parts if "worksheets/" in name):
            uses = (int(found[1]) for found in _SHARED_CELL.finditer(content))
            limits.check_bytes(sum(lengths[number] for number in uses if number < len(lengths)))
            filled, last_row, letters = 0, 0, set()
            for found in _FILLED_CELL.finditer(content):
                filled, last_row = filled + 1, max(last_row, int(found[2]))
                letters.add(found[1])
            last_column = max(letters, key=_column_number, default=b"")
            grid = last_row * _column_number(last_column)
            if grid > max(_SMALL_GRID, 100 * filled):
                raise LimitError(
                    f"a sheet of {filled:,} cells reaches as far as {last_column.decode()}{last_row}: "
                    "clear the stray cells outside the table"
                )
            limits.check_cells(grid)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
