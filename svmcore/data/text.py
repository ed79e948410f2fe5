"""Free text as features: tf-idf of its words, with a logarithmic count and unit length."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, MutableMapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from svmcore.data.categories import EMPTY, PRESENT
from svmcore.data.cells import MISSING, Floats, level_text

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W{_IDEOGRAPHS}]{{2,}}|[{_IDEOGRAPHS}]")
_MOST_WORDS = 100_000
_FEW_TEXTS = 200


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold())


@dataclass(frozen=True, eq=False)
class Text:
    """Output i is (1 + log(count of `vocabulary[i]`)) * idf[i], divided by the norm of all the outputs."""

    kind: ClassVar[str] = "text"
    column: int
    vocabulary: tuple[str, ...]
    idf: Floats

    @property
    def width(self) -> int:
        return len(self.vocabulary)

    def is_sound(self) -> bool:
        return self.idf.shape == (self.width,) and bool(((self.idf > 1e-9) & (self.idf < 1e9)).all())

    @cached_property
    def _entries(self) -> dict[str, tuple[int, float]]:
        return dict(zip(self.vocabulary, enumerate(self.idf.tolist()), strict=True))

    def write(self, cell: object, out: MutableMapping[int, float], offset: int) -> int:
        text = level_text(cell)
        if text in MISSING:
            return EMPTY
        counts = Counter(filter(None, map(self._entries.get, words(text))))
        values = [(slot, idf if n == 1 else idf * (1 + math.log(n))) for (slot, idf), n in sorted(counts.items())]
        norm = math.hypot(*[value for _, value in values])
        for slot, value in values:
            out[offset + slot] = value / norm
        return PRESENT

    def read(self, outputs: Any) -> object:
        """The known words of the text, in alphabetical order."""
        return " ".join(self.vocabulary[slot] for slot in np.flatnonzero(outputs)) or None

    def example(self) -> object:
        return "some text"

    def output_names(self) -> list[str]:
        return list(self.vocabulary)


def fit_text(column: int, counts: Iterable[tuple[str, float]]) -> Text:
    """From each text and its number of rows. In all but a small corpus, a word of one row alone is dropped."""
    rows_with: defaultdict[str, float] = defaultdict(float)
    total = 0.0
    for text, count in counts:
        total += count
        for word in set(words(text)) if text not in MISSING else ():
            rows_with[word] += count
    least = 1.5 if total > _FEW_TEXTS else 0.0
    ranked = sorted((-count, word) for word, count in rows_with.items() if count >= least)
    vocabulary = tuple(sorted(word for _, word in ranked[:_MOST_WORDS]))
    frequency = np.array([rows_with[word] for word in vocabulary], np.float64)
    return Text(column, vocabulary, np.log((1 + total) / (1 + frequency)) + 1)
