"""Categories and truth values as features: one output for each level, the rare ones sharing one."""

import math
from collections import defaultdict
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from svmcore.arrays import Floats, Matrix
from svmcore.data.cells import TRUTH, loosely
from svmcore.preprocessing.feature import NEVER_SEEN, OneColumn
from svmcore.preprocessing.findings import State
from svmcore.preprocessing.inputs import Inputs
from svmcore.readers.objects import csr
from svmcore.schema import Field, Schema

_RARE_COUNT = 5
_RARE_SHARE = 0.01
_MOST_SLOTS = 2000
_FEW_VALUES = 20_000  # below this, filling an array takes less time than making a sparse matrix
_TRUTH_SPELLINGS = {**TRUTH, "t": True, "f": False, "y": True, "n": False, "1": True, "0": False}


@dataclass(frozen=True, eq=False)
class Category(OneColumn):
    """Output `slots[i]` is 1 for `levels[i]`, `missing` for an empty cell and `unseen` for a new level. -1 is none."""

    kind: ClassVar[str] = "category"
    column: int
    levels: tuple[str, ...]
    slots: tuple[int, ...]
    width: int
    missing: int = -1
    heights: tuple[float, ...] = ()  # if given, output i is heights[i] instead of 1
    unseen: int = -1

    def is_sound(self, schema: Schema) -> bool:
        inside = all(-1 <= slot < self.width for slot in (*self.slots, self.missing, self.unseen))
        heights = len(self.heights) in (0, self.width) and all(map(math.isfinite, self.heights))
        return inside and heights and len(self.levels) == len(self.slots) and self.width <= len(self.levels) + 2

    def height(self, slot: int) -> float:
        return self.heights[slot] if self.heights else 1.0

    @cached_property
    def slot_of(self) -> dict[str, int]:
        return dict(zip(self.levels, self.slots, strict=True))

    @cached_property
    def is_boolean(self) -> bool:
        return 0 < len(self.levels) <= 2 and all(level.lower() in TRUTH for level in self.levels)

    @cached_property
    def _slot_of_spelling(self) -> dict[object, int]:
        slots = {_spelling(level, self.is_boolean): slot for level, slot in self.slot_of.items()}
        return slots if len(slots) == len(self.levels) else {}

    def locate(self, level: str) -> tuple[int, State | None]:
        """A level's output, and what was amiss with it."""
        if not level:
            return self.missing, State.UNUSUAL_GAP if self.missing == self.unseen >= 0 else State.EMPTY
        slot = self.slot_of.get(level, self._slot_of_spelling.get(_spelling(level, self.is_boolean)))
        return (self.unseen, State.UNSEEN) if slot is None else (slot, None)

    def transform(self, inputs: Inputs) -> Matrix:
        levels, codes = inputs.levels(self.column)
        slots, states = zip(*map(self.locate, levels), strict=True)
        for state in set(states):
            if state and len(rows := np.flatnonzero(np.array([own == state for own in states])[codes])):
                inputs.flag(self.column, state, rows, levels[codes[rows[0]]])
        if len(codes) * self.width < _FEW_VALUES:
            return (np.array(slots)[codes, None] == np.arange(self.width)) * np.array(self.heights or 1.0)
        own, ends = np.array(slots, np.int32)[codes], np.arange(len(codes) + 1, dtype=np.int32)
        if min(slots) < 0:
            own, ends = own[own >= 0], np.concatenate([[0], np.cumsum(own >= 0)])
        return csr(
            np.take(self.heights, own) if self.heights else np.ones(len(own)), own, ends, (len(codes), self.width)
        )

    def write(self, cell: Any, own: Field, out: MutableMapping[int, float], offset: int) -> State | None:
        slot, state = self.locate(own.level(cell))
        if slot >= 0:
            out[offset + slot] = self.height(slot)
        return state

    def decode(self, outputs: Floats, schema: Schema) -> dict[int, object]:
        slot = int(abs(outputs).argmax()) if outputs.any() else -1
        if self.slots.count(slot) != 1:
            return {self.column: "(other)" if slot in self.slots else None}
        level = self.levels[self.slots.index(slot)]
        return {self.column: TRUTH[level.lower()] if self.is_boolean and level.lower() in ("true", "false") else level}

    def example(self, schema: Schema) -> dict[int, object]:
        return {self.column: self.levels[0] if self.levels else None}

    def output_names(self, schema: Schema) -> list[str]:
        names = ["(new)" if slot == self.unseen else "(empty)" for slot in range(self.width)]
        for level, slot in zip(self.levels, self.slots, strict=True):
            if slot >= 0:
                names[slot] = level if names[slot] == "(empty)" else "(other)"
        return [f"{schema.names[self.column]}={name}" for name in names]


def _spelling(level: str, boolean: bool) -> object:
    """What the spellings of one level share. Case tells short codes apart, as in the genotypes AA and Aa."""
    key = loosely(level)
    return _TRUTH_SPELLINGS.get(key, key) if boolean else key if len(key) > 3 else level


def fit_category(column: int, counts: Mapping[str, float], one_class: bool) -> Category:
    """From the number of rows of each level, commonest level first. Enough empty cells are a level of their own."""
    empty = counts.get("", 0)
    filled = sorted(filter(None, counts), key=lambda level: (-counts[level], level))
    boolean = all(level.lower() in TRUTH for level in filled)
    usual: dict[object, str] = {}
    seen: defaultdict[str, float] = defaultdict(float)
    for level in filled:
        seen[usual.setdefault(_spelling(level, boolean), level)] += counts[level]
    rare = min(_RARE_COUNT, _RARE_SHARE * sum(counts.values())) - 1e-9  # sums of weights carry rounding
    levels = sorted(seen, key=lambda level: -seen[level])
    common = min(_MOST_SLOTS, sum(count >= rare for count in seen.values()))
    slots = tuple(min(rank, common) for rank in range(len(levels)))
    width = max(slots, default=-1) + 1
    own_gap = empty >= rare or not levels or (one_class and empty > 0)
    category = Category(column, tuple(levels), slots, width + own_gap, missing=width if own_gap else 0)
    if not one_class:
        return category
    # The share of rows that are alone in their level is the chance of a new one (Good and Turing).
    if sum(count for count in seen.values() if count <= 1) > _RARE_SHARE * sum(counts.values()) and common < len(
        levels
    ):
        return replace(category, unseen=common, missing=width if own_gap else -1)
    new, heights = category.width, (1.0,) * category.width + (NEVER_SEEN,)
    return replace(category, width=new + 1, missing=width if own_gap else new, heights=heights, unseen=new)
