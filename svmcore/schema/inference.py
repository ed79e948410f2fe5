"""What each column holds, told from all its cells and never from the target."""

import re
import statistics
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np

from svmcore.arrays import Floats, as_dense
from svmcore.data import Column, Table
from svmcore.data.cells import MISSING, level_text, missing_among, shown, trim
from svmcore.data.column import decimal_mark, is_nested
from svmcore.data.numerals import is_number
from svmcore.dialect import DAY_FIRST, MONTH_FIRST, SERIAL, UNIX_UNITS
from svmcore.errors import InputError
from svmcore.schema import times
from svmcore.schema.columns import Schema
from svmcore.schema.counters import UNIQUE, is_clock, numbers_rows, unix_form
from svmcore.schema.field import Field, as_vector, date_order
from svmcore.schema.names import (
    CODE_NAME,
    DATE_NAME,
    DAY_NAME,
    ID_NAME,
    KEY_NAME,
    PERSON_NAME,
    PROSE_NAME,
    RUNNING_TOTAL_NAME,
    SPAN_NAME,
    TIME_NAME,
)
from svmcore.schema.notation import numeric_field
from svmcore.schema.outliers import may_have_outliers, with_outliers
from svmcore.schema.words import words

Columns = Iterable[str | int]

_LONG_CODE = re.compile(r"\d{16,}")  # more digits than a float holds
_LABEL = re.compile(r"[\d.]+ ?[A-Za-z]")
_ALL_DIFFERENT = "nearly every row has a value of its own, as with ids or names"
_ROW_NUMBERS = "it numbers the rows: list it under `numeric` if it measures something"
_TIME = "it is a time, and every later row would count as an anomaly"
_SAMPLE = 2000
_DENSE_SHARE = 1 / 3  # from here on, a dense copy is at most twice the size of CSR


def infer(
    table: Table,
    *,
    ignore: Columns = (),
    categorical: Columns = (),
    numeric: Columns = (),
    text: Columns = (),
    one_class: bool = False,
) -> Schema:
    """The schema of a table without its target, from every row that was read. The options state a column's kind."""
    options = {"text": text, "numeric": numeric, "category": categorical, "unused": ignore}
    stated = {table.find(name): kind for kind, names in options.items() for name in names}
    usual, header = Field(missing=table.dialect.missing), tuple(table.names) if table.named else None
    schema = Schema(table.width, header, {}, usual, table.taken, table.dialect.index_base)
    if is_sparse(table):
        if stated:
            raise InputError("options that list columns do not apply to sparse data: change the matrix instead")
        return schema
    columns = sorted({*stated, *_worth_a_look(table)})
    decimal = file_decimal(table)

    def fields(alone: bool) -> dict[int, Field]:
        found = {}
        for j in columns:
            name, column = table.names[j], table.column(j)
            with table.blaming(name):
                if j in stated:
                    found[j] = _stated_field(column, stated[j], usual, decimal)
                    continue
                found[j] = _field(column, name if table.named else None, usual, table, decimal, alone)
                if one_class and _is_time(column, name, found[j]):
                    found[j] = Field("unused", note=_TIME)
                elif one_class and found[j].kind == "numeric" and np.isnan(found[j].numbers(column)).all():
                    found[j] = replace(usual, kind="category")  # so that a value of any kind is a new one
        return {j: own for j, own in found.items() if own != usual}

    schema = replace(schema, fields=fields(alone=False))
    # With nothing else to learn from, a column that counts up or a short text is a feature after all.
    if any(own.kind == "unused" for own in schema.fields.values()) and not any(
        schema[j].kind != "unused" and _varies(table.column(j)) for j in range(table.width)
    ):
        return replace(schema, fields=fields(alone=True))
    return schema


def natural_field(table: Table, column: int) -> Field:
    """What a column would be taken for if no option spoke of it. Raises BadRow if it has a bad cell."""
    name, usual = table.names[column] if table.named else None, Field(missing=table.dialect.missing)
    return _field(table.column(column), name, usual, table, file_decimal(table), alone=False)


