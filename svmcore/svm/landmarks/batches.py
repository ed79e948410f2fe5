"""Rows that come a batch at a time, and a random sample of them in bounded memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from svmcore.arrays import Floats, Indices, Matrix, is_dense

_BATCH_ROWS, _BATCH_VALUES = 2**16, 2**22


class Batch(NamedTuple):
    """`codes` are classes, and all 0 in regression, which reads `targets`. `rows` number the rows in the whole data."""

    X: Matrix
    codes: Indices
    targets: Floats
    weight: Floats
    rows: Indices

    def take(self, at: Any) -> "Batch":
        return Batch(*(part[at] for part in self))

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        import scipy.sparse

        matrices, *rest = zip(*batches, strict=True)
        X = np.concatenate(matrices) if is_dense(matrices[0]) else scipy.sparse.vstack(matrices, "csr")
        return cls(X, *map(np.concatenate, rest))


Batches = Callable[[], Iterable[Batch]]
"""Each call is one pass over the same rows, in the same batches."""


def batches_of(X: Matrix, y: Any, weight: Floats, classifier: bool) -> Batches:
    """Rows that are in memory, without those of no weight."""
    step = max(1024, min(_BATCH_ROWS, _BATCH_VALUES * len(weight) // max(1, X.size)))

    def batches() -> Iterator[Batch]:
        for start in range(0, len(weight), step):
            part = slice(start, min(start + step, len(weight)))
            rows = np.arange(part.start, part.stop)
            codes = y[part].astype(np.intp) if classifier else np.zeros(len(rows), np.intp)
            batch = Batch(X[part], codes, y[part].astype(np.float64), weight[part], rows)
            if batch.weight.any():
                yield batch if batch.weight.all() else batch.take(batch.weight.nonzero()[0])

    return batches


class Reservoir:
    """A sample of `size` rows, each drawn in proportion to its weight times its class's `boost`.

    It is priority sampling (Duffield, Lund and Thorup, JACM 54, 2007): the sample's weights are raised so that any
    weighted sum over it is an unbiased estimate of that sum over all the rows.
    """

    def __init__(self, size: int, boost: Floats, seed: int) -> None:
        # A stream of its own: the rows may themselves have been drawn from `default_rng(seed)`.
        self._size, self._boost, self._random = size, boost, np.random.default_rng(seed).spawn(1)[0]
        self._held: list[Batch] = []
        self._priorities, self._threshold = np.empty(0), 0.0

    def __len__(self) -> int:
        return min(self._size, len(self._priorities))

    def add(self, batch: Batch, eligible: Any = True) -> None:
        priorities = eligible * batch.weight * self._boost[batch.codes] / (1 - self._random.random(len(batch.rows)))
        kept = (priorities > self._threshold).nonzero()[0]
        self._held.append(batch.take(kept))
        self._priorities = np.concatenate([self._priorities, priorities[kept]])
        if len(self._priorities) > 2 * self._size:
            self._trim()

    def sample(self, size: int | None = None) -> Batch:
        """The sample or, given a size, a smaller one within it, in the rows' own order."""
        self._trim()
        size = self._size if size is None else size
        threshold = self._priorities[size] if size < len(self._priorities) else self._threshold
        sample = self._held[0].take(self._held[0].rows[:size].argsort())
        boost = self._boost[sample.codes]
        return sample._replace(weight=np.maximum(sample.weight, threshold / boost))

    def _trim(self) -> None:
        order = np.argsort(-self._priorities, kind="stable")
        if len(order) > self._size:
            self._threshold, order = self._priorities[order[self._size]], order[: self._size]
        self._held, self._priorities = [Batch.joined(self._held).take(order)], self._priorities[order]
