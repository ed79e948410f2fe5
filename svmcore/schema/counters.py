"""Columns of numbers that measure nothing: row numbers, ids and clocks."""

import numpy as np

from svmcore.arrays import Floats
from svmcore.dialect import UNIX_UNITS
from svmcore.schema.names import ID_NAME, KEY_NAME, RANK_NAME, SERIAL_NAME, TIME_NAME

UNIQUE = 0.7  # with a larger share of different values, a column names its rows


def is_clock(values: Floats, name: str) -> bool:
    """Whether the numbers never turn back, and are named as times, sized as times, or tick evenly."""
    steps = np.diff(values[~np.isnan(values)] / 2)
    if not _run_one_way(steps):
        return False
    ticking = len(steps) >= 20 and np.ptp(steps) <= 1e-6 * abs(steps[0])
    return bool(ticking or TIME_NAME.search(name) or unix_form(values))


def _run_one_way(steps: Floats) -> bool:
    return bool(steps.any() and ((steps >= 0).all() or (steps <= 0).all()))


def unix_form(values: Floats) -> str:
    """The unit in which all the values are times between 1990 and 2100, if there is one."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return next((form for form, unit in UNIX_UNITS.items() if low > 6.3e8 * unit and high < 4.1e9 * unit), "")


def numbers_rows(values: Floats, name: str | None) -> bool:
    """Whether these are row numbers or ids: whole, seldom repeated, and named so or too orderly to be measured.

    A column with no name, as in an array, is taken for a feature unless it counts the rows in order.
    """
    named = name is not None and ID_NAME.search(name) is not None
    start = values[:64][~np.isnan(values[:64])]
    if (start % 1).any() or (not named and len(set(start.tolist())) < UNIQUE * len(start)):
        return False
    known = values[~np.isnan(values)]
    count = len(known)
    if count < 3 or 2 * count < len(values) or (known % 1).any():
        return False
    distinct, low, steps = len(np.unique(known)), float(known.min()), np.diff(known)
    span = float(known.max()) - low + 1
    counting = count >= 10 and np.mean(steps == 1) >= 0.9
    if name is None or (not named and RANK_NAME.search(name)):
        return bool(counting and distinct >= 0.9 * count and (low in (0, 1) or low > 2100))
    if named:
        # Files that were joined end to end start their numbers again.
        return bool(counting or distinct > (UNIQUE if KEY_NAME.search(name) else 0.9) * count)
    if distinct < 0.9 * count:
        return False
    counted_off = low in (0, 1) and (counting or (span == distinct == count >= 20))
    years = 1700 <= low <= 2100 - span
    rising = count >= 50 and span < low and _run_one_way(steps)
    issued = count >= 20 and low >= 1000 and not years and (counting or rising)
    packed = count >= 100 and span <= 3 * count
    # An order number keeps its length, and a Reynolds number does not.
    serial = count >= 20 and span < 9 * low and SERIAL_NAME.search(name)
    return bool(counted_off or packed or issued or serial)
