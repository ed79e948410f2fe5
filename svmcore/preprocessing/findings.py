"""Encoded rows, and the warnings about what was amiss in them."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from svmcore.data.cells import shown
from svmcore.data.table import Places

_MOST_WARNINGS = 20


class State(IntEnum):
    EMPTY = 1
    UNSEEN = 2
    FAR = 3
    UNUSUAL_GAP = 4  # empty, in a column of an anomaly detector that never was


# For an input column and a state: the rows, and an unseen cell or the trained range.
Flags = dict[tuple[int, State], tuple[Any, Any]]


class Encoded(NamedTuple):
    """`X` is a finite float64 array or CSR matrix. The rows in `empty` had no value or were set aside: no score."""

    X: Any
    warnings: tuple[str, ...] = ()
    empty: tuple[int, ...] = ()
    flags: Flags | None = None
    unmapped: Any = None
    """`X` before the geometry, where the encoder has one."""


class Findings:
    """Gathers the warnings of one request, or of all the batches of one file."""

    def __init__(self) -> None:
        self._notes: dict[str, None] = {}
        self._found: dict[tuple[int, int], tuple[Places, str]] = {}

    def note(self, *texts: str) -> None:
        self._notes |= dict.fromkeys(texts)

    def add(self, key: tuple[int, int], places: Places, text: str) -> None:
        if known := self._found.get(key):
            first, text = known
            places = Places(first.word, (first.numbers + places.numbers)[:10], first.total + places.total)
        self._found[key] = places, text

    def encoded(
        self, X: Any, flags: Flags, names: Any, used: int, places: Callable[[Any], Places], rejected: Any = ()
    ) -> Encoded:
        """`X` with every warning so far. `used` is the number of input columns that the features read."""
        blank = [rows for (_, state), (rows, _) in flags.items() if state in (State.EMPTY, State.UNUSUAL_GAP)]
        empty: Any = ()
        if len(blank) == used:
            empty = np.flatnonzero(np.bincount(np.concatenate(blank)) == used)
        if len(unanswered := np.setdiff1d(empty, rejected) if len(rejected) else empty):
            self.add((-2, 0), places(unanswered), ": no value at all, so no answer")
        if len(rejected):
            self.add((-3, 0), places(rejected), ": set aside, so no answer")
            empty = np.union1d(rejected, np.asarray(empty, np.intp))
        for (column, state), (rows, detail) in flags.items():
            if len(own := np.setdiff1d(rows, empty, assume_unique=True) if len(empty) else rows):
                self.add((column, state), places(own), f", column {shown(names[column])}: {_meaning(state, detail)}")
        found = [f"{where}{text}" for _, (where, text) in sorted(self._found.items())[:_MOST_WARNINGS]]
        more = ["more columns have empty cells or unusual values"] * (len(self._found) > _MOST_WARNINGS)
        return Encoded(X, (*self._notes, *found, *more), tuple(np.asarray(empty).tolist()), flags)


def _meaning(state: State, detail: Any) -> str:
    if state == State.UNSEEN:
        return f"an unseen category, such as {shown(detail)}, counts as none of the known ones"
    if state == State.FAR:
        return f"a value is far outside the trained range, {detail[0]:.6g} to {detail[1]:.6g}: check its unit"
    return "an empty cell was imputed" if state == State.EMPTY else "an empty cell counts as unusual"
