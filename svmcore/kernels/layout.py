"""How rows are held for the tiles, whether they came dense or sparse.

Each column is of one of three kinds, by how often it is not zero:

- dense: stored for every row.
- common: sparse in `PackedRows`, dense in a `Panel`. Each entry of a row costs one vector operation a strip.
- rare: sparse in both. Only entries that two rows share cost anything.

A distance over dense columns is a sum of differences, in which nothing cancels. On data near the origin it is
`expanded` instead, which halves the arithmetic: (x - z)^2 = x^2 + z^2 - 2 x z, and |x - z| = x + z - 2 min(x, z).
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, Matrix, Reals, is_dense, plain
from svmcore.kernels.jit import as_int, compiled, inner, reordered
from svmcore.kernels.program import ABSOLUTE, SQUARED, largest_gamma
from svmcore.kernels.simd import SQUARE, STRIP_BYTES, aligned, lanes, transpose

# Shares of filled rows at which the kinds cost about the same.
_DENSE_SHARE, _COMMON_SHARE = 0.3, 0.12
_ALWAYS_DENSE, _ALWAYS_COMMON = 24, 512  # numbers of columns too small to be worth another kind
_SPARSE_OVERHEAD = 8  # what having any sparse columns adds to a value's cost, in dense columns
# In dense columns. In AVX-512's many registers, differences keep up with products for longer, and they round less.
_EXPAND_FROM = {SQUARED: 48 if STRIP_BYTES > 64 else 8, ABSOLUTE: 6}
_EXPAND_REACH, _SPARSE_REACH = 30.0, 1e3  # the greatest `reaches` at which norms may stand in for differences
_OUTLIERS, _OUTLIER_REACH = 0.02, 300.0  # the share of rows that may lie past `_EXPAND_REACH`, and how far
_SAMPLE, _SAMPLE_VALUES = 1024, 2**19
_NO_STARTS, _NO_INDICES = np.empty(0, np.intp), np.empty(0, np.int32)
SPARSE_SQUARES, SPARSE_MAGNITUDES, DENSE_SQUARES, DENSE_SUMS = range(4)


class PackedRows(NamedTuple):
    """Row i has common entries `bounds[2i]:bounds[2i+1]` and rare ones up to `bounds[2i+2]`; no bounds, no entries."""

    dense: Reals
    bounds: Indices
    columns: NDArray[np.int32]
    values: Reals
    norms: Reals


class Panel(NamedTuple):
    """Rows turned on their side, one to a vector lane, with the rare entries listed by column."""

    strips: Reals  # strip, dense or common column, lane
    norms: Reals
    starts: Indices
    entry_lanes: NDArray[np.int32]
    entry_values: Reals
    expanded: int


class TileLayout(NamedTuple):
    """`places` renumbers the columns: dense, then common, then rare, and -1 for one that the data never fills."""

    places: NDArray[np.int32]
    centre: Floats
    n_dense: int
    n_common: int
    n_rare: int
    entries: float  # sparse entries in an average row
    expanded: int  # a bit for each measure
    shifted: bool  # whether a sparse column has a centre, so that a zero in it is an entry

    @classmethod
    def of(cls, X: Matrix, program: Floats, centred: bool = False) -> "TileLayout":
        """The layout that suits `X`. Centring on the median also turns a mostly constant column into a sparse one."""
        rows, width = X.shape
        centre = np.zeros(width)
        if is_dense(X):
            sample = X[:: max(1, rows // min(_SAMPLE, max(128, _SAMPLE_VALUES // max(1, width))))]
            if centred and rows:
                few = np.sort(sample[:: max(1, len(sample) // 32)], axis=0)
                centre = few[len(few) // 2].copy()
            if width <= _ALWAYS_DENSE or not rows:
                expanded = _expandable(_reaches_by_measure(X, program, centre, width))
                return cls(np.arange(width, dtype=np.int32), centre, width, 0, 0, 0.0, expanded, False)
            share = (np.count_nonzero(sample != centre, axis=0) + 0.01) / len(sample)
        else:
            share = np.bincount(X.indices, minlength=width) / max(1, rows)
        dense = (share >= _DENSE_SHARE) | (width <= _ALWAYS_DENSE)
        if is_dense(X) and dense.sum() + 3 * share[~dense].sum() + _SPARSE_OVERHEAD > 0.7 * width:
            dense[:] = True
        found = _reaches_by_measure(X, program, centre)
        for measure, reach in found.items():
            if reach.max(initial=0) > _SPARSE_REACH:
                limit = (_SPARSE_REACH / largest_gamma(program, measure)) ** (0.5 if measure == SQUARED else 1)
                dense[_largest_columns(X, centre, limit)] = True
        if centred and not is_dense(X) and rows and dense.any():
            centre[dense] = np.median(X[:: max(1, rows // 32)][:, dense].toarray(), axis=0)
        sparse = ~dense & (share > 0)
        common = sparse & (share >= _COMMON_SHARE) if sparse.sum() > _ALWAYS_COMMON else sparse
        kinds = [kind.nonzero()[0] for kind in (dense, common, sparse & ~common)]
        places = np.full(width, -1, np.int32)
        places[np.concatenate(kinds)] = np.arange(sum(map(len, kinds)))
        n_dense, n_common, n_rare = map(len, kinds)
        if not is_dense(X):  # its centre has only now been found
            found = _reaches_by_measure(X, program, centre, n_dense)
        expanded = _expandable({measure: far for measure, far in found.items() if n_dense >= _EXPAND_FROM[measure]})
        entries, shifted = float(share[sparse].sum()), bool(centre[sparse].any())
        return cls(places, centre, n_dense, n_common, n_rare, entries, expanded, shifted)

    @property
    def cost(self) -> float:
        """What one kernel value costs, in dense columns."""
        return 20 + self.n_dense + 5 * self.entries

    def rows(self, X: Matrix, dtype: Any = np.float64) -> PackedRows:
        """Rows that need no change are not copied."""
        parts = parts_of(X)
        same = dtype is np.float64 and is_dense(X) and self.n_dense == len(self.places) and not self.centre.any()
        return split(self, *parts, parts[0] if same else np.empty((X.shape[0], self.n_dense), dtype))

    def uncentred(self, X: Matrix, program: Floats) -> "TileLayout":
        """For float64 and a shift-invariant kernel: with no centre where none is needed, which saves a copy of `X`."""
        if not is_dense(X) or self.n_dense < len(self.places):
            return self
        origin = np.zeros(len(self.places))
        expanded = _expandable(_reaches_by_measure(X, program, origin, self.n_dense))
        return self if self.expanded & ~expanded else self._replace(centre=origin, expanded=expanded)

    def panel(self, rows: PackedRows, members: Indices) -> Panel:
        """The rows `members` as a panel. A member of -1, like the padding at the end, is a row of zeros."""
        return Panel(*_pack(rows, members, self.n_dense + self.n_common, self.n_rare), self.expanded)


def parts_of(X: Matrix) -> tuple[Floats, Indices, NDArray[np.int32]]:
    """Dense and CSR rows in one form for compiled code: values, and for CSR the rows' starts and the columns."""
    if is_dense(X):
        return plain(X), _NO_STARTS, _NO_INDICES
    return plain(X.data).reshape(1, -1), plain(X.indptr, np.intp), plain(X.indices, np.int32)