def is_sparse(table: Table) -> bool:
    """Whether a table stays sparse. A sparse matrix that is fuller is a table of measurements like any other."""
    return table.sparse and table.matrix.nnz < _DENSE_SHARE * table.total * table.width


def file_decimal(table: Table) -> str | None:
    """The mark that settles cells such as 1,250. Where it does not show, only a file that could use either has none."""
    dialect = table.dialect
    if dialect.decimal or table.matrix is not None:
        return dialect.decimal or "."
    if dialect.format == "csv":
        return "." if dialect.separator == "," else None
    return decimal_mark(map(table.column, range(table.width)), None) or "."


def _worth_a_look(table: Table) -> Iterable[int]:
    """All columns; but of a matrix, which may be very wide, only those that may count the rows or hold outliers."""
    if table.matrix is None:
        return range(table.width)
    values = as_dense(table.matrix)
    with np.errstate(invalid="ignore"):
        counting = 2 * (np.diff(values[:64], axis=0) == 1).sum(axis=0) >= min(64, len(values))
    looks: list[int] = np.flatnonzero(counting | may_have_outliers(values)).tolist()
    return looks


def _varies(column: Column) -> bool:
    return len(set(map(repr, column.probe))) > 1 or column.sample_of_distinct(1)[1] > 1


def _stated_field(column: Column, kind: str, usual: Field, decimal: str | None) -> Field:
    if kind == "unused":
        return Field("unused", note="it is listed under `ignore`")
    if kind == "numeric":
        field = numeric_field(column, usual, decimal, insist=True)
        assert field is not None
        return _sized(field, field.numbers(column))
    return _category(column, usual) if kind == "category" else replace(usual, kind="text")


def _field(column: Column, name: str | None, usual: Field, table: Table, decimal: str | None, alone: bool) -> Field:
    """Raises BadRow for a cell that does not fit the column's kind, rather than retype the column."""
    if column.declared == "category":
        wordy = _wordy_field(column, name or "", usual, alone)
        return wordy if wordy.kind == "unused" else _category(column, usual)
    cells = [cell for cell in column.probe if not usual.is_empty(cell)]
    cells = cells or [cell for cell in column.distinct[0] if not usual.is_empty(cell)]
    form = table.dialect.date_format or ""
    if "%" in form and _mostly(times.is_date(level_text(cell), form) for cell in cells if _is_single(cell)):
        return replace(usual, kind="date", date_format=form)
    if size := _vector_size(cells):
        return with_outliers(vector := replace(usual, kind="vector", size=size), vector.vectors(column))
    if column.declared == "duration" or (cells and all(isinstance(cell, timedelta) for cell in cells)):
        return replace(usual, kind="duration")
    if column.is_text and column.declared is None and (field := _padded_codes(column, cells, usual, name or "")):
        return field
    if field := numeric_field(column, usual, decimal):
        return _number_field(column, name, field, form, alone, table.matrix is not None or column.declared == "numeric")
    if _mostly(map(times.is_date, cells)):
        if form not in (DAY_FIRST, MONTH_FIRST):
            form = date_order(column) if any(isinstance(c, str) and not c[:4].isdigit() for c in cells) else ""
        return replace(usual, kind="date", date_format=form)
    return _clock_field(column, cells, name or "", usual) or _wordy_field(column, name or "", usual, alone)


def _mostly(tests: Iterable[bool]) -> bool:
    results = list(tests)
    return 2 * sum(results) > len(results)


def _is_single(cell: object) -> bool:
    return not is_nested(cell) and not isinstance(cell, complex)


def _vector_size(cells: list[Any]) -> int:
    """The length of the lists of numbers that most cells hold. Text such as [0, 5], often repeated, is a level."""
    sizes = [len(vector) for cell in cells[:50] if (vector := as_vector(cell)) is not None]
    if 2 * len(sizes) <= len(cells[:50]):
        return 0
    size = statistics.mode(sizes)
    text = isinstance(cells[0], str)
    return (
        0 if text and (sizes.count(size) < 0.9 * len(sizes) or (size < 3 and len(set(map(str, cells))) <= 10)) else size
    )


