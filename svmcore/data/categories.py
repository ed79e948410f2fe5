"""Categories and truth values as features: one output for each level, the rare ones sharing one."""

import math
from collections import defaultdict
from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from svmcore.data.cells import MISSING, TRUTH, level_text, loosely, missing_among

PRESENT, EMPTY, UNSEEN = 0, 1, 2

_RARE_COUNT = 5
_RARE_SHARE = 0.01
_MOST_SLOTS = 2000
_TRUTH_SPELLINGS = {**TRUTH, "t": True, "f": False, "y": True, "n": False, "1": True, "0": False}


@dataclass(frozen=True, eq=False)
class Category:
    """Output `slots[i]` is 1 for `levels[i]`, and output `missing` for an empty cell; -1 stands for no output."""

    kind: ClassVar[str] = "category"
    column: int
    levels: tuple[str, ...]
    slots: tuple[int, ...]
    width: int
    missing: int = -1
    heights: tuple[float, ...] = ()  # if given, output i is heights[i] instead of 1

    def is_sound(self) -> bool:
        inside = all(-1 <= slot < self.width for slot in (*self.slots, self.missing))
        heights = len(self.heights) in (0, self.width) and all(map(math.isfinite, self.heights))
        return inside and heights and len(self.levels) == len(self.slots) and self.width <= len(self.levels) + 1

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

    def locate(self, cell: object) -> tuple[int, int]:
        """The cell's output, and whether it is PRESENT, EMPTY or UNSEEN."""
        text = level_text(cell)
        if text in self.slot_of:
            return self.slot_of[text], PRESENT
        if text in MISSING:
            return self.missing, EMPTY
        slot = self._slot_of_spelling.get(_spelling(text, self.is_boolean))
        return (-1, UNSEEN) if slot is None else (slot, PRESENT)

    def write(self, cell: object, out: MutableMapping[int, float], offset: int) -> int:
        slot, state = self.locate(cell)
        if slot >= 0:
            out[offset + slot] = self.height(slot)
        return state

    def read(self, outputs: Any) -> object:
        slot = int(abs(outputs).argmax()) if outputs.any() else -1
        if self.slots.count(slot) != 1:
            return "(other)" if slot in self.slots else None
        level = self.levels[self.slots.index(slot)]
        return TRUTH[level.lower()] if self.is_boolean and level.lower() in ("true", "false") else level

    def example(self) -> object:
        return self.levels[0] if self.levels else None

    def output_names(self) -> list[str]:
        names = ["(empty)"] * self.width
        for level, slot in zip(self.levels, self.slots, strict=True):
            if slot >= 0:
                names[slot] = level if names[slot] == "(empty)" else "(other)"
        return names


def _spelling(level: str, boolean: bool) -> object:
    """What the spellings of one level share. Case tells short codes apart, as in the genotypes AA and Aa."""
    key = loosely(level)
    return _TRUTH_SPELLINGS.get(key, key) if boolean else key if len(key) > 3 else level


def fit_category(column: int, counts: Mapping[str, float]) -> Category:
    """From the number of rows of each level, commonest level first. Enough empty cells are a level of their own."""
    nothing = missing_among(list(counts))
    empty = sum(count for level, count in counts.items() if level in nothing)
    filled = sorted((level for level in counts if level not in nothing), key=lambda level: (-counts[level], level))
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
    if empty >= rare or not levels:
        return Category(column, tuple(levels), slots, width + 1, missing=width)
    return Category(column, tuple(levels), slots, width, missing=0)
