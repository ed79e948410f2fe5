"""Categories and truth values as features: one output for each level, the rare ones sharing one."""

from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from svmcore.data.cells import MISSING, TRUTH, level_text, missing_among

PRESENT, EMPTY, UNSEEN = 0, 1, 2

_RARE_COUNT = 5
_RARE_SHARE = 0.01
_MOST_SLOTS = 2000
_SPELLINGS = {**TRUTH, "t": True, "f": False, "y": True, "n": False, "1": True, "0": False}


@dataclass(frozen=True, eq=False)
class Category:
    """Output `slots[i]` is 1 for `levels[i]`, and output `missing` for an empty cell; -1 stands for no output."""

    kind: ClassVar[str] = "category"
    column: int
    levels: tuple[str, ...]
    slots: tuple[int, ...]
    width: int
    missing: int = -1

    def is_sound(self) -> bool:
        inside = all(-1 <= slot < self.width for slot in (*self.slots, self.missing))
        return inside and len(self.levels) == len(self.slots) and self.width <= len(self.levels) + 1

    @cached_property
    def slot_of(self) -> dict[str, int]:
        return dict(zip(self.levels, self.slots, strict=True))

    @cached_property
    def is_boolean(self) -> bool:
        return 0 < len(self.levels) <= 2 and all(level.lower() in TRUTH for level in self.levels)

    def locate(self, cell: object) -> tuple[int, int]:
        """The cell's output, and whether it is PRESENT, EMPTY or UNSEEN."""
        text = level_text(cell)
        if text in self.slot_of:
            return self.slot_of[text], PRESENT
        if text in MISSING:
            return self.missing, EMPTY
        if self.is_boolean:
            for level, slot in self.slot_of.items():
                if TRUTH[level.lower()] is _SPELLINGS.get(text.lower()):
                    return slot, PRESENT
        return -1, UNSEEN

    def write(self, cell: object, out: MutableMapping[int, float], offset: int) -> int:
        slot, state = self.locate(cell)
        if slot >= 0:
            out[offset + slot] = 1.0
        return state

    def read(self, outputs: Any) -> object:
        slot = int(outputs.argmax()) if outputs.any() else -1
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


def fit_category(column: int, counts: Mapping[str, float]) -> Category:
    """From the number of rows of each level, commonest level first. Enough empty cells are a level of their own."""
    nothing = missing_among(list(counts))
    empty = sum(count for level, count in counts.items() if level in nothing)
    seen = {level: count for level, count in sorted(counts.items()) if level not in nothing}
    if all(level.lower() in TRUTH for level in seen):
        spelling = {TRUTH[level.lower()]: level for level in seen}
        seen = {
            level: sum(count for other, count in seen.items() if TRUTH[other.lower()] is truth)
            for truth, level in sorted(spelling.items())
        }
    rare = min(_RARE_COUNT, _RARE_SHARE * sum(counts.values()))
    levels = sorted(seen, key=lambda level: -seen[level])
    common = min(_MOST_SLOTS, sum(count >= rare for count in seen.values()))
    slots = tuple(min(rank, common) for rank in range(len(levels)))
    width = max(slots, default=-1) + 1
    if empty >= rare or not levels:
        return Category(column, tuple(levels), slots, width + 1, missing=width)
    return Category(column, tuple(levels), slots, width, missing=0)
