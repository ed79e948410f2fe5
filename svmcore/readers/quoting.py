"""Delimited text as people write it, respelt as the regular CSV that Arrow reads.

People pad quoted cells, start a cell with a quote that they never close, and line columns up with spaces. In the
respelt text each record is one line: a line break inside a cell is a carriage return, which the text otherwise lacks.
"""

import re
from collections.abc import Callable
from functools import cache

NO_SEPARATOR = "\x1f"  # that of a file of one column
_LONGEST_CELL = 1 << 20  # a quote that stays open for longer than this is a stray one
_QUOTED = rb'"(?:[^"]++|"")*+"'
_CLOSED = re.compile(_QUOTED)
_NUMERAL = re.compile(rb"-?\d[\d.,]*")
_ALIGNED = re.compile(rb'(?m)(?<![^ \t\n])("(?:[^"\n]++|"")*+")(?![^ \t\n])|(^[ \t]+|[ \t]+$)|[ \t]+')


def respelt(text: bytes, separator: str, width: int = 0, whole: bool = True) -> tuple[bytes, int]:
    """The regular form of the text, and how much of the text that covers.

    That is all of it, unless more is to come (not `whole`) and a quoted cell is still open at its end.
    """
    if separator == " ":
        return respelt(_ALIGNED.sub(lambda m: m[1] or (b"" if m[2] else b"\t"), text), "\t")[0], len(text)
    if b'"' not in text:
        return text, len(text)
    mark, parts, at, record = separator.encode(), [], 0, (0, 0)
    opening, quoted, stray = _patterns(separator)
    patterns = cache(lambda: _column_patterns(text, mark, width))
    while found := opening.search(text, at):
        start = found.start()
        if (line_end := text.rfind(b"\n", at, start)) >= 0:
            parts.append(text[at : line_end + 1])
            at, record = line_end + 1, (len(parts), line_end + 1)
        if not whole and len(text) - start < _LONGEST_CELL and not _CLOSED.match(text, found.end() - 1):
            return b"".join(parts[: record[0]]), record[1]
        cell = quoted.match(text, start)
        if cell and (b"\n" not in cell[1] or not _swallows_rows(text, cell, mark, width, patterns)):
            spelling = cell[1].replace(b"\n", b"\r")
        else:
            cell = stray.match(text, start)
            assert cell
            spelling = cell[1] if cell[2] else b'"' + cell[1].replace(b'"', b'""') + b'"'
        parts += [text[at:start], spelling]
        at = cell.end()
    return b"".join([*parts, text[at:]]), len(text)


def cells_of(line: bytes, separator: str) -> list[str]:
    """The cells of one respelt line, for telling the dialect."""
    mark = "\t" if separator == " " else separator
    if b'"' not in line:
        return line.decode().split(mark)
    pattern = rf'(?:^|{re.escape(mark)})(?:"((?:[^"]++|"")*+)")?([^{re.escape(mark)}]*)'
    return [inside.replace('""', '"') + rest for inside, rest in re.findall(pattern, line.decode())]


@cache
def _patterns(separator: str) -> tuple[re.Pattern[bytes], ...]:
    """A cell's opening quote; a well-formed quoted cell; and any other cell that starts with a quote."""
    mark = re.escape(separator.encode())
    plain = rb"[^\n" + mark + rb"]"
    return (
        re.compile(rb"(?<!" + plain + rb') *+"'),
        re.compile(rb" *(" + _QUOTED + rb") *(?!" + plain + rb")"),
        re.compile(rb' *(("(?:[^"\n]++|"")*+")?' + plain + rb"*)"),
    )


def _pattern(cell: bytes) -> bytes:
    return _NUMERAL.sub(b"0", cell.strip())


def _column_patterns(text: bytes, mark: bytes, width: int) -> dict[int, set[bytes]]:
    """For each column whose cells are of a few patterns, such as numbers or labels, those patterns."""
    lines = [line for line in text[:_LONGEST_CELL].split(b"\n")[:2000] if b'"' not in line]
    rows = [row for line in lines if len(row := line.split(mark)) == width]
    found = (set(map(_pattern, cells)) for cells in zip(*rows, strict=True))
    return {j: patterns for j, patterns in enumerate(found) if len(patterns) <= max(2, len(rows) // 2)}


def _swallows_rows(
    text: bytes, cell: re.Match[bytes], mark: bytes, width: int, patterns: Callable[[], dict[int, set[bytes]]]
) -> bool:
    """Whether a quoted cell with line breaks is really two stray quotes with rows between them.

    Both readings are well formed, so the lines count as rows only if their other cells look like those of rows.
    """
    start = text.rfind(b"\n", 0, cell.start()) + 1
    rows = [line.split(mark) for line in text[start : text.find(b"\n", cell.end())].split(b"\n") if line.strip()]
    if width < 2 or any(len(row) != width for row in rows):
        return False
    own = text.count(mark, start, cell.start())
    telling = {j: known for j, known in patterns().items() if j != own}
    alike = sum(all(_pattern(row[j]) in known for j, known in telling.items()) for row in rows)
    return bool(telling) and 2 * alike > len(rows)
