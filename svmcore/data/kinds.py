"""What a column holds, told from all its cells and never from the target."""

import re
import statistics
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from svmcore.arrays import Floats
from svmcore.data.cells import (
    COMMA,
    MISSING,
    NO_NUMBER,
    POINT,
    BadCell,
    Notation,
    is_null,
    is_number,
    level_text,
    shown,
    trim,
)
from svmcore.data.column import BadRow, Column
from svmcore.data.dates import UNIX_UNITS, column_order, is_date
from svmcore.data.text import words

_WORD_START = r"(?:^|[\W_]|(?<=[a-z])(?=[A-Z]))"
_KEY_NAME = re.compile(
    rf"{_WORD_START}(?i:(?:user|customer|client|order|account|product|item|patient|store|g?u?u)?id)$|^(?i:id[\W_])"
)
_ID_NAME = re.compile(
    rf"{_KEY_NAME.pattern}|{_WORD_START}(?i:index|idx|row(?:num|number|no|id)?|n[or]\.?|key)$|^Unnamed: \d+$|#$"
)
_SERIAL_NAME = re.compile(r"num(?:ber)?$", re.IGNORECASE)
_PERSON_NAME = re.compile(r"name$", re.IGNORECASE)
_PROSE_NAME = re.compile(r"descr|title|subject|headline|memo|comment|text|note|message|review|summary", re.IGNORECASE)
_DATE_NAME = re.compile(rf"{_WORD_START}(?i:date|datetime|time_?stamp)$")
_TIME_NAME = re.compile(
    rf"{_WORD_START}(?i:(?:unix|date)?time(?:stamp)?|date|epoch|ts|at|created|updated)(?:$|[\W_A-Z])"
)
_WITH_UNIT = re.compile(r"-?([$€£¥₹]) ?[-+]?\d[\d.,' \xa0]*|[-+]?\d[\d.,' \xa0]*?( ?[^\s\d.,:/'+-][^\s\d]{0,7})")
_SPOILT = re.compile(
    r"(?:[a-z.]+ |[(<>~$€£¥-] ?)?[-+]?\d[\d.,' \xa0]*(?:[)-]| ?[^\s\d]{1,7})?|#[A-Z/0]+[!?]|[-+]?inf(?:inity)?",
    re.IGNORECASE,
)
_PADDED_CODE = re.compile(r"0\d+")
_DOTTED_CODE = re.compile(r"\d+(?:\.\d+){2,}")
_LONG_CODE = re.compile(r"\d{16,}")  # more digits than a float holds
_FEW_LEVELS = 10
_UNIQUE = 0.7
_ALL_DIFFERENT = "nearly every row has a value of its own, as with ids or names"
_SAMPLE = 2000


@dataclass(frozen=True)
class Kind:
    name: Literal["numeric", "category", "date", "text", "id"]
    notation: Notation = POINT
    form: str = ""  # of a date
    note: str = ""  # what the user should know about the choice
    if_alone: Literal["numeric", "text", ""] = ""  # what an id is taken for where there is no other column


def kind_of(column: Column, name: str, decimal: str | None) -> Kind:
    """Raises BadRow for a cell that does not fit a column of numbers or dates, rather than retype the column."""
    return column.once("kind", lambda: _kind_of(column, name, decimal))


def _kind_of(column: Column, name: str, decimal: str | None) -> Kind:
    if column.categorical:
        kind = _wordy_kind(column, name)
        return kind if kind.name == "id" else Kind("category")
    notation = notation_of(column, decimal)
    if notation is not None:
        return _numeric_kind(column, name, notation)
    cells = [trim(cell) if isinstance(cell, str) else cell for cell in column.probe()]
    cells = [cell for cell in cells if not _is_empty(cell)] or [c for c in column.distinct[0] if not _is_empty(c)]
    if 2 * sum(map(is_date, cells)) > len(cells):
        form = column_order(column) if any(isinstance(cell, str) and not cell[:4].isdigit() for cell in cells) else ""
        return Kind("date", form=form)
    return _wordy_kind(column, name)


def _is_empty(cell: object) -> bool:
    return is_null(cell) or (
        trim(cell) in NO_NUMBER if isinstance(cell, str) else isinstance(cell, float) and cell != cell
    )


