"""Whether a column holds numbers, and how it writes them."""

import re
import unicodedata
from collections import Counter
from dataclasses import replace

import numpy as np

from svmcore.data import Column
from svmcore.data.cells import BadCell, level_text, trim
from svmcore.data.column import BadRow
from svmcore.data.numerals import ascii_digits, is_number
from svmcore.schema.field import Field

_WITH_UNIT = re.compile(
    r"-?(\$|[^\x00-\x7f]) ?[-+]?\d[\d.,' \xa0]*|[-+]?\d[\d.,' \xa0]*?( ?[^\s\d.,:/'+-][^\s\d]{0,7})"
)
_SPOILT = re.compile(
    r"(?:[a-z.]+ |[(<>~$€£¥-] ?)?[-+]?\d[\d.,' \xa0]*(?:[)-]| ?[^\s\d]{1,7})?|#[A-Z/0]+[!?]|[-+]?inf(?:inity)?",
    re.IGNORECASE,
)
_PADDED_CODE = re.compile(r"0\d+")
_DOTTED_CODE = re.compile(r"\d+(?:\.\d+){2,}")
_FEW_LEVELS = 10
_SAMPLE = 2000


def numeric_field(column: Column, usual: Field, decimal: str | None, insist: bool = False) -> Field | None:
    """How the column writes its numbers, or None if it is not a column of numbers.

    `decimal` is the file's mark, if it has one. A cell that does not fit a column of numbers raises BadRow rather than
    retype the column; with `insist`, every column is one of numbers.
    """
    plain = _with_mark(usual, decimal or ".")
    if plain.in_bulk(column) is not None:
        return plain
    probe = [cell for cell in column.probe if not usual.is_empty(cell)]
    if (
        len(probe) > 50
        and not insist
        and not any(_is_numeral(cell) or _is_spoilt(cell) or _unit(cell) for cell in probe)
    ):
        return None
    values, codes = column.distinct
    counts = np.bincount(codes, minlength=len(values)).tolist()
    cells = [(cell, count) for cell, count in zip(values, counts, strict=True) if not usual.is_empty(cell)]
    strays = [(cell, count) for cell, count in cells if not _is_numeral(cell)]
    unit = _shared_unit([cell for cell, _ in strays], insist) if 2 * len(strays) > len(cells) else ""
    if strays and not unit and not insist and not _are_faults(strays, cells):
        return None
    own = _own_mark(column, unit)
    field = _with_mark(replace(usual, unit=unit), own or decimal or ".")
    try:
        field.numbers(column, settle=False)
    except BadRow as fault:
        if insist:
            raise
        remedy = "correct it or leave it empty; if the column holds codes, list it under `categorical`"
        raise BadRow(fault.row, BadCell("a finite number", values[codes[fault.row]], remedy)) from None
    if not own and not decimal:
        _refuse_ambiguous(column, field)
    return field


def _with_mark(field: Field, decimal: str) -> Field:
    return replace(field, decimal=",", thousands=True) if decimal == "," else field


def _own_mark(column: Column, unit: str) -> str | None:
    """The mark that some cell needs. A column that needs both is read with points, so that a comma is an error."""
    sign = "(?:" + "".join(f"\\x{{{ord(character):x}}}" for character in unit) + ")?"
    return next((mark for mark in ".," if column.needs_mark(mark, sign)), None)


def _refuse_ambiguous(column: Column, field: Field) -> None:
    cells, codes = column.distinct
    for code, cell in enumerate(cells):
        if isinstance(cell, str) and "," in cell and not field.is_empty(cell):
            expected = "a number whose comma is plainly a decimal mark or plainly not"
            raise BadRow(int(np.argmax(codes == code)), BadCell(expected, cell, 'set `decimal` to "," or "."'))


def _is_numeral(cell: object) -> bool:
    if isinstance(cell, str):
        return is_number(trim(cell))
    try:
        Field().number(cell)
    except BadCell:
        return isinstance(cell, (int, float)) and not isinstance(cell, bool)
    return True


def _is_spoilt(cell: object) -> bool:
    """Whether the cell looks like a number with something wrong, as in 12kg, (3.5) or #DIV/0!."""
    return isinstance(cell, str) and _SPOILT.fullmatch(unicodedata.normalize("NFKC", trim(cell))) is not None


def _unit(cell: object) -> str | None:
    found = _WITH_UNIT.fullmatch(ascii_digits(trim(cell))) if isinstance(cell, str) else None
    return found and (found[1] or found[2])


def _shared_unit(cells: list[object], insist: bool) -> str:
    """The unit or sign that stands beside nearly all these cells' numbers, if there is one."""
    units = list(map(_unit, cells[:_SAMPLE]))
    unit, count = Counter(units).most_common(1)[0]
    if not unit or count < max(1 if insist else 3, 0.9 * len(units)):
        return ""
    # 2B, 3B and 4B are grades, not amounts of B.
    return "" if unit.isalpha() and unit.isascii() and count <= _FEW_LEVELS and not insist else unit.strip()


def _are_faults(strays: list[tuple[object, int]], cells: list[tuple[object, int]]) -> bool:
    """Whether the cells that are no numbers are faults in a numeric column, rather than signs of a column of codes."""
    numerals = [level_text(cell) for cell, _ in cells if _is_numeral(cell)]
    stray_rows, rows = sum(count for _, count in strays), sum(count for _, count in cells)
    if not numerals or (any(map(_PADDED_CODE.fullmatch, numerals)) and all(map(str.isdigit, numerals))):
        return False
    if 2 * sum(bool(_DOTTED_CODE.fullmatch(str(cell))) for cell, _ in strays) > max(3, len(strays)):
        return False
    if len(numerals) <= _FEW_LEVELS and all(map(str.isdigit, numerals)):
        # Grades such as 0, 1, 2, 3+ come up again and again; a slip is made once.
        return stray_rows == len(strays) and (stray_rows == 1 or 10 * stray_rows <= rows) and 2 * stray_rows < rows
    spoilt = sum(_is_spoilt(cell) for cell, _ in strays[:_SAMPLE]) / min(len(strays), _SAMPLE)
    if spoilt > 0.8:
        return 10 * len(numerals) > len(strays)
    return 10 * stray_rows <= rows or len(strays) <= min(3, len(numerals) // 2)
