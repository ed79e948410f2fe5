"""A kernel's measures (dot products and distances) between rows and support vectors, a part for each player."""

from collections.abc import Sequence

import numpy as np

from svmcore.arrays import Floats, Indices, Matrix, is_dense, plain
from svmcore.kernels.jit import as_int, compiled, inner
from svmcore.kernels.matrices import padded
from svmcore.kernels.program import DOT, SQUARED
from svmcore.kernels.simd import lanes, load, magnitude, splat, store


class Block:
    """Some support vectors, stored by output and padded with zeros to whole strips.

    `owners` gives each output's player. If it is empty, there is one player.
    """

    def __init__(self, vectors: Matrix, owners: Indices, kinds: Sequence[int]) -> None:
        count, width = vectors.shape
        self.lanes, self._kinds = padded(count, np.float64), kinds
        self._owners, self._sizes = owners, np.bincount(owners) if len(owners) else np.array([width])
        self.size, self._dense = len(self._sizes) * self.lanes, None
        if is_dense(vectors):
            self._dense = np.zeros((width, self.lanes))
            self._dense[:, :count] = vectors.T
            return
        order = np.argsort(vectors.indices, kind="stable")
        outputs, values = plain(vectors.indices[order], np.intp), plain(vectors.data[order])
        members = np.repeat(np.arange(count), np.diff(vectors.indptr))[order]
        self._entries = outputs, members, values
        places = (owners[outputs] if len(owners) else 0) * self.lanes + members
        self._norms = [
            plain(np.bincount(places, between(kind, 0.0, values), self.size)).reshape(-1, self.lanes) for kind in kinds
        ]

    def measures(self, X: Matrix, start: int = 0, stop: int = 1) -> Floats:
        """Of some of X's rows, in the shape (kinds, rows, players, lanes)."""
        out = np.zeros((len(self._kinds), stop - start, len(self._sizes), self.lanes))
        for slot, kind in enumerate(self._kinds):
            if self._dense is not None:
                _dense_measures(kind, plain(X[start:stop]), self._owners, self._dense, out[slot])
                continue
            ends = plain(X.indptr[start : stop + 1], np.intp)
            outputs = plain(X.indices[ends[0] : ends[-1]], np.intp)
            owners = self._owners[outputs] if len(self._owners) else np.zeros(len(outputs), np.intp)
            rows = ends - ends[0], outputs, plain(X.data[ends[0] : ends[-1]]), owners
            _sparse_measures(kind, rows, self._entries, self._norms[slot], self._sizes, out[slot])
        return out

    def at(self, outputs: Indices, start: int, stop: int) -> Floats:
        """Some of the sparse vectors' values at some outputs, a line for each output."""
        return _gathered(plain(outputs, np.intp), self._entries, start, stop - start)


def between(kind: int, x: Floats | float, z: Floats) -> Floats:
    return x * z if kind == DOT else np.square(x - z) if kind == SQUARED else np.abs(x - z)


@inner
def _between(kind: int, x: float, z: float) -> float:
    return x * z if kind == DOT else (x - z) * (x - z) if kind == SQUARED else abs(x - z)


@compiled
def _dense_measures(kind: int, X: Floats, owners: Indices, vectors: Floats, out: Floats) -> None:
    players, count = out.shape[1:]
    for row in range(len(X)):
        for output in range(X.shape[1]):
            x = splat(out, X[row, output])
            source, target = output * count, (row * players + owners[output]) * count
            for at in range(0, count, lanes(out)):
                z = load(vectors, source + at)
                part = x * z if kind == DOT else (x - z) * (x - z) if kind == SQUARED else magnitude(x - z)
                store(out, target + at, load(out, target + at) + part)


@compiled
def _sparse_measures(
    kind: int,
    rows: tuple[Indices, Indices, Floats, Indices],
    entries: tuple[Indices, Indices, Floats],
    norms: Floats,
    sizes: Indices,
    out: Floats,
) -> None:
    """Each side's measure against zero, corrected where both have a value."""
    starts, outputs, values, owners = rows
    stored, members, stored_values = entries
    own = np.empty(len(sizes))
    for row in range(len(out)):
        own[:] = 0
        for at in range(starts[row], starts[row + 1]):
            own[owners[at]] += _between(kind, values[at], 0.0)
        for player in range(len(sizes)):
            for lane in range(norms.shape[1]):
                out[row, player, lane] = norms[player, lane] + own[player]
        for at in range(starts[row], starts[row + 1]):
            x, player, entry = values[at], owners[at], _first(stored, outputs[at])
            while entry < len(stored) and stored[entry] == outputs[at]:
                z, lane = stored_values[entry], members[entry]
                if sizes[player] == 1:  # the correction would lose the digits of large, unscaled numbers
                    out[row, player, lane] = _between(kind, x, z)
                else:
                    out[row, player, lane] += _between(kind, x, z) - _between(kind, x, 0.0) - _between(kind, 0.0, z)
                entry += 1


@compiled
def _gathered(outputs: Indices, entries: tuple[Indices, Indices, Floats], start: int, count: int) -> Floats:
    stored, members, values = entries
    out = np.zeros((len(outputs), count))
    for line in range(len(outputs)):
        entry = _first(stored, outputs[line])
        while entry < len(stored) and stored[entry] == outputs[line]:
            if 0 <= members[entry] - start < count:
                out[line, members[entry] - start] = values[entry]
            entry += 1
    return out


@inner
def _first(rising: Indices, value: int) -> int:
    low, high = as_int(0), len(rising)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if rising[middle] < value else (low, middle)
    return low
