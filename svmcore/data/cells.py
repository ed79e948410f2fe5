"""What one cell means: nothing, a truth value or the name of a level. And how a message quotes it."""

import json
import math
import re
import string
import unicodedata
from collections.abc import Collection, Sequence
from datetime import date, time
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NaT", "null", "NULL", "\\N"})
# Nothing among numbers or dates, but a level like any other among words.
NO_NUMBER = MISSING | {"None", "none", "Null", "na", "-", "--", "."}
TRUTH = {"true": True, "false": False, "yes": True, "no": False}

PADDING = string.whitespace + "\0\xa0\u200b\u3000\ufeff"
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0+")


class BadCell(Exception):
    """A cell that is not what its column holds. Whoever knows the row and the column makes it an InputError."""

    def __init__(self, expected: str, cell: object, remedy: str = "correct it, or leave it empty") -> None:
        super().__init__(f"expected {expected}, got {shown(cell)}: {remedy}")


def trim(text: str) -> str:
    return text.strip(PADDING)


def is_null(cell: object) -> bool:
    """None, or pandas's NA or NaT, which are told by name so that pandas is never imported."""
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def storable(text: str) -> str:
    """The text without the lone surrogates that JSON can carry and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def level_text(cell: object) -> str:
    """The name of a cell's level, the same whether the cell came as text, from JSON or from a frame."""
    if isinstance(cell, str):
        text = trim(cell)
        if not text.isascii():
            return unicodedata.normalize("NFC", storable(text))
        whole = _WHOLE_WITH_POINT.fullmatch(text) if text.endswith("0") else None
        return whole[1] if whole else text
    if is_null(cell):
        return ""
    if isinstance(cell, (bool, np.bool_)):
        return "true" if cell else "false"
    if isinstance(cell, (float, np.floating)):
        return "" if math.isnan(cell) else str(int(cell)) if float(cell).is_integer() else repr(float(cell))
    if isinstance(cell, (date, time)):
        return cell.isoformat()
    if isinstance(cell, bytes):
        return level_text(cell.decode(errors="replace"))
    if isinstance(cell, (Collection, complex)):
        raise BadCell("a single value", cell, "give each value a column of its own, or `ignore` this column")
    return level_text(str(cell))


def missing_among(levels: Sequence[str]) -> frozenset[str]:
    """The texts that mean nothing beside these levels: "NA" is a level where the others are codes, like "EU"."""
    others = [level for level in levels if level not in MISSING]
    return MISSING - {"NA"} if others and all(level.isupper() for level in others) else MISSING


def folded(name: str) -> str:
    """A column name without the differences that people do not mean: case, spacing, and how accents are stored."""
    return unicodedata.normalize("NFC", trim(name)).casefold().replace(" ", "").replace("_", "")


def loosely(level: str) -> str:
    """A level without the differences of a slip: case, the width of its letters, and a closing full stop."""
    return unicodedata.normalize("NFKC", trim(level)).casefold().removesuffix(".")


def shown(value: object) -> str:
    """A value as a message quotes it."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int) and value.bit_length() > 200:
        return "a huge number"
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, (str, bool)) or value is None else repr(value)
    return storable(text if len(text) <= 60 else text[:57] + "...")


def listed(items: Sequence[str], total: int | None = None, most: int = 10) -> str:
    """The first few of `total` items, for a message."""
    more = (len(items) if total is None else total) - most
    return ", ".join(items[:most]) + (f" and {more:,} more" if more > 0 else "")
