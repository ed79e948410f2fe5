"""Columns as CSV in which text stays text: a spreadsheet runs no cell as a formula. Whole columns at a time."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app import summary

_ROWS_AT_ONCE = 200_000
_FORMULA = r"^\s*[-=+@＝＋－＠]|^[\t\r]"  # noqa: RUF001 (the full-width signs start formulas too)
_NUMBER = r"^\s*[-+]([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?\s*$"
# A spreadsheet may split on a semicolon or a tab, which would start a new cell inside ours.
_NEEDS_QUOTES = r'[",;\t\r\n]|^ | $'


def csv_blocks(columns: Mapping[str, Any]) -> Iterator[bytes]:
    """The header, then the rows. A column is an array or a list; None and NaN are empty cells."""
    yield (",".join(_text(pa.array(list(columns))).to_pylist()) + "\n").encode()
    for start in range(0, len(next(iter(columns.values()))), _ROWS_AT_ONCE):
        cells = [_cells(column[start : start + _ROWS_AT_ONCE]) for column in columns.values()]
        # Readers skip a blank line, and every row after it would then be out of step.
        empty = '""' if len(cells) == 1 else ""
        lines = pc.binary_join_element_wise(*(pc.if_else(pc.equal(own, ""), empty, own) for own in cells), ",")
        yield pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer().to_pybytes() + b"\n"


def _cells(column: Any) -> Any:
    if isinstance(column, (pa.Array, pa.ChunkedArray)):
        return _text(pa.chunked_array([column] if isinstance(column, pa.Array) else column.chunks).combine_chunks())
    if isinstance(column, np.ndarray) and column.dtype != object:
        return pa.array(column, mask=np.isnan(column)).cast(pa.string()).fill_null("")
    return _text(pa.array([cell if type(cell) is str else _written(cell) for cell in column], pa.string()))


def _written(cell: Any) -> str:
    return "" if cell is None or cell != cell else summary.label(cell)


def _text(cells: Any) -> Any:
    coded = cells.cast(pa.string()).dictionary_encode()
    text = coded.dictionary
    formula = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER))
    text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, _NEEDS_QUOTES), quoted, text).take(coded.indices)
