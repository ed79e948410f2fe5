"""The rows that an explanation sets a row against: what each column usually holds."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from svmcore.arrays import Floats, Matrix, is_dense, plain
from svmcore.errors import ModelFileError
from svmcore.preprocessing import Encoder

_FEWEST_ROWS, MOST_ROWS, _VALUES = 16, 128, 1 << 17
_SORTED_PER_ROW = 16
_WIDE = 1000


def is_wide(encoder: Encoder) -> bool:
    """Whether rows are long and sparse. Those are set against the empty row, so only their own values have a part."""
    return encoder.features[0].kind == "sparse" and encoder.n_inputs > _WIDE


@dataclass(frozen=True, eq=False)
class Reference:
    """The `quantile_rows` of the training data, as the kernel sees them."""

    rows: Matrix

    @classmethod
    def of(cls, encoder: Encoder, X: Matrix, weight: Floats) -> "Reference | None":
        """From the training rows as the encoder gives them before its geometry. Wide rows need none."""
        if is_wide(encoder):
            return None
        rows = quantile_rows(encoder, X, weight)
        return cls(rows if encoder.geometry is None else encoder.geometry.apply(rows))

    def to_parts(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        rows, meta = self.rows, {"rows": self.rows.shape[0]}
        if is_dense(rows):
            return meta, {"rows": plain(rows)}
        indices, indptr = plain(rows.indices, np.int32), plain(rows.indptr, np.int64)
        return meta, {"values": plain(rows.data), "indices": indices, "indptr": indptr}

    @classmethod
    def from_parts(cls, meta: Any, arrays: dict[str, NDArray[Any]], width: int) -> "Reference":
        if "rows" in arrays:
            rows = values = arrays["rows"]
            sound = rows.ndim == 2 and rows.shape[1] == width
        else:
            values, indices, indptr = (arrays[name] for name in ("values", "indices", "indptr"))
            rows = sparse.csr_matrix((values, indices, indptr), (len(indptr) - 1, width))
            sound = bool((np.diff(indptr) >= 0).all())
            if sound:
                rows.check_format()
                sound = rows.has_canonical_format
        sound = sound and 0 < rows.shape[0] == meta["rows"] <= MOST_ROWS
        if not (sound and values.dtype == np.float64 and np.isfinite(values).all()):
            raise ModelFileError("the model's reference rows are damaged: train the model again")
        return cls(rows)


def quantile_rows(encoder: Encoder, X: Matrix, weight: Floats | None = None) -> Matrix:
    """Rows in which each column holds its own quantiles in `X`, shuffled apart from the other columns."""
    random, total = np.random.default_rng(0), X.shape[0]
    values = max(1, X.size // total)
    count = int(np.clip(_VALUES // values, _FEWEST_ROWS, MOST_ROWS))
    size = int(np.clip(2 * _VALUES // values, count, _SORTED_PER_ROW * count))
    order = random.permutation(total)
    if weight is not None and np.ptp(weight):
        ends = weight[order].cumsum()
        order = order[ends.searchsorted((np.arange(size) + 0.5) / size * ends[-1])]
    sample, owners = X[order[:size]], np.unique(encoder.owners, return_inverse=True)[1]
    size, width = sample.shape
    count = min(count, size)
    # A column of several outputs is ordered along one direction, which brings equal cells together.
    directions = sparse.csr_matrix((random.uniform(1, 2, width), owners, np.arange(width + 1)))
    keys = sample @ directions
    ranked = np.argsort(keys if is_dense(keys) else keys.toarray(), axis=0, kind="stable")
    picks = random.permuted(ranked[(2 * np.arange(count) + 1) * size // (2 * count)], axis=0)
    if is_dense(sample):
        return np.take_along_axis(sample, picks[:, owners], axis=0)
    places = np.full(ranked.shape, -1)
    np.put_along_axis(places, picks, np.arange(count)[:, None], axis=0)
    entries = sample.tocoo()
    rows = places[entries.row, owners[entries.col]]
    kept = rows >= 0
    return sparse.csr_matrix((entries.data[kept], (rows[kept], entries.col[kept])), (count, width))