def reaches(X: Matrix, program: Floats, centre: Floats, measure: int) -> Floats:
    """Gamma times each row's distance from `centre`: how much a distance found from norms magnifies rounding."""
    return largest_gamma(program, measure) * _distances(*parts_of(X), centre, measure == SQUARED)


def _reaches_by_measure(X: Matrix, program: Floats, centre: Floats, n_dense: float = np.inf) -> dict[int, Floats]:
    """The rows' reaches, for each distance that the kernel uses and that is worth expanding on `n_dense` columns."""
    used = [measure for measure, least in _EXPAND_FROM.items() if n_dense >= least and largest_gamma(program, measure)]
    with np.errstate(over="ignore"):
        return {measure: reaches(X, program, centre, measure) for measure in used}


def _expandable(found: dict[int, Floats]) -> int:
    def near(reach: Floats) -> bool:
        outliers = np.count_nonzero(reach > _EXPAND_REACH)
        return bool(outliers <= _OUTLIERS * len(reach) and reach.max(initial=0) <= _OUTLIER_REACH)

    return sum(1 << measure for measure, reach in found.items() if near(reach))


@compiled
def _distances(values: Floats, starts: Indices, indices: Any, centre: Floats, squared: bool) -> Floats:
    found = np.empty(len(starts) - 1 if len(starts) else len(values))
    blank = _distance(np.zeros(len(centre)), centre, squared)
    for row in range(len(found)):
        if not len(starts):
            found[row] = _distance(values[row], centre, squared)
            continue
        change = 0.0
        for at in range(starts[row], starts[row + 1]):
            x, z = values[0, at], centre[indices[at]]
            change += x * (x - 2 * z) if squared else abs(x - z) - abs(z)
        found[row] = blank * (1 + 1e-9) + change  # the excess outweighs what cancels
    return found


