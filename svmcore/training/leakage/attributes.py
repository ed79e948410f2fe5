"""Sets of columns that repeat together, as the fixed attributes of an entity do on each of its rows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices
from svmcore.training.leakage.variables import (
    SAMPLE,
    Variable,
    joint,
    scrambled,
    set_sizes,
)

_FIXED = 0.75  # agreement within a set, beyond chance
_MOST_STEPS = 5
_PARTNERS = 3


def repeating_together(seed: Variable, columns: Sequence[Variable], rows: Indices) -> Iterator[list[Variable]]:
    """Sets grown from `seed`, each time by the column on which the rows that agree so far agree most."""
    rows = np.random.default_rng(0).permutation(rows)
    # Sixteen bits tell cells apart nearly always, and compare four times as fast.
    cells = (scrambled(np.array([one.keys[rows] for one in columns])) >> np.uint64(48)).astype(np.uint16)
    keys = seed.keys[rows]
    chance = agreement_within(np.zeros(len(rows)), cells)[0].clip(0.01, 0.99)
    free = (chance < 0.95) & np.array([one is not seed for one in columns])
    chosen, fixed, pending = [seed], 1, seed.kind != "numeric"
    agreement, pairs, repeated = agreement_within(keys, cells)
    while free.any() and repeated >= 0.2 and len(chosen) - fixed < _MOST_STEPS:
        excess = np.where(free, (agreement - chance) / (1 - chance), -1)
        best = excess.max()
        if best < _FIXED and pending:
            # A category may be the id itself, and then this is all that it fixes.
            yield chosen
            pending = False
        # Among large sets an entity's few rows hardly show, so those are divided on trust.
        large = pairs > 0.9 * _PARTNERS * len(rows)
        if not (clear := free & (large | (excess > 3.5 * np.sqrt(chance / (1 - chance) / pairs)))).any():
            break
        added = clear & (excess >= (max(_FIXED, best - 0.02) if best >= _FIXED else excess[clear].max()))
        if not added.any():
            break
        more = [columns[at] for at in np.flatnonzero(added).tolist()]
        keys, before = joint([keys, *(one.keys[rows] for one in more)]), repeated
        agreement, pairs, repeated = agreement_within(keys, cells)
        if repeated < before / 2:
            break
        chosen, free = chosen + more, free & ~added
        fixed = len(chosen) if best >= _FIXED else fixed

    def follows(one: Variable, others: list[Variable]) -> bool:
        at = columns.index(one)
        agreement = agreement_within(joint([other.keys[rows] for other in others if other is not one]), cells[[at]])[0][
            0
        ]
        return bool(agreement - chance[at] > 0.2 * (1 - chance[at]))

    # A column that was taken early may vary within the entity after all.
    core = chosen[:fixed]
    yield [one for one in core if len(core) < 4 or one not in core[:_MOST_STEPS] or follows(one, core)] or core
    yield chosen


def agreement_within(keys: NDArray[Any], cells: NDArray[Any]) -> tuple[Floats, int, float]:
    """How often two rows with one key agree in each line of `cells`; the pairs tried; the share of rows in them."""
    order = np.argsort(keys)
    keys, cells = keys[order], cells.take(order, axis=1)
    agreed, pairs, paired = np.zeros(len(cells)), 0, np.zeros(len(keys), np.bool_)
    for lag in range(1, _PARTNERS + 1):
        same = keys[lag:] == keys[:-lag]
        agreed += ((cells[:, lag:] == cells[:, :-lag]) & same).sum(axis=1, dtype=np.int32)
        pairs += int(same.sum())
        paired[lag:] |= same
        paired[:-lag] |= same
    return agreed / max(1, pairs), max(1, pairs), float(paired.mean())


def in_runs_of_rows(columns: Sequence[Variable]) -> list[Variable]:
    """The columns that keep their values over runs of rows, if those runs are not just the file's sorting."""
    found = []
    for one in columns:
        keys = one.keys[:SAMPLE]
        shares, changes = set_sizes(keys) / len(keys), np.count_nonzero(keys[1:] != keys[:-1])
        if len(shares) <= changes < 0.6 * len(keys) * (1 - shares @ shares):
            found.append(one)
    if not found:
        return []
    keys = joint([one.keys for one in found])
    return found if np.count_nonzero(keys[1:] != keys[:-1]) <= 4 * len(set_sizes(keys)) else []
