"""What is counted of one version in one period, and the form in which it is stored."""

from dataclasses import astuple, dataclass, field
from operator import add
from typing import Annotated

import msgspec
import numpy as np

from svmcore.data.cells import Ints
from svmserve.errors import Damaged, LaterFormat
from svmserve.records import Comparison

FORMAT = 1

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class _Numbered(msgspec.Struct):
    format: int


class _Stored(_Numbered):
    rows: _Count
    unlogged: _Count
    above: list[_Count]
    comparisons: list[tuple[int, int, Comparison]]


@dataclass
class Counts:
    """`above` is in the form of the profile's counts, or empty. `comparisons` are by live version and canary."""

    rows: int = 0
    unlogged: int = 0
    above: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    comparisons: dict[tuple[int, int], Comparison] = field(default_factory=dict)

    def add(self, other: "Counts") -> None:
        if len(other.above):
            self.add_above(other.above)
        self.rows += other.rows
        self.unlogged += other.unlogged
        for pair, theirs in other.comparisons.items():
            # Popped, so that the pair compared last stands last.
            ours = self.comparisons.pop(pair, Comparison())
            self.comparisons[pair] = Comparison(*map(add, astuple(ours), astuple(theirs)))

    def add_above(self, above: Ints) -> None:
        if not len(self.above):
            self.above = above.copy()
        elif len(above) == len(self.above):
            self.above += above
        else:
            raise Damaged("they were counted against another model's profile")

    def to_bytes(self) -> bytes:
        comparisons = [(*pair, sums) for pair, sums in self.comparisons.items()]
        return msgspec.json.encode(_Stored(FORMAT, self.rows, self.unlogged, self.above.tolist(), comparisons))

    @classmethod
    def from_bytes(cls, content: bytes) -> "Counts":
        try:
            if (number := msgspec.json.decode(content, type=_Numbered).format) > FORMAT:
                raise LaterFormat(f"they have format {number}, and this release reads up to {FORMAT}")
            stored = msgspec.json.decode(content, type=_Stored)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise Damaged("they are damaged") from None
        comparisons = {(live, canary): sums for live, canary, sums in stored.comparisons}
        return cls(stored.rows, stored.unlogged, np.array(stored.above, np.int64), comparisons)
