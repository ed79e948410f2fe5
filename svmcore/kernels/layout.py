"""How rows are held for the tiles, whether they came dense or sparse.

Each column is of one of three kinds, by how often it is not zero:

- dense: stored for every row. Distances over these are sums of differences, so nothing cancels.
- common: sparse in `Rows`, dense in a `Panel`. Each entry of a row costs one vector operation a strip.
- rare: sparse in both. Only entries that two rows share cost anything.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, Matrix, Reals, is_dense, plain
from svmcore.kernels.algebra import Kernel
from svmcore.kernels.jit import compiled
from svmcore.kernels.simd import aligned, lanes

# Shares of filled rows at which the kinds cost about the same.
_DENSE_SHARE, _COMMON_SHARE = 0.3, 0.04
_ALWAYS_DENSE, _ALWAYS_COMMON = 24, 512  # numbers of columns too small to be worth another kind
_SAMPLE = 1024
_NO_INDEX = np.empty(0, np.int32)
_NO_SPARSE_PART = (np.empty(0, np.intp), _NO_INDEX, np.empty(0), np.empty((0, 2)))


class Rows(NamedTuple):
    """Row i has common entries `bounds[2i]:bounds[2i+1]` and rare ones up to `bounds[2i+2]`; no bounds, no entries."""

    dense: Reals
    bounds: Indices
    columns: NDArray[np.int32]
    values: Reals
    norms: Reals  # of the sparse part: squared, then absolute

    def astype(self, dtype: Any) -> "Rows":
        dense, values, norms = (part.astype(dtype, copy=False) for part in (self.dense, self.values, self.norms))
        return Rows(dense, self.bounds, self.columns, values, norms)


class Panel(NamedTuple):
    """Rows turned on their side, one to a vector lane, with the rare entries listed by column."""

    strips: Reals  # strip, dense or common column, lane
    norms: Reals
    starts: Indices
    entry_lanes: NDArray[np.int32]
    entry_values: Reals


@dataclass(frozen=True)
class Layout:
    """`places` renumbers the columns: dense, then common, then rare, and -1 for one that the data never fills."""

    places: NDArray[np.int32]
    centre: Floats
    n_dense: int
    n_common: int
    n_rare: int
    entries: float  # sparse entries in an average row

    @classmethod
    def of(cls, X: Matrix, kernel: Kernel, centred: bool = False) -> "Layout":
        """The layout that suits `X`. Centring on the median also turns a mostly constant column into a sparse one."""
        rows, width = X.shape
        centre = np.zeros(width)
        if is_dense(X):
            sample = X[:: max(1, rows // _SAMPLE)]
            if centred:
                centre = np.sort(sample[:: max(1, len(sample) // 64)], axis=0)
                centre = centre[len(centre) // 2]
            if width <= _ALWAYS_DENSE or not rows:
                return cls(np.arange(width, dtype=np.int32), centre, width, 0, 0, 0.0)
            share = (np.count_nonzero(sample != centre, axis=0) + 0.01) / len(sample)
        else:
            share = np.bincount(X.indices, minlength=width) / max(1, rows)
        dense = (share >= _DENSE_SHARE) | (width <= _ALWAYS_DENSE)
        if share[~dense].sum() * 3 + _ALWAYS_DENSE / 2 > np.count_nonzero(~dense) - dense.sum() / 4 and is_dense(X):
            dense[:] = True
        else:
            dense[_cancelling_columns(X, kernel, centre)] = True
        if centred and not is_dense(X) and dense.any():
            centre[dense] = np.median(X[:: max(1, rows // 64)][:, dense].toarray(), axis=0)
        sparse = ~dense & (share > 0)
        common = sparse & (share >= _COMMON_SHARE) if sparse.sum() > _ALWAYS_COMMON else sparse
        kinds = [np.flatnonzero(kind) for kind in (dense, common, sparse & ~common)]
        places = np.full(width, -1, np.int32)
        places[np.concatenate(kinds)] = np.arange(sum(map(len, kinds)))
        return cls(places, centre, len(kinds[0]), len(kinds[1]), len(kinds[2]), float(share[sparse].sum()))

    @property
    def cost(self) -> float:
        """What one kernel value costs, in dense columns."""
        return 20 + self.n_dense + self.entries * (4 if self.n_rare else 3)

    def rows(self, X: Matrix) -> Rows:
        if self.n_dense == len(self.places) and is_dense(X):
            return Rows(plain(X - self.centre if np.count_nonzero(self.centre) else X), *_NO_SPARSE_PART)
        if is_dense(X):
            parts = (np.arange(len(X) + 1) * X.shape[1], _NO_INDEX, plain(X).ravel())
        else:
            parts = (plain(X.indptr, np.intp), plain(X.indices, np.int32), plain(X.data))
        return Rows(*_split(*parts, self.places, self.centre, self.n_dense, self.n_common))

    def panel(self, rows: Rows, members: Indices) -> Panel:
        """The rows `members` as a panel. A member of -1, like the padding at the end, is a row of zeros."""
        return Panel(*_pack(rows, members, self.n_dense + self.n_common, self.n_rare))


def _cancelling_columns(X: Matrix, kernel: Kernel, centre: Floats) -> Indices:
    """Columns with values so large that a distance found from norms and a product would lose its digits."""
    distances = [(factor.gamma or 0, factor.name) for factor in kernel.factors if factor.name in ("rbf", "laplacian")]
    limits = [(1e3 / gamma) ** (0.5 if name == "rbf" else 1) for gamma, name in distances if gamma > 0]
    if not limits:
        return np.empty(0, np.intp)
    if is_dense(X):
        return np.flatnonzero(np.maximum(X.max(axis=0) - centre, centre - X.min(axis=0)) > min(limits))
    large = np.flatnonzero(np.abs(X.data) > min(limits))
    columns, first = np.unique(X.indices[large[np.argsort(-np.abs(X.data[large]))]], return_index=True)
    # The largest, as far as a sparse matrix can afford them.
    worst: Indices = columns[np.argsort(first)[: max(64, 2**24 // max(1, X.shape[0]))]]
    return worst


@compiled
def _split(
    starts: Indices, indices: Any, data: Floats, places: Any, centre: Floats, n_dense: int, n_common: int
) -> tuple[Any, Any, Any, Any, Any]:
    """The parts of `Rows` from CSR arrays. With no `indices`, every row holds every column."""
    count, width = len(starts) - 1, n_dense + n_common
    blank = np.zeros(n_dense)
    if len(indices) or not len(data):
        for column in range(len(places) if n_dense else 0):
            if 0 <= places[column] < n_dense:
                blank[places[column]] = -centre[column]
    dense, norms = np.empty((count, n_dense)), np.zeros((count, 2))
    bounds = np.zeros(2 * count + 1, np.intp)
    # Pages of these that are never written are never given memory.
    columns, values = np.empty(len(data), np.int32), np.empty(len(data))
    rare_columns, rare_values = np.empty(len(places), np.int32), np.empty(len(places))
    filled = 0
    for row in range(count):
        for place in range(n_dense):
            dense[row, place] = blank[place]
        rare = 0
        for at in range(starts[row], starts[row + 1]):
            column = np.intp(indices[at]) if len(indices) else at - starts[row]
            place, value = places[column], data[at] - centre[column]
            if 0 <= place < n_dense:
                dense[row, place] = value
            elif value != 0:
                norms[row, 0] += value * value
                norms[row, 1] += abs(value)
                if place >= width:
                    rare_columns[rare], rare_values[rare] = place - width, value
                    rare += 1
                elif place >= 0:
                    columns[filled], values[filled] = place, value
                    filled += 1
        bounds[2 * row + 1] = filled
        for at in range(rare):
            columns[filled], values[filled] = rare_columns[at], rare_values[at]
            filled += 1
        bounds[2 * row + 2] = filled
    sparse = n_dense < len(places)
    return dense, bounds[: len(bounds) * sparse], columns[:filled], values[:filled], norms


@compiled
def _pack(rows: Rows, members: Indices, width: int, n_rare: int) -> tuple[Any, Any, Any, Any, Any]:
    dense, bounds, columns, values, row_norms = rows
    size = lanes(dense)
    count = (len(members) + size - 1) // size
    strips = aligned(np.zeros(count * width * size + 16, dense.dtype)).reshape(count, width, size)
    norms = np.zeros((2, count * size), dense.dtype)
    starts = np.zeros(n_rare + 2, np.intp)
    for lane in range(len(members)):
        row = members[lane]
        if row < 0:
            continue
        for column in range(dense.shape[1]):
            strips[lane // size, column, lane % size] = dense[row, column]
        if len(bounds):
            norms[0, lane], norms[1, lane] = row_norms[row, 0], row_norms[row, 1]
            for at in range(bounds[2 * row], bounds[2 * row + 1]):
                strips[lane // size, columns[at], lane % size] = values[at]
            for at in range(bounds[2 * row + 1], bounds[2 * row + 2]):
                starts[columns[at] + 2] += 1
    for column in range(n_rare):
        starts[column + 2] += starts[column + 1]
    entry_lanes, entry_values = np.empty(starts[-1], np.int32), np.empty(starts[-1], dense.dtype)
    for lane in range(len(members) if n_rare else 0):
        row = members[lane]
        if row >= 0:
            for at in range(bounds[2 * row + 1], bounds[2 * row + 2]):
                slot = starts[columns[at] + 1]
                entry_lanes[slot], entry_values[slot] = lane, values[at]
                starts[columns[at] + 1] += 1
    return strips, norms, starts, entry_lanes, entry_values