def _padded_codes(column: Column, cells: list[Any], usual: Field, name: str) -> Field | None:
    """Digits with zeros in front, such as postcodes, are codes. A stray 07 is not, nor are ages or ever new amounts."""
    if not cells or not all(_is_single(cell) and level_text(cell).isdigit() for cell in cells):
        return None
    if not (padded := column.count_leading_zeros()):
        return None
    if (field := _wordy_field(column, name, usual, alone=False)).kind == "unused":
        return field if ID_NAME.search(name) or CODE_NAME.search(name) else None
    codes = [text for text in column.each(usual.level) if text.isdigit()]
    lengths = set(map(len, codes))
    if (len(lengths) > 1 and 5 * padded < len(column)) or (
        lengths == {2} and len(codes) > 31 and not CODE_NAME.search(name)
    ):
        return None
    note = "its digits have zeros in front, so they are read as codes: list it under `numeric` if they are amounts"
    return replace(_category(column, usual, note), size=lengths.pop() if len(lengths) == 1 else 0)


def _category(column: Column, usual: Field, note: str = "") -> Field:
    field = replace(usual, kind="category", note=note)
    levels = column.each(level_text) if usual.missing is None and column.holds("NA") else []
    nothing = missing_among(levels) if "NA" in levels else MISSING
    return field if nothing == MISSING else replace(field, missing=tuple(sorted(nothing)))


def _number_field(column: Column, name: str | None, field: Field, form: str, alone: bool, surely: bool) -> Field:
    """`surely` is for a column that its source declares to be of numbers, which can still count the rows."""
    values = field.numbers(column)
    field = _sized(field, values)
    if field.unit:
        return with_outliers(replace(field, note=f"it is read as numbers in {shown(field.unit)}"), values)
    if not surely and (dated := _numbers_as_dates(column, values, name or "", field, form)):
        return dated
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    cells = (trim(str(cell)) for cell in column.probe if not field.is_empty(cell))
    if not surely and low >= 1e15 and all(map(_LONG_CODE.fullmatch, cells)):
        if column.sample_of_distinct(1)[1] <= UNIQUE * len(column):
            return replace(field, kind="category")
        return field if alone else Field("unused", note=_ALL_DIFFERENT)
    if numbers_rows(values, name) and not (alone and not ID_NAME.search(name or "")):
        return Field("unused", note=_ROW_NUMBERS)
    if not surely and KEY_NAME.search(name or "") and low < high and not (values % 1 > 0).any():
        return replace(field, kind="category", note="it is named like an id, so its numbers are read as categories")
    if not surely and low == high == 1 and np.isnan(values).any():
        return replace(field, kind="category")  # a box that is ticked or left blank
    return with_outliers(field, values)


def _sized(field: Field, values: Floats) -> Field:
    return replace(field, thousands=bool(np.fmax.reduce(np.abs(values)) >= 1000)) if field.thousands else field


def _numbers_as_dates(column: Column, values: Floats, name: str, field: Field, form: str) -> Field | None:
    """Unix times, a spreadsheet's serial numbers, and dates spelt like 20240131."""
    dated, timed = replace(field, kind="date"), TIME_NAME.search(name) or DAY_NAME.search(name)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if timed and (form in (SERIAL, *UNIX_UNITS) or (form := unix_form(values))):
        return replace(dated, date_format=form)
    if times.SERIALS[0] <= low <= high < times.SERIALS[1] and _may_be_serial(name, values):
        return replace(dated, date_format=SERIAL, note="its numbers are read as a spreadsheet's serial dates")
    if high > 1e7:
        cells = [level_text(cell) for cell in column.probe if not field.is_empty(cell)]
        if sum(map(times.is_date, cells)) >= (0.5 if timed else 1) * max(1, len(cells)):
            return dated
    return None