def file_notation(column: Column, decimal: str | None, unit: str = "") -> Notation:
    """The notation in which a column known to be numeric is written, given the file's own decimal mark."""
    if decimal == "," and column.plain_numbers(",") is not None:
        return COMMA
    if decimal != "," and column.plain_numbers(".") is not None:
        return POINT
    faults = []
    for mark in ",." if decimal == "," else ".,":
        try:
            values = column.numbers(notation := Notation(mark, unit))
        except BadRow as fault:
            faults.append(fault)
            continue
        if decimal is None and mark == ".":
            _refuse_ambiguous(column, values, unit)
        return notation
    raise max(faults, key=lambda fault: fault.row)


def _refuse_ambiguous(column: Column, values: Floats, unit: str) -> None:
    try:
        differing = np.flatnonzero(np.abs(column.numbers(Notation(",", unit)) - values) > 0)
    except BadRow:
        return
    cells, codes = column.distinct
    for row in differing.tolist():
        if "," in (cell := cells[codes[row]]):
            remedy = "save the file with decimal points and no thousands separators"
            raise BadRow(row, BadCell("a number whose comma is plainly a decimal mark or plainly not", cell, remedy))


def notation_of(column: Column, decimal: str | None) -> Notation | None:
    """How the column writes its numbers, or None if it is not a column of numbers."""
    if column.plain_numbers(decimal or ".") is not None:
        return Notation(decimal or ".")
    probe = [cell for cell in column.probe() if not _is_empty(cell)]
    if len(probe) > 50 and not any(_is_numeral(cell) or _is_spoilt(cell) for cell in probe):
        return None
    values, codes = column.distinct
    counts = np.bincount(codes, minlength=len(values)).tolist()
    cells = [(cell, count) for cell, count in zip(values, counts, strict=True) if not _is_empty(cell)]
    strays = [(cell, count) for cell, count in cells if not _is_numeral(cell)]
    unit = _shared_unit([cell for cell, _ in strays]) if 2 * len(strays) > len(cells) else ""
    if strays and not unit and not _are_faults(strays, cells):
        return None
    try:
        return file_notation(column, decimal, unit)
    except BadRow as fault:
        if not strays:
            raise
        remedy = "correct it or leave it empty; if the column holds codes, list it under `categorical`"
        raise BadRow(fault.row, BadCell("a finite number", values[codes[fault.row]], remedy)) from None


def _is_numeral(cell: object) -> bool:
    if isinstance(cell, str):
        return is_number(trim(cell))
    try:
        POINT.number(cell)
    except BadCell:
        return isinstance(cell, (int, float)) and not isinstance(cell, bool)
    return True


def _is_spoilt(cell: object) -> bool:
    """Whether the cell looks like a number with something wrong, as in 12kg, (3.5) or #DIV/0!."""
    return isinstance(cell, str) and _SPOILT.fullmatch(unicodedata.normalize("NFKC", trim(cell))) is not None


def _shared_unit(cells: list[object]) -> str:
    """The unit or currency that stands beside nearly all these cells' numbers, if there is one."""
    matches = [_WITH_UNIT.fullmatch(trim(cell)) if isinstance(cell, str) else None for cell in cells[:_SAMPLE]]
    unit, count = Counter(match and (match[1] or match[2]) for match in matches).most_common(1)[0]
    if not unit or count < max(3, 0.9 * len(matches)):
        return ""
    # 2B, 3B and 4B are grades, not amounts of B.
    return "" if unit.isalpha() and count <= _FEW_LEVELS else unit.strip()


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


def _numeric_kind(column: Column, name: str, notation: Notation) -> Kind:
    values = column.numbers(notation)
    if notation.unit:
        return Kind("numeric", notation, note=f"is read as numbers in {shown(notation.unit)}")
    low, high, timed = np.fmin.reduce(values), np.fmax.reduce(values), _TIME_NAME.search(name)
    if timed and (form := _unix_form(values)):
        return Kind("date", form=form)
    if high > 1e7 and _share_of_dates(column) >= (0.5 if timed else 1):
        return Kind("date")
    if low >= 1e15 and all(_LONG_CODE.fullmatch(trim(str(cell))) for cell in column.probe() if not _is_empty(cell)):
        unique = len(column.distinct[0]) > _UNIQUE * len(column)
        return Kind("id", notation, note=_ALL_DIFFERENT, if_alone="numeric") if unique else Kind("category")
    if _numbers_rows(values, name):
        return Kind("id", notation, note="it numbers the rows", if_alone="" if _ID_NAME.search(name) else "numeric")
    if _KEY_NAME.search(name) and low < high and not (values % 1 > 0).any():
        return Kind("category", note="is named like an id, so its numbers are read as categories")
    if low == high == 1 and np.isnan(values).any():
        return Kind("category")  # a box that is ticked or left blank
    return Kind("numeric", notation)


