"""How long a request may take, judged from its bytes before any work is done, so that a transport can place it."""

import re
from enum import Enum, auto
from pathlib import Path

import numpy as np

from svmcore.model import Model
from svmcore.readers.signatures import GZIP, NPY, PARQUET, WORKBOOKS

Body = bytes | Path
"""A body over `MODERATE_BYTES` waits on disk."""

# A JSON body of this size is decoded in under a millisecond, and this many multiply-adds take about as long.
QUICK_BYTES = 64 * 1024
QUICK_COST = 40_000_000
# Within these, work takes a few tenths of a second, and no step of it holds the GIL for more than some hundredths.
MODERATE_BYTES = 4 * 2**20
MODERATE_COST = 10_000_000_000
MODERATE_VALUES = 500_000
# JSON rows that are not plain numbers are encoded one by one, and a column of a file takes some 10 kB to read.
MODERATE_JSON_ROWS = 50_000
MODERATE_LINE_BYTES = 16 * 1024
MODERATE_COLUMNS = 2048
# The prediction log keeps some hundreds of bytes for each row.
MODERATE_ROWS = 200_000
# A label counts as one more value of its row's answer for every so many characters.
LABEL_PER_VALUE = 32
# Writing one value of an answer takes as long as this many multiply-adds.
COST_PER_OUTPUT = 100
# Encoded rows may hold this many times the numbers that an answer may: categories make them wider than the body.
ENCODED_PER_OUTPUT = 5

_PACKED = (GZIP, PARQUET, *WORKBOOKS)
_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")
_KEY = re.compile(rb'"[^"]*+"(?=\s*+:)')


class Effort(Enum):
    QUICK = auto()
    """About a millisecond at most, so handing it to a thread would cost a good part of it."""
    MODERATE = auto()
    """Short and small enough for a thread, which can be neither stopped nor limited."""
    HEAVY = auto()
    """Long, or of a size that cannot be told."""


def size_of(body: Body) -> int:
    return len(body) if isinstance(body, bytes) else body.stat().st_size


def whole(body: Body) -> bytes:
    return body if isinstance(body, bytes) else body.read_bytes()


def head(body: Body, size: int) -> bytes:
    if isinstance(body, bytes):
        return body[:size]
    with body.open("rb") as file:
        return file.read(size)


def head_effort(body: Body) -> Effort:
    """The effort of reading a file's first rows. The size of gzip, Parquet or a workbook says nothing of it."""
    start = head(body, 64 * MODERATE_LINE_BYTES)
    if start.startswith(NPY):
        return Effort.MODERATE
    stretches = range(0, len(start) - MODERATE_LINE_BYTES, MODERATE_LINE_BYTES // 2)
    wide = any(start.find(b"\n", at, at + MODERATE_LINE_BYTES // 2) < 0 for at in stretches)
    return Effort.HEAVY if wide or start.startswith(_PACKED) else Effort.MODERATE


def is_wide_json(text: bytes) -> bool:
    """Whether these are JSON rows with too many columns for a thread to make a table of them."""
    if not _JSON.match(text):
        return False
    rows = max(1, _bracketed_rows(text))
    # A key of any object is a column of every row, so rows with different keys have more cells than bytes.
    keys = len(set(_KEY.findall(text, 0, QUICK_BYTES)))
    columns = max(keys, _count(text, b",") // rows)
    return columns > MODERATE_COLUMNS or keys * rows > max(MODERATE_VALUES, len(text))


def values_held(model: Model, width: int) -> int:
    """What one row counts for in memory, with `width` values in its answer."""
    return max(width, 0 if model.encoder.sparse else model.encoder.n_features // ENCODED_PER_OUTPUT)


def json_effort(model: Model, body: Body, width: int, binary: int = 0, extra: float = 0) -> Effort:
    """The effort of JSON rows, and `binary` bytes of values, with `width` values in each row's answer.

    Each row takes `extra` multiply-adds beyond its score.
    """
    if not isinstance(body, bytes):
        return Effort.HEAVY
    cost = model.machine.cost + extra
    quick_rows = QUICK_COST / max(cost, COST_PER_OUTPUT * width) if len(body) <= QUICK_BYTES else -1
    if len(body) <= quick_rows:
        return Effort.QUICK
    # A row is an object or a list, or has a value for each input. A value is followed by a comma, or takes a byte.
    values = _count(body, b",") + 1 + binary
    rows = max(_bracketed_rows(body), values // model.encoder.n_inputs)
    if rows <= quick_rows:
        return Effort.QUICK
    return _beyond_quick(model, rows, width, extra) if rows <= MODERATE_JSON_ROWS else Effort.HEAVY


def json_table_effort(model: Model, body: Body, width: int, extra: float = 0) -> Effort:
    """As `json_effort`, for rows that are made into a table, where each column has a cost of its own."""
    effort = json_effort(model, body, width, extra=extra)
    return Effort.HEAVY if effort is Effort.HEAVY or is_wide_json(whole(body)) else effort


def file_effort(model: Model, body: Body, width: int, extra: float = 0) -> Effort:
    if size_of(body) > MODERATE_BYTES or head_effort(body) is Effort.HEAVY:
        return Effort.HEAVY
    if (content := whole(body)).startswith(NPY):
        return _beyond_quick(model, len(content) // (4 * model.encoder.n_inputs), width, extra)
    if is_wide_json(content):
        return Effort.HEAVY
    return _beyond_quick(model, max(_count(content, mark) for mark in (b"\n", b"\r", b"{", b"[")), width, extra)


def explaining_effort(model: Model, body: Body) -> Effort:
    """The least that an explanation takes, whatever its rows: the first lays the model out, so none is quick."""
    explainer = model.explainer
    entries = size_of(body) / 4  # an index and a value, each with a separator
    return Effort.HEAVY if explainer.layout_cost + entries * explainer.entry_cost > MODERATE_COST else Effort.MODERATE


def _beyond_quick(model: Model, rows: int, width: int, extra: float) -> Effort:
    cost = rows * (model.machine.cost + extra)
    values = values_held(model, width) + max(map(len, map(str, model.classes or [""]))) // LABEL_PER_VALUE
    fits = cost <= MODERATE_COST and rows <= MODERATE_ROWS and rows * values <= MODERATE_VALUES
    return Effort.MODERATE if fits else Effort.HEAVY


def _bracketed_rows(text: bytes) -> int:
    return max(_count(text, b"{", 1), _count(text, b"[") - 3)


def _count(body: bytes, mark: bytes, start: int = 0) -> int:
    """On a long body, a search and NumPy are each many times quicker than `bytes.count`."""
    if len(body) < 8192:
        return body.count(mark, start)
    return 0 if body.find(mark, start) < 0 else int(np.count_nonzero(np.frombuffer(body, np.uint8) == mark[0]))
