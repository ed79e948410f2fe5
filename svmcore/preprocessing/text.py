"""Free text as features: tf-idf of its words, with a logarithmic count and unit length."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import ClassVar

import numpy as np

from svmcore.arrays import Floats, Matrix, plain
from svmcore.data.cells import Ints
from svmcore.kernels.jit import compiled
from svmcore.preprocessing.feature import OneColumn
from svmcore.preprocessing.findings import State
from svmcore.preprocessing.inputs import Inputs
from svmcore.readers.objects import csr
from svmcore.schema import Schema
from svmcore.schema.words import words

_MOST_WORDS = 100_000
_FEW_TEXTS = 200


@dataclass(frozen=True, eq=False)
class Text(OneColumn):
    """Output i is (1 + log(count of `vocabulary[i]`)) * idf[i], divided by the norm of all the outputs."""

    kind: ClassVar[str] = "text"
    column: int
    vocabulary: tuple[str, ...]
    idf: Floats
    marks: bool = True  # whether a combining mark belongs to its word

    @property
    def width(self) -> int:
        return len(self.vocabulary)

    def is_sound(self, schema: Schema) -> bool:
        return self.idf.shape == (self.width,) and bool(((self.idf > 1e-9) & (self.idf < 1e9)).all())

    @cached_property
    def _slot_of(self) -> dict[str, int]:
        return {word: slot for slot, word in enumerate(self.vocabulary)}

    def entries(self, texts: Iterable[str], stride: int, offset: int) -> tuple[Ints, Floats]:
        """The outputs that are not zero, each under the key row * stride + offset + slot."""
        slot_of, unknown, marks = self._slot_of.get, repeat(-1), self.marks
        slots: list[int] = []
        ends = []
        for text in texts:
            slots += map(slot_of, words(text, marks), unknown)
            ends.append(len(slots))
        keys = _keyed(np.fromiter(slots, np.int64, len(slots)), np.array(ends, np.int64), stride, offset)
        keys.sort()
        values = np.empty(len(keys))
        count = _weigh(keys, plain(self.idf), stride, offset, values)
        return keys[:count], values[:count]

    def transform(self, inputs: Inputs) -> Matrix:
        texts, codes = inputs.levels(self.column)
        used, codes = np.unique(codes, return_inverse=True)
        texts = [texts[code] for code in used.tolist()]
        inputs.flag(self.column, State.EMPTY, np.flatnonzero(np.array([not text for text in texts])[codes]))
        return as_csr([self.entries(texts, self.width, 0)], len(texts), self.width)[codes]

    def decode(self, outputs: Floats, schema: Schema) -> dict[int, object]:
        """The known words of the text, in alphabetical order."""
        return {self.column: " ".join(self.vocabulary[slot] for slot in np.flatnonzero(outputs)) or None}

    def example(self, schema: Schema) -> dict[int, object]:
        return {self.column: "some text"}

    def output_names(self, schema: Schema) -> list[str]:
        return [f"{schema.names[self.column]}={word}" for word in self.vocabulary]


def as_csr(parts: list[tuple[Ints, Floats]], rows: int, width: int) -> Matrix:
    """CSR from runs of entries, each a value under the key row * width + column."""
    keys, values = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    order = keys.argsort(kind="stable")
    keys = keys[order]
    return csr(values[order], keys % width, keys.searchsorted(np.arange(0, (rows + 1) * width, width)), (rows, width))


@compiled
def _keyed(slots: Ints, ends: Ints, stride: int, offset: int) -> Ints:
    """The known words' keys, written over the slots."""
    at = count = 0
    for row in range(len(ends)):
        while at < ends[row]:
            if slots[at] >= 0:
                slots[count] = row * stride + offset + slots[at]
                count += 1
            at += 1
    return slots[:count]


@compiled
def _weigh(keys: Ints, idf: Floats, stride: int, offset: int, values: Floats) -> int:
    """Keep one of each run of equal keys, in place, and give it its value. Returns their number."""
    at = count = 0
    while at < len(keys):
        first, squares, base = count, 0.0, keys[at] // stride * stride
        while at < len(keys) and keys[at] < base + stride:
            key, start = keys[at], at
            while at < len(keys) and keys[at] == key:
                at += 1
            keys[count], values[count] = key, (1 + math.log(at - start)) * idf[key - base - offset]
            squares += values[count] ** 2
            count += 1
        for entry in range(first, count):
            values[entry] /= math.sqrt(squares)
    return count


def fit_text(column: int, counts: Mapping[str, float]) -> Text:
    """From each text and its number of rows. In all but a small corpus, a word of one row alone is dropped."""
    rows_with: defaultdict[str, float] = defaultdict(float)
    total = 0.0
    for text, count in counts.items():
        total += count
        for word in set(words(text)):
            rows_with[word] += count
    least = 1.5 if total > _FEW_TEXTS else 0.0
    ranked = sorted(
        (-count, word) for word, count in rows_with.items() if count >= least and (len(word) > 1 or not word.isascii())
    )
    vocabulary = tuple(sorted(word for _, word in ranked[:_MOST_WORDS]))
    frequency = np.array([rows_with[word] for word in vocabulary], np.float64)
    return Text(column, vocabulary, np.log((1 + total) / (1 + frequency)) + 1)
