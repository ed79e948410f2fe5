"""The LIBSVM format: a label, then index:value pairs, on each line."""

import io
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from svmcore.arrays import Floats
from svmcore.data import Column, Table
from svmcore.data.cells import Ints, shown
from svmcore.errors import InputError
from svmcore.readers.lenient import Unread, set_lines_aside
from svmcore.readers.objects import csr
from svmcore.readers.request import Request
from svmcore.readers.streams import TextStream

_LABEL = rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_START = re.compile(rb"\s*(?:" + _LABEL + rb"(?:,\d+)*\s+)?(?:qid:\d+\s+)?\d+:[^\s,;:]+(?:\s+[^\s,;]+:|\s*$|\s*#)")
_FIRST_WORD = re.compile(rb"\s*(?:" + _LABEL + rb"\s*$|(?:\d+(?:,\d+)+\s|[^\s,;]*)\s*\S+:)")
_LABEL_ONLY = re.compile(rb"\s*" + _LABEL + rb"\s*")
_IGNORED = re.compile(rb"#[^\n]*|\bqid:\d+")
_PAIR = re.compile(r"\d{1,18}:[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_EXPECTED_PAIR = "expected index:value with a finite value, like 3:0.5, got "
_BLOCK_BYTES = 1 << 22


def is_libsvm(data: bytes, expected: bool) -> bool:
    """Whether the first lines are in this format. Where it is `expected`, bare labels are too."""
    filled = (line[:200] for line in islice(io.BytesIO(data), 200) if line.strip() and not line.startswith(b"#"))
    if not _FIRST_WORD.match(first := next(filled, b"")):
        return False
    lines = [first, *filled]
    return any(map(_START.match, lines)) or (expected and all(map(_LABEL_ONLY.fullmatch, lines)))


def read_libsvm(text: TextStream, request: Request) -> Iterator[Table]:
    """Indices count as the model's do; failing that, from 0 if the first batch has an index 0 and otherwise from 1."""
    line, base = 1, request.expected.index_base
    while block := text.take():
        if (table := (_lenient_table if request.lenient else libsvm_table)(block, line, base, request)) is not None:
            base = table.dialect.index_base
            yield table
        line += block.count(b"\n")


def libsvm_table(data: bytes, line: int, index_base: int | None, request: Request) -> Table | None:
    labels: list[str] = []
    parts, limits = [], request.limits
    for first_line, block in _blocks(data, line):
        own_labels, *arrays = _parse(block, first_line)
        labels += own_labels
        limits.check_shape(len(labels), 0)
        parts.append(arrays)
    if not labels:
        return None
    lines, counts, indices, values = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    del parts
    ends = np.concatenate([[0], np.cumsum(counts)])

    def line_at(entry: Any) -> int:
        return int(lines[np.searchsorted(ends, entry, side="right") - 1])

    lowest = int(indices.min(initial=1))
    base = lowest if index_base is None else index_base
    if lowest < base:
        raise InputError(
            f"line {line_at(indices.argmin())} has index 0, but the model's indices count from 1: add 1 to every index"
        )
    width = int(indices.max(initial=base)) + 1 - base
    limits.check_shape(len(labels), width, sparse=True)
    indices -= base
    matrix = csr(values, indices, ends, (len(labels), width))
    if not matrix.has_canonical_format:
        matrix.sort_indices()
        repeated = np.setdiff1d(np.flatnonzero(np.diff(matrix.indices) == 0) + 1, ends)
        if len(repeated):
            index = matrix.indices[repeated[0]] + base
            raise InputError(f"line {line_at(repeated[0])} has index {index} twice: give each index once")
    table = Table(matrix=matrix, dialect=request.dialect.found(format="libsvm", index_base=base), lines=lines)
    table.labels = Column.of(labels) if any(labels) else None
    return table


def _lenient_table(data: bytes, line: int, index_base: int | None, request: Request) -> Table | None:
    with suppress(InputError):
        return libsvm_table(data, line, index_base, request)
    texts, unread = data.split(b"\n"), {}
    for at, text in enumerate(texts):
        if fault := _fault(_IGNORED.sub(b"", text).decode().split(), index_base or 0):
            unread[line + at], texts[at] = Unread(f"line {line + at}: {fault}", text.decode()), b"0"
    if (table := libsvm_table(b"\n".join(texts), line, index_base, request)) is not None:
        set_lines_aside(table, unread)
    return table


def _fault(words: list[str], base: int) -> str | None:
    if words and ":" not in words[0] and "," in (label := words.pop(0)):
        return f"expected one label, got {shown(label)}"
    if bad := next(filter(_is_no_pair, words), None):
        return _EXPECTED_PAIR + shown(bad)
    indices = {int(word.partition(":")[0]) for word in words}
    if len(indices) < len(words) or min(indices, default=base) < base:
        return f"expected each index once, counting from {base}"
    return None


def _is_no_pair(word: str) -> bool:
    return not _PAIR.fullmatch(word) or not math.isfinite(float(word.partition(":")[2]))


def _blocks(data: bytes, line: int) -> Iterator[tuple[int, bytes]]:
    """Runs of whole lines, each with the number of its first, so that the split words never fill the memory."""
    start = 0
    while start < len(data):
        end = data.find(b"\n", start + _BLOCK_BYTES) + 1 or len(data)
        block = data[start:end]
        yield line, _IGNORED.sub(b"", block) if b"#" in block or b"q" in block else block
        start, line = end, line + block.count(b"\n")


def _parse(block: bytes, first_line: int) -> tuple[list[str], Ints, Ints, Ints, Floats]:
    """For each row its label, line and number of pairs; then all the indices and values."""
    labels, lines, bodies = [], [], []
    for line, text in enumerate(block.decode().split("\n"), first_line):
        if words := text.split(None, 1):
            unlabelled = ":" in words[0]
            if "," in words[0] and not unlabelled:
                raise InputError(
                    f"line {line} has several labels, {shown(words[0])}: a model learns one label a row, "
                    "so train one model for each label"
                )
            labels.append("" if unlabelled else words[0])
            bodies.append(text.strip() if unlabelled else words[1].rstrip() if len(words) == 2 else None)
            lines.append(line)
    words = pc.ascii_split_whitespace(pa.array(bodies, pa.large_string()))
    counts = pc.list_value_length(words).fill_null(0).to_numpy()
    pairs = pc.split_pattern(words.flatten(), ":")
    try:
        if pc.all(pc.equal(pc.list_value_length(pairs), 2), min_count=0).as_py():
            digits = pc.list_element(pairs, 0)
            indices = digits.cast(pa.int64()).to_numpy()
            values = pc.list_element(pairs, 1).cast(pa.float64()).to_numpy()
            if pc.all(pc.ascii_is_decimal(digits), min_count=0).as_py() and np.isfinite(values).all():
                return labels, np.array(lines, np.int64), counts, indices, values
    except pa.ArrowInvalid:
        pass
    line, word = next(
        (line, word)
        for line, own in zip(lines, words.to_pylist(), strict=True)
        for word in own or ()
        if _is_no_pair(word)
    )
    raise InputError(f"line {line}: {_EXPECTED_PAIR}{shown(word)}")