@reordered
def _distance(x: Floats, z: Floats, squared: bool) -> float:
    total = 0.0
    for at in range(len(x)):
        difference = abs(x[at] - z[at])
        total += difference * (difference if squared else 1.0)
    return total


def _largest_columns(X: Matrix, centre: Floats, limit: float) -> Indices:
    """Columns with values so large that a distance found from norms and a product would lose its digits."""
    if is_dense(X):
        return np.flatnonzero(np.maximum(X.max(axis=0) - centre, centre - X.min(axis=0)) > limit)
    large = np.flatnonzero(np.abs(X.data) > limit)
    columns, first = np.unique(X.indices[large[np.argsort(-np.abs(X.data[large]))]], return_index=True)
    # The largest, as far as a sparse matrix can afford them.
    worst: Indices = columns[np.argsort(first)[: max(64, 2**24 // max(1, X.shape[0]))]]
    return worst


@compiled
def split(layout: TileLayout, data: Floats, starts: Indices, indices: Any, dense: Reals) -> PackedRows:
    """`PackedRows` from `parts_of`. `dense` is room for their dense columns, and sets their precision."""
    places, centre, n_dense, n_common, _, _, expanded, shifted = layout
    if shifted and len(starts):
        data, starts = _spread(data[0], starts, indices, len(places)), starts[:0]
    count, sparse = len(dense), n_dense < len(places)
    norms = np.zeros((count if sparse or expanded else 0, 4), dense.dtype)
    bounds = np.zeros(2 * count + 1 if sparse else 0, np.intp)
    # Pages of these that are never written are never given memory.
    room = data.size if sparse else 0
    columns, values = np.empty(room, np.int32), np.empty(room, dense.dtype)
    if sparse or len(starts):
        room = min(room, len(places))
        spare = (np.empty(room, np.int32), np.empty(room, dense.dtype), np.empty(n_dense))
        _sort_entries(
            data,
            starts,
            indices,
            places,
            centre,
            n_dense + n_common,
            PackedRows(dense, bounds, columns, values, norms),
            spare,
        )
    elif dense.ctypes.data != data.ctypes.data:
        for row in range(count):
            for column in range(n_dense):
                dense[row, column] = data[row, column] - centre[column]
    for row in range(count if expanded else 0):
        norms[row, DENSE_SQUARES], norms[row, DENSE_SUMS] = square_and_sum(dense[row])
    filled = bounds[-1] if sparse else 0
    return PackedRows(dense, bounds, columns[:filled], values[:filled], norms)


@compiled
def _spread(values: Floats, starts: Indices, indices: Any, width: int) -> Floats:
    """CSR rows made dense. Only a layout that was made for dense rows asks for it."""
    rows = np.zeros((len(starts) - 1, width))
    for row in range(len(rows)):
        for at in range(starts[row], starts[row + 1]):
            rows[row, indices[at]] = values[at]
    return rows


@reordered
def square_and_sum(x: Reals) -> tuple[float, float]:
    square = total = 0.0
    for at in range(len(x)):
        square, total = square + np.float64(x[at]) ** 2, total + np.float64(x[at])
    return square, total


@inner
def _sort_entries(
    data: Floats, starts: Indices, indices: Any, places: Any, centre: Floats, width: int, rows: PackedRows, spare: Any
) -> None:
    dense, bounds, columns, values, norms = rows
    rare_columns, rare_values, blank = spare
    n_dense, filled = dense.shape[1], 0
    for column in range(len(places) if n_dense else 0):
        if 0 <= places[column] < n_dense:
            blank[places[column]] = -centre[column]
    for row in range(len(dense)):
        for place in range(n_dense):
            dense[row, place] = blank[place]
        source = data[0, starts[row] : starts[row + 1]] if len(starts) else data[row]
        rare, squares, magnitudes = 0, 0.0, 0.0
        for at in range(len(source)):
            own = np.uintp(indices[starts[row] + at] if len(starts) else at)
            value = source[at] - centre[own]
            if value == 0 and centre[own] == 0:
                continue
            place = places[own]
            if 0 <= place < n_dense:
                dense[row, place] = value
            elif value != 0:
                squares, magnitudes = squares + value * value, magnitudes + abs(value)
                if place >= width:
                    rare_columns[rare], rare_values[rare] = place - width, value
                    rare += 1
                elif place >= 0:
                    columns[filled], values[filled] = place, value
                    filled += 1
        if len(bounds):
            norms[row, SPARSE_SQUARES], norms[row, SPARSE_MAGNITUDES] = squares, magnitudes
            for at in range(rare):
                columns[filled + at], values[filled + at] = rare_columns[at], rare_values[at]
            bounds[2 * row + 1], bounds[2 * row + 2], filled = filled, filled + rare, filled + rare


@compiled
def turn(dense: Reals, members: Indices, first: int, last: int, strips: Reals) -> None:
    """Put columns `first` to `last` of the rows `members` in `strips`. A member of -1 leaves its lane as it is."""
    size, starts = lanes(dense), np.empty(SQUARE, np.int64)
    for lane in range(0, len(members), SQUARE):
        some, strip, place = members[lane : lane + SQUARE], strips[lane // size], lane % size
        present = 0
        for at in range(len(some)):
            starts[at], present = some[at] * dense.shape[1] + first, present + (some[at] >= 0)
        done = (last - first) // SQUARE * SQUARE if present == SQUARE else 0
        for column in range(0, done, SQUARE):
            transpose(dense, starts, column, strip, column * size + place, size)
        for at in range(len(some)):
            for column in range(done, last - first if some[at] >= 0 else 0):
                strip[column, place + at] = dense[some[at], first + column]


@compiled
def _pack(rows: PackedRows, members: Indices, width: int, n_rare: int) -> tuple[Any, Any, Any, Any, Any]:
    dense, bounds, columns, values, row_norms = rows
    size = lanes(dense)
    count = (len(members) + size - 1) // size
    strips = aligned(np.zeros(count * width * size + 16, dense.dtype)).reshape(count, width, size)
    norms = np.zeros((4, count * size), dense.dtype)
    starts = np.zeros(n_rare + 2, np.intp)
    turn(dense, members, as_int(0), dense.shape[1], strips)
    for lane in range(len(members)):
        row, strip = members[lane], strips[lane // size]
        if row < 0:
            continue
        for kind in range(4 if len(row_norms) else 0):
            norms[kind, lane] = row_norms[row, kind]
        if len(bounds):
            for at in range(bounds[2 * row], bounds[2 * row + 1]):
                strip[columns[at], lane % size] = values[at]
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