def _share_of_dates(column: Column) -> float:
    """The share of a column's numbers that spell dates, as 20240131 does."""
    cells = [level_text(cell) for cell in column.probe() if not _is_empty(cell)]
    return sum(map(is_date, cells)) / max(1, len(cells))


def is_named_as_date(name: str) -> bool:
    return _DATE_NAME.search(name) is not None


def is_clock(values: Floats, name: str) -> bool:
    """Whether the numbers never turn back, and are named as times, sized as times, or tick evenly."""
    steps = np.diff(values[~np.isnan(values)] / 2)
    if not _run_one_way(steps):
        return False
    ticking = len(steps) >= 20 and np.ptp(steps) <= 1e-6 * abs(steps[0])
    return bool(ticking or _TIME_NAME.search(name) or _unix_form(values))


def _run_one_way(steps: Floats) -> bool:
    return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))


def _unix_form(values: Floats) -> str:
    """The unit in which all the values are times between 1990 and 2100, if there is one."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return next((form for form, unit in UNIX_UNITS.items() if low > 6.3e8 * unit and high < 4.1e9 * unit), "")


def _numbers_rows(values: Floats, name: str) -> bool:
    """Whether these are row numbers or ids: whole, seldom repeated, and named so or too orderly to be measured."""
    named = _ID_NAME.search(name) is not None
    start = values[:64][~np.isnan(values[:64])]
    if (start % 1).any() or (not named and len(set(start.tolist())) < _UNIQUE * len(start)):
        return False
    known = values[~np.isnan(values)]
    count = len(known)
    if count < 3 or 2 * count < len(values) or (known % 1).any():
        return False
    distinct, low, steps = len(np.unique(known)), float(known.min()), np.diff(known)
    span = float(known.max()) - low + 1
    counting = count >= 10 and np.mean(steps == 1) >= 0.9
    if named:
        # Files that were joined end to end start their numbers again.
        return bool(counting or distinct > (_UNIQUE if _KEY_NAME.search(name) else 0.9) * count)
    if distinct < 0.9 * count:
        return False
    counted_off = low in (0, 1) and (counting or (span == distinct == count >= 20))
    years = 1700 <= low <= 2100 - span
    rising = count >= 50 and span < low and _run_one_way(steps)
    issued = count >= 20 and low >= 1000 and not years and (counting or rising)
    packed = count >= 100 and span <= 3 * count
    # An order number keeps its length, and a Reynolds number does not.
    serial = count >= 20 and span < 9 * low and _SERIAL_NAME.search(name)
    return bool(counted_off or packed or issued or serial)


def _wordy_kind(column: Column, name: str) -> Kind:
    values, codes = column.distinct
    sample = [level_text(cell) for cell in values[:: max(1, len(values) // _SAMPLE)] if isinstance(cell, str)]
    sample = [text for text in sample if text not in MISSING]
    if not sample:
        return Kind("category")
    rows, levels = len(codes), len(values)
    spaced = [text.split() for text in sample]
    length = statistics.fmean(max(len(text.split()), 0 if text.isascii() else len(words(text))) for text in sample)
    capitalised = sum(not part[0].islower() for parts in spaced for part in parts) / sum(map(len, spaced))
    titled = capitalised > 0.8 and all(map(_has_case, sample)) and not _PROSE_NAME.search(name)
    names = length <= 6 and (_PERSON_NAME.search(name) or titled)
    unique = levels > _UNIQUE * rows
    # The fewer different values a column has, the longer they must be to count as text rather than categories.
    enough = 1.5 if unique and rows >= 8 else 3 if unique or levels > 30 else 5
    if length >= enough and not names and not _ID_NAME.search(name):
        return Kind("text")
    if unique and (
        rows >= 20 or (levels == rows and (rows >= 8 or _ID_NAME.search(name) or _PERSON_NAME.search(name)))
    ):
        return Kind("id", note=_ALL_DIFFERENT, if_alone="text" if length >= 1.5 else "")
    mixed = any(map(is_number, sample)) and not all(map(is_number, sample))
    return Kind("category", note="holds both numbers and text, and is read as categories" if mixed else "")


def _has_case(text: str) -> bool:
    return text.lower() != text.upper() or text.isascii()
