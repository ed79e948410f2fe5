"""Encoded rows, and the warnings about what they lacked."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from svmcore.data.categories import EMPTY
from svmcore.data.cells import listed, shown

_MOST_WARNINGS = 20


class Encoded(NamedTuple):
    """`X` is a finite float64 array or CSR matrix. The rows in `empty` had no value, so their scores are void."""

    X: Any
    warnings: tuple[str, ...] = ()
    empty: tuple[int, ...] = ()


def row_place(*rows: int, total: int | None = None) -> str:
    return f"row{'s' if len(rows) > 1 else ''} {listed([str(row) for row in rows[:10]], total or len(rows))}"


class Gaps:
    """The rows in which each input column was EMPTY or UNSEEN."""

    def __init__(self) -> None:
        self.rows: defaultdict[tuple[int, int], Any] = defaultdict(list)
        self.unseen: dict[int, object] = {}

    def result(self, X: Any, names: Sequence[str], used: int, place: Callable[..., str] = row_place) -> Encoded:
        """`used` is the number of input columns that the features read."""
        blank = [rows for (_, state), rows in self.rows.items() if state == EMPTY]
        empty: list[int] = []
        if len(blank) == used:
            empty = np.flatnonzero(np.bincount(np.concatenate([np.unique(rows) for rows in blank])) == used).tolist()
        warnings = [f"{place(*empty[:10], total=len(empty))}: no value at all, so no answer"] if empty else []
        for (column, state), rows in sorted(self.rows.items()):
            own = np.setdiff1d(rows, empty, assume_unique=True) if empty else rows
            if len(own) and len(warnings) == _MOST_WARNINGS:
                warnings.append("more columns have empty cells or unseen categories")
                break
            if len(own):
                what = (
                    "an empty cell was imputed"
                    if state == EMPTY
                    else f"an unseen category, such as {shown(self.unseen[column])}, counts as none of the known ones"
                )
                warnings.append(f"{place(*map(int, own[:10]), total=len(own))}, column {shown(names[column])}: {what}")
        return Encoded(X, tuple(warnings), tuple(empty))
