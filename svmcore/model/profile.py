"""How the training rows and the held-out predictions were distributed, and the counting of new ones in the same way."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Matrix, plain
from svmcore.data.cells import Ints
from svmcore.errors import ModelFileError
from svmcore.kernels.jit import compiled
from svmcore.model.marginals import Marginals, sums_of_runs
from svmcore.preprocessing import Encoder
from svmcore.preprocessing.findings import Flags
from svmcore.readers.objects import csr

LARGEST = float(np.finfo(np.float64).max)
_VALUES_AT_ONCE = 1 << 20


@dataclass(frozen=True, eq=False)
class Profile:
    """`counts[0]` is a number of rows, and `counts[1 + i]` how many of them have a value above `cuts[i]`.

    Marginal m has the rising cuts `offsets[m]:offsets[m + 1]`, and the predictions come last, as one more. Each one's
    first cut is -LARGEST, above which is all that is not missing, and its last LARGEST, above which is the unseen.
    Counts of this form add up, and say nothing of a value but the two cuts that it lies between.

    `design_effects[i]` is how many times more `counts[i]` errs, in mean square, than a count of independent rows.
    """

    marginals: Marginals
    offsets: Ints
    cuts: Floats
    counts: Ints
    design_effects: Floats

    def zeros(self) -> Ints:
        return np.zeros(1 + len(self.cuts), np.int64)

    def count_inputs(self, X: Matrix, flags: Flags | None, counts: Ints) -> None:
        """Add to `counts` the rows `X`, encoded but with no geometry applied."""
        rows, step = X.shape[0], max(64, _VALUES_AT_ONCE // len(self.marginals))
        for start in range(0, rows, step):
            part = (X, flags) if rows <= step else (X[start : start + step], _within(flags, start, step))
            _count_above(self.marginals.values(*part), self.offsets, self.cuts, counts)
        counts[0] += rows

    def count_predictions(self, predicted: NDArray[Any], counts: Ints) -> None:
        """Add to `counts` class codes, numbers, or -1 and 1."""
        _count_above(plain(predicted).reshape(1, -1), self.offsets[-2:], self.cuts, counts)

    @property
    def nbytes(self) -> int:
        return 3 * self.cuts.nbytes + 250 * len(self.marginals)

    def to_parts(self) -> tuple[dict[str, Any], dict[str, Any]]:
        runs = {"starts": self.marginals.starts, "ends": self.marginals.ends}
        return {}, runs | {name: getattr(self, name) for name in ("offsets", "cuts", "counts", "design_effects")}

    @classmethod
    def from_parts(cls, encoder: Encoder, arrays: Mapping[str, Any]) -> "Profile":
        """Raises ModelFileError unless the arrays fit each other and the encoder."""
        starts, ends, offsets, counts, cuts = (arrays[name] for name in ("starts", "ends", "offsets", "counts", "cuts"))
        effects = arrays["design_effects"]
        if not (
            cuts.dtype == effects.dtype == np.float64
            and all(one.dtype == np.int64 for one in (starts, ends, offsets, counts))
            and starts.ndim == cuts.ndim == 1
            and _runs_fit(encoder, starts, ends)
            and offsets.shape == (len(starts) + 2,)
            and counts.shape == effects.shape == (len(cuts) + 1,)
            and (effects >= 1).all()
            and _histograms_fit(offsets, cuts, counts)
        ):
            raise ModelFileError("the model's profile is damaged: restore the file from a copy, or train again")
        marginals = Marginals(encoder, starts, ends)
        return cls(marginals, plain(offsets, np.int64), plain(cuts), plain(counts, np.int64), plain(effects))


def load_counting() -> None:
    """Load the compiled code, so that no request waits for it."""
    runs = np.zeros(1, np.int64), np.ones(1, np.int64), np.zeros(1, np.bool_)
    for X in (np.ones((1, 1)), csr([1.0], [0], [0, 1], (1, 1))):
        _count_above(sums_of_runs(X, *runs), np.arange(2, dtype=np.int64), np.zeros(1), np.zeros(2, np.int64))


def _runs_fit(encoder: Encoder, starts: Ints, ends: Ints) -> bool:
    if starts.shape != ends.shape or not len(starts) or starts[0] < 0 or ends[-1] > encoder.n_features:
        return False
    offsets = np.array([offset for _, offset in encoder.placed])
    in_one_feature = offsets.searchsorted(starts, "right") == offsets.searchsorted(ends, "left")
    return bool((starts < ends).all() and (ends[:-1] <= starts[1:]).all() and in_one_feature.all())


def _histograms_fit(offsets: Ints, cuts: Floats, counts: Ints) -> bool:
    if offsets[0] != 0 or offsets[-1] != len(cuts) or (offsets < 0).any() or (np.diff(offsets) < 2).any():
        return False
    ordered = (cuts[1:] >= cuts[:-1]) & (counts[2:] <= counts[1:-1])
    ordered[offsets[1:-1] - 1] = True
    ends = (cuts[offsets[:-1]] == -LARGEST) & (cuts[offsets[1:] - 1] == LARGEST)
    return bool(ordered.all() and ends.all() and counts.min() >= 0 and counts[0] > 0)


def _within(flags: Flags | None, start: int, count: int) -> Flags:
    moved = {key: np.asarray(rows) - start for key, (rows, _) in (flags or {}).items()}
    return {key: (rows[(rows >= 0) & (rows < count)], None) for key, rows in moved.items()}


@compiled
def _count_above(values: Floats, offsets: Ints, cuts: Floats, counts: Ints) -> None:
    """A pass for each cut has no branch and is vectorised, which makes it quicker than a search for each value."""
    for m in range(len(values)):
        for first in range(0, values.shape[1], 2048):
            part = values[m, first : first + 2048]
            for at in range(offsets[m], offsets[m + 1]):
                cut, above = cuts[at], 0
                for i in range(len(part)):
                    above += part[i] > cut
                counts[1 + at] += above