def _may_be_serial(name: str, values: Floats) -> bool:
    """A fraction is the time of day, which only a column named for one has; elsewhere it is more likely cents."""
    named = (DATE_NAME.search(name) or DAY_NAME.search(name)) and not RUNNING_TOTAL_NAME.search(name)
    return bool(named and ("time" in name.lower() or not (values % 1 > 0).any()))


def _clock_field(column: Column, cells: list[Any], name: str, usual: Field) -> Field | None:
    """A time of day is a cycle, and a duration an amount. Cells such as 11:21 could be either, so the name decides."""
    if not cells or not all(map(_is_single, cells)):
        return None
    if not _mostly(
        times.duration(cell, times.MINUTES_FIRST) is not None or times.time_of_day(cell) is not None
        for cell in cells[:50]
    ):
        return None
    cells = [cell for cell in column.distinct[0] if not usual.is_empty(cell)]
    clock = sum(times.time_of_day(cell) is not None for cell in cells)
    spans = sum(times.duration(cell, times.MINUTES_FIRST) is not None for cell in cells)
    # Levels such as "closed" or "all day" come up again and again, where a slip is made once.
    counts = np.bincount(column.distinct[1]).tolist()
    if max(clock, spans) < len(cells) and any(
        count > 1
        and not usual.is_empty(cell)
        and times.duration(cell, times.MINUTES_FIRST) is None
        and times.time_of_day(cell) is None
        for cell, count in zip(column.distinct[0], counts, strict=True)
    ):
        return None
    if clock > spans or (clock == spans and not SPAN_NAME.search(name)):
        return replace(usual, kind="time")
    texts = list(map(str, cells))
    colons = {text.count(":") for text in texts}
    # Labels such as 3M and 12M, or the seats 2D and 12H, are levels.
    if colons == {0} and (spans < len(cells) or all(map(_LABEL.fullmatch, texts))):
        return None
    short = colons >= {1, 2} or any(text.count(":") == 1 and "." in text for text in texts)
    return replace(
        usual, kind="duration", date_format=times.MINUTES_FIRST if short else times.TWO_PARTS * (1 in colons)
    )


def _is_time(column: Column, name: str, field: Field) -> bool:
    if field.kind == "unused":
        return False
    numeric = field.kind == "numeric"
    return field.kind == "date" or bool(DATE_NAME.search(name)) or (numeric and is_clock(field.numbers(column), name))


def _wordy_field(column: Column, name: str, usual: Field, alone: bool) -> Field:
    (values, levels), rows = column.sample_of_distinct(_SAMPLE), len(column)
    sample = [text for cell in values if isinstance(cell, str) and (text := usual.level(cell))]
    if not sample:
        return replace(usual, kind="category")
    spaced = [text.split() for text in sample]
    length = statistics.fmean(max(len(text.split()), 0 if text.isascii() else len(words(text))) for text in sample)
    capitalised = sum(not part[0].islower() for parts in spaced for part in parts) / sum(map(len, spaced))
    titled = capitalised > 0.8 and all(map(_has_case, sample)) and not PROSE_NAME.search(name)
    names = length <= 6 and (PERSON_NAME.search(name) or titled)
    unique = levels > UNIQUE * rows
    # The fewer different values a column has, the longer they must be to count as text rather than categories.
    enough = 1.5 if unique and rows >= 8 else 3 if unique or levels > 30 else 5
    if length >= enough and not names and not ID_NAME.search(name):
        return replace(usual, kind="text")
    if unique and (rows >= 20 or (levels == rows and (rows >= 8 or ID_NAME.search(name) or PERSON_NAME.search(name)))):
        return replace(usual, kind="text") if alone and length >= 1.5 else Field("unused", note=_ALL_DIFFERENT)
    mixed = any(map(is_number, sample)) and not all(map(is_number, sample))
    return _category(column, usual, "it holds both numbers and text, and is read as categories" if mixed else "")


def _has_case(text: str) -> bool:
    return text.lower() != text.upper() or text.isascii()
