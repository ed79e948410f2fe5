"""Columns as CSV in which text stays text: a spreadsheet runs no cell as a formula. Whole columns at a time."""

import json
from datetime import date, time
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from svmcore import resources, threads
from svmcore.explanation import Explanation
from svmserve import summary
from svmserve.results import Answers

_ROWS_AT_ONCE = 16_384
_FORMULA = r"^\s*[-=+@＝＋－＠]|^[\t\r]"  # noqa: RUF001 (the full-width signs start formulas too)
_NUMBER = r"^\s*[-+]([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?\s*$"
# A spreadsheet may split on a semicolon or a tab, which would start a new cell inside ours.
_NEEDS_QUOTES = r'[",;\t\r\n]|^ | $'
# A cell that either rule applies to holds one of these.
_SUSPECT_BYTES = b'-=+@\xef",;\t\r\n '


def answer_columns(answers: Answers, *, with_version: bool = False, with_reasons: bool = False) -> dict[str, Any]:
    """The columns of a scored file, by name."""
    columns: dict[str, Any] = {"prediction": answers.predictions}
    if answers.intervals is not None:
        columns |= {"low": answers.intervals[:, 0], "high": answers.intervals[:, 1]}
    columns |= _by_class("score", answers.scores, answers) | _by_class("probability", answers.values, answers)
    columns |= _reasons(answers.explanation) if answers.explanation else {}
    assert answers.predictions is not None
    if with_version:
        columns["version"] = np.full(len(answers.predictions), answers.version)
    if with_reasons:
        # The rejects are the rows that have no prediction, in order.
        reasons = (one.reason for one in answers.rejects)
        columns["rejected"] = [
            next(reasons) if cell is None or cell != cell else None for cell in answers.predictions.tolist()
        ]
    return _beside(answers.kept, columns)


def csv_header(names: list[str], separator: str = ",") -> bytes:
    return (separator.join(_text(pa.array(names)).to_pylist()) + "\n").encode()


def csv_rows(columns: list[Any], separator: str = ",") -> bytes:
    """A column is an Arrow array of text or integers, a NumPy array or a list; None and NaN are empty cells."""
    blocks = [b""] * -(-len(columns[0]) // _ROWS_AT_ONCE)

    def write(number: int) -> None:
        cells = [_cells(column[number * _ROWS_AT_ONCE : (number + 1) * _ROWS_AT_ONCE]) for column in columns]
        lines = pc.binary_join_element_wise(*cells, separator)
        if len(cells) == 1:  # readers skip a blank line, and every row after it would then be out of step
            lines = pc.if_else(pc.equal(lines, ""), '""', lines)
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0]
        blocks[number] = b"".join([text.as_buffer(), b"\n"])

    threads.run(write, len(blocks), resources.cores())
    return b"".join(blocks)


def cell_text(cell: Any) -> str:
    if isinstance(cell, (list, dict)):
        return json.dumps(cell, ensure_ascii=False, default=str)
    if isinstance(cell, (date, time)):  # as a server spells it
        return str(msgspec.to_builtins(cell))
    return "" if cell is None or cell != cell else summary.label(cell)


def _reasons(found: Explanation) -> dict[str, Any]:
    matrix, count = found.contributions, found.contributions.shape[0]
    columns: dict[str, Any] = {"runner_up": [pair and pair[1] for pair in found.compared]} if found.compared else {}
    columns["base"] = np.full(count, found.base)
    if found.columns is None:
        entries = list(map("{}:{!r}".format, matrix.indices.tolist(), matrix.data.tolist()))
        columns["contributions"] = [" ".join(entries[a:b]) for a, b in pairwise(matrix.indptr.tolist())]
    else:
        columns |= {f"contribution_{name}": matrix[:, j] for j, name in enumerate(found.columns)}
    for name in found.texts:
        rows = (row[name].items() for row in found.words or ())
        columns[f"words_{name}"] = [" ".join(f"{word}:{value:+.3g}" for word, value in row) for row in rows]
    return columns | {"method": [found.method] * count}


def _beside(kept: dict[str, Any], answers: dict[str, Any]) -> dict[str, Any]:
    """The input's columns, under names that no other column has, and then the answers."""
    columns: dict[str, Any] = {}
    for name, cells in kept.items():
        free = name
        while free in answers or free in columns or (free != name and free in kept):
            free = f"input_{free}"
        columns[free] = cells
    return columns | answers


def _by_class(prefix: str, values: Any, answers: Answers) -> dict[str, Any]:
    if values is None or values.ndim == 1:
        return {} if values is None else {prefix: values}
    return {f"{prefix}_{summary.label(label)}": values[:, j] for j, label in enumerate(answers.classes or ())}


def _cells(column: Any) -> Any:
    if isinstance(column, (pa.Array, pa.ChunkedArray)):
        return _text(pa.concat_arrays(getattr(column, "chunks", [column])).cast(pa.string()).fill_null(""))
    if isinstance(column, np.ndarray) and column.dtype != object:
        return pa.array(column, mask=np.isnan(column)).cast(pa.string()).fill_null("")
    texts = column if set(map(type, column)) <= {str, type(None)} else [cell_text(cell) for cell in column]
    return _text(pa.array(texts, pa.string()).fill_null(""))


def _text(cells: Any) -> Any:
    content = cells.buffers()[2].to_pybytes()
    if not any(byte in content for byte in _SUSPECT_BYTES):
        return cells
    coded = cells.dictionary_encode()
    text = coded.dictionary
    formula = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _NUMBER))
    text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, _NEEDS_QUOTES), quoted, text).take(coded.indices)
