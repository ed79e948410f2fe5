"""Where each pair of classes gets its kernel values: computed as needed, from cached rows, or from stored blocks."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices
from svmcore.control import Control
from svmcore.kernels.matrices import ONE_TASK
from svmcore.params import Params
from svmcore.solver.cache import CachedGram
from svmcore.solver.dense_blocks import BlockStore
from svmcore.solver.gram import Gram, TiledGram
from svmcore.solver.stored import RoundedGram, StoredGram
from svmcore.svm import strategy
from svmcore.svm.small_pairs import SMALL_PAIR

ONE_MATRIX, _BAND = 2500, 400  # rows


class PairGrams:
    """For rows that are sorted by class. With `keep`, a pair's values are held for its next solve.

    Small pairs share a matrix: that of all the rows or, past `ONE_MATRIX`, that of two `bands` of small classes.
    """

    def __init__(self, gram: Gram, starts: Indices) -> None:
        self._gram, self._starts = gram, starts
        self._kept: dict[tuple[int, ...], Gram] = {}
        self._classes: BlockStore | None = None
        self._whole: Floats | None = None
        self.bands: list[Indices] = []
        self.band_rows: list[Indices] = []
        if starts[-1] > ONE_MATRIX:
            small = (np.diff(starts) < 2 * SMALL_PAIR).nonzero()[0]
            numbers = starts[small] // _BAND
            self.bands = [small[numbers == number] for number in np.unique(numbers)]
            self.band_rows = [self._rows_of(band) for band in self.bands]
        self._band_blocks = BlockStore(gram, self.band_rows) if strategy.is_wide(gram) else None

    def store_blocks(self, dtype: Any) -> None:
        """From now on, compute the whole of each pair's matrix, and hold it in `dtype`."""
        assert isinstance(self._gram, TiledGram)
        edges = self._starts.tolist() if len(self._starts) > 3 else [0, self._starts[-1]]  # a lone pair shares nothing
        self._classes = BlockStore(self._gram, [np.arange(*ends) for ends in pairwise(edges)], dtype)

    def room(self, params: Params, budget: float, keep: bool) -> float:
        """How many pairs can hold their values at once, in `budget` bytes."""
        counts = np.diff(self._starts)
        if self._classes is not None:
            return strategy.room_for_blocks(counts, self._classes.dtype, keep, budget)
        return strategy.room_for_caches(self._gram, counts, params, keep, budget)

    def of_pair(
        self, classes: tuple[int, ...], rows: Indices, params: Params, budget: float, keep: bool, control: Control
    ) -> Gram:
        """The matrix of `rows`, which are among those of the one or two `classes`. `budget` bounds a cache's bytes."""
        gram = self._gram
        if not isinstance(gram, TiledGram):
            return gram.subset(rows)
        everyone = self._rows_of(classes)
        if (store := self._classes) is not None:
            matrix, source = (
                store.matrix(classes if len(store.groups) > 1 else [0], control, keep),
                gram.subset(everyone),
            )
            stored = StoredGram(matrix) if store.dtype is np.float64 else RoundedGram(matrix, source)
            return stored.subset(everyone.searchsorted(rows))
        if not strategy.caches_rows(gram, len(rows), params, keep):
            return gram.subset(rows)
        if (whole := self._kept.get(classes)) is None:
            if not keep or 2 * len(rows) < len(everyone):
                return CachedGram(gram.subset(rows), budget)
            whole = self._kept[classes] = CachedGram(gram.subset(everyone), budget)
        return whole.subset(everyone.searchsorted(rows))

    def whole(self, control: Control) -> Floats:
        """Every value, in float64."""
        if self._whole is None:
            gram, everyone = self._gram, np.arange(self._starts[-1])
            if strategy.is_wide(gram) and len(everyone) ** 2 * gram.cost > ONE_TASK:
                self._whole = BlockStore(gram, [everyone]).matrix([0], control)
            else:
                self._whole = gram.block(everyone, np.float64, control)
        return self._whole

    def of_bands(self, chosen: list[int], control: Control) -> Floats:
        """The float64 matrix of one band's rows, or of one's and then another's."""
        if self._band_blocks is not None:
            matrix: Floats = self._band_blocks.matrix(chosen, control)
            return matrix
        return self._gram.block(np.concatenate([self.band_rows[band] for band in chosen]), np.float64, control)

    def _rows_of(self, classes: Iterable[int]) -> Indices:
        return np.concatenate([np.arange(self._starts[code], self._starts[code + 1]) for code in classes])
