"""The encoder's last stage: a rising map of each output, which sets how far apart the kernel takes its values to be."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from svmcore.arrays import Floats, Matrix, is_dense, plain
from svmcore.data.cells import Ints
from svmcore.kernels.jit import compiled

_LARGEST = float(np.finfo(np.float64).max)
_EVERY_OUTPUT = np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class Geometry:
    """Output j is interpolated from `knots` to `values`, both over `starts[j]:starts[j + 1]`.

    Past the first and last knots the map goes on at `slopes[j]`, and with no knots it is `slopes[j] * x`. Every map
    takes 0 to 0, so sparse rows stay sparse.
    """

    slopes: Floats
    starts: Ints
    knots: Floats
    values: Floats

    @classmethod
    def of(cls, slopes: Floats, maps: Sequence[tuple[int, Floats, Floats]]) -> "Geometry":
        """`maps` has an output, its knots and its values, in rising order of output. The values are moved to fix 0."""
        sizes, knots, values = np.zeros(len(slopes), np.int64), [np.empty(0)], [np.empty(0)]
        for output, x, z in maps:
            sizes[output] = len(x)
            knots.append(x)
            values.append(z - np.interp(0, x, z) + slopes[output] * np.clip(0, x[0], x[-1]))
        return cls(slopes, np.append(0, sizes.cumsum()), np.concatenate(knots), np.concatenate(values))

    def is_sound(self, n_features: int) -> bool:
        starts, size = self.starts, len(self.knots)
        if not len(self.slopes) == len(starts) - 1 == n_features or len(self.values) != size:
            return False
        if starts[0] != 0 or starts[-1] != size or (starts[1:] < starts[:-1]).any():
            return False
        within = ~np.isin(np.arange(1, size), starts)
        with np.errstate(over="ignore"):
            steps = np.concatenate([self.slopes, np.diff(self.knots)[within], np.diff(self.values)[within]])
        return bool(((steps > 1 / _LARGEST) & (steps < _LARGEST)).all())

    def apply(self, X: Matrix) -> Matrix:
        if is_dense(X):
            return _mapped(plain(X), _EVERY_OUTPUT, *self._arrays)
        values = _mapped(plain(X.data).reshape(1, -1), plain(X.indices, np.int32), *self._arrays)
        return sparse.csr_matrix((values[0], X.indices, X.indptr), X.shape)

    @cached_property
    def inverse(self) -> "Geometry":
        return Geometry(1 / self.slopes, self.starts, self.values, self.knots)

    def describe(self) -> list[dict[str, Any]]:
        return [
            {"slope": slope, "knots": self.knots[a:b].tolist(), "values": self.values[a:b].tolist()}
            for slope, (a, b) in zip(self.slopes.tolist(), pairwise(self.starts.tolist()), strict=True)
        ]

    @property
    def nbytes(self) -> int:
        return 2 * sum(array.nbytes for array in self._arrays)

    @cached_property
    def _arrays(self) -> tuple[Floats, Ints, Floats, Floats]:
        return plain(self.slopes), plain(self.starts, np.int64), plain(self.knots), plain(self.values)


@compiled
def _mapped(X: Floats, outputs: Any, slopes: Floats, starts: Ints, knots: Floats, values: Floats) -> Floats:
    """`outputs` says which output each column of `X` is; if it is empty, they are all there in order."""
    result = np.zeros(X.shape)
    for row in range(X.shape[0]):
        for column in range(X.shape[1]):
            x, j = X[row, column], outputs[column] if len(outputs) else column
            if x == 0:
                continue
            low, high = starts[j], starts[j + 1] - 1
            if high < low:
                z = x * slopes[j]
            elif not knots[low] < x < knots[high]:
                end = low if x <= knots[low] else high
                z = values[end] + (x - knots[end]) * slopes[j]
            else:
                while high - low > 1:
                    middle = (low + high) >> 1
                    low, high = (middle, high) if knots[middle] <= x else (low, middle)
                z = values[low] + (x - knots[low]) / (knots[high] - knots[low]) * (values[high] - values[low])
            result[row, column] = min(max(z, -_LARGEST), _LARGEST)
    return result
