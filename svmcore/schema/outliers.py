"""Values that are not measurements: sentinels such as -999 that stand for no value, and single wild cells.

Both lie beyond a gap that is wide beside the range of all the other values. Zero is never one of them, and a cap that
the other values run up to has no gap.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svmcore.arrays import Floats
from svmcore.data.cells import Bools, level_text, listed
from svmcore.schema.field import Field

# What people and programs write for no value: a run of nines, perhaps ending in a code, or an integer type's extreme.
_CODE = re.compile(
    r"-9|-?9[89]|-?9{2,}[5-9]|-?9{2,}\.9|-9{2,}\.9+|-?(?:32767|32768|65535|2147483647|2147483648|4294967295)"
)
_ABSURD_GAP, _WILD_GAP, _CODE_GAP, _NEGATIVE_GAP = 1000.0, 10.0, 1.0, 0.1  # in ranges of the other values
_ENOUGH_VALUES = 10  # with fewer different values, such as doses of 1, 10 and 1000, a gap says little
_FEWEST_ROWS = 20
_HEAD_ROWS = 256


@dataclass(frozen=True)
class Outliers:
    sentinels: dict[float, int]  # with the number of rows of each
    wild: list[float]
    low: float  # the range of the other values
    high: float


def find_outliers(values: Floats) -> Outliers | None:
    if not may_have_outliers(values[:, None])[0]:
        return None
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < 3 or counts.sum() < _FEWEST_ROWS:
        return None
    with np.errstate(over="ignore"):
        below, above = _far_count(-distinct[::-1], counts[::-1], -1), _far_count(distinct, counts, 1)
    if not below and _is_negative_code(distinct, counts):
        below = 1
    far = [i for i in (*range(below), *range(len(distinct) - above, len(distinct))) if distinct[i] != 0]
    if not far or len(distinct) - len(far) < 2:
        return None
    rest = np.delete(distinct, far)
    reach = _ABSURD_GAP * (rest[-1] - rest[0])
    marks = [
        i for i in far if _is_code(distinct[i]) or (counts[i] > 1 and _is_mark(distinct[i], rest[0], rest[-1], reach))
    ]
    # Any other value that comes up again and again, such as a limit or a tier, is real.
    if any(counts[i] > max(2, counts.sum() // 100) for i in far if i not in marks):
        return None
    sentinels = {float(distinct[i]): int(counts[i]) for i in marks}
    return Outliers(
        sentinels, [v for v in distinct[far].tolist() if v not in sentinels], float(rest[0]), float(rest[-1])
    )


def only_blanks(missing: tuple[str, ...] | None) -> bool:
    """Whether the user has said that nothing but a blank means no value, so that every number is real."""
    return missing is not None and not any(missing)


def with_outliers(field: Field, values: Floats) -> Field:
    """The field that reads a column's sentinels as empty cells, and clips wild values to a range's width outside."""
    found = None if only_blanks(field.missing) else find_outliers(values.ravel())
    # The parts of a vector may differ in size, so there only a few cells can be wild.
    if found is None or (values.ndim > 1 and len(found.wild) > max(3, len(values) // 100)):
        return field
    notes, bounds, rest = [field.note], None, f"the other values lie from {found.low:g} to {found.high:g}"
    if found.sentinels:
        shown = listed([f"{level_text(value)} (in {rows:,} row(s))" for value, rows in found.sentinels.items()], most=3)
        notes.append(f"{shown} is read as no value, since {rest}")
    if found.wild:
        reach = 1.01 * (found.high - found.low)
        bounds = found.low - reach, found.high + reach
        notes.append(f"{listed([f'{value:g}' for value in found.wild], most=3)} is clipped, since {rest}")
    note = "; ".join(filter(None, notes)) + ": list the column under `numeric` to take its values as they are"
    return replace(field, sentinels=tuple(found.sentinels), bounds=bounds, note=note)


def may_have_outliers(values: Any) -> Bools:
    """A quick test of every column of a matrix, which rules most out by their first rows."""
    low, high = (reduce.reduce(values, axis=0).astype(np.float64) for reduce in (np.fmin, np.fmax))
    suspects = np.flatnonzero((low < high) & np.isfinite(low) & np.isfinite(high))
    for rows in (values[:_HEAD_ROWS], values):
        own, least, most = rows[:, suspects], low[suspects], high[suspects]
        place = (own / 2 - least / 2) / (most / 2 - least / 2)
        # A gap as wide as the others' range covers one of these bands, even with a sentinel at each end.
        filled = ((place > 0.2) & (place < 0.35)).any(axis=0) & ((place > 0.65) & (place < 0.8)).any(axis=0)
        lone_negative = (least < 0) & (least % 1 == 0) & ~((own < 0) & (own > least)).any(axis=0)
        suspects = suspects[~filled | lone_negative]
    between = ((place > 0) & (place < 1)).any(axis=0)[~filled | lone_negative]
    return np.isin(np.arange(len(low)), suspects[between])


def _far_count(distinct: Floats, counts: Any, sign: int) -> int:
    """How many of the largest values lie beyond a wide gap. The other end is trimmed, since it may have one too."""
    size = len(distinct)
    most = max(1, min(size // 4, max(3, size // 20)))
    first = most if size >= _ENOUGH_VALUES else 0
    for far in range(most, 0, -1):
        gap, spread = distinct[-far] - distinct[-far - 1], distinct[-far - 1] - distinct[first]
        wild = gap > (_WILD_GAP if size - far >= _ENOUGH_VALUES else _ABSURD_GAP) * spread
        if spread > 0 and gap > _CODE_GAP * spread:
            coded = all(_is_code(sign * value) for value in distinct[-far:].tolist())
            rows = counts[-far:].sum()
            # Among a few values, a 99 in many rows is as likely a price as a code.
            lone = gap > _WILD_GAP * spread and (5 * rows < counts.sum() or sign * distinct[-far] not in (98, 99))
            if wild or (coded and ((rows > 1 and size > _ENOUGH_VALUES) or lone)):
                return far
    return 0


def _is_negative_code(distinct: Floats, counts: Any) -> bool:
    """One whole negative value, repeated, under values that never are negative: -1 for an age, -200 for a reading."""
    if (
        len(distinct) <= _ENOUGH_VALUES
        or not distinct[0] < 0 <= distinct[1]
        or not _is_round(distinct[0])
        or counts[0] < 3
    ):
        return False
    gap, steps = distinct[1] - distinct[0], np.diff(distinct[1 : len(distinct) // 2 + 2])
    typical = distinct[-1 - len(distinct) // 20] - distinct[1]
    return bool(gap > 10 * np.quantile(steps, 0.9) and (gap > _NEGATIVE_GAP * typical or _is_code(distinct[0])))


def _is_mark(value: float, low: float, high: float, reach: float) -> bool:
    return _is_round(value) or not low - reach < value < high + reach


def _is_round(value: float) -> bool:
    """Whether it is a negative number that people choose for no value."""
    return value < 0 and (value == -1 or value % 100 == 0 or _is_code(value))


def _is_code(value: float) -> bool:
    return _CODE.fullmatch(level_text(value)) is not None
