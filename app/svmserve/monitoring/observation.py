"""What one request showed of its rows. It is made where they are scored, and returns with the answer."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from svmcore.arrays import Matrix, is_dense
from svmcore.data.cells import Ints
from svmcore.model import Model, Scored, Shape
from svmcore.model.profile import Profile
from svmcore.preprocessing import Encoded
from svmcore.preprocessing.findings import Flags
from svmcore.readers.objects import csr
from svmserve.monitoring.ids import Ids
from svmserve.monitoring.log_files import LogRows

# Counting has a fixed cost of several microseconds, so fewer values than this wait to be counted with other requests'.
_FEW_VALUES = 2048

Batch = tuple[Matrix, Flags | None, Any]
"""Encoded rows with no geometry applied, their flags, and the predictions of those that have one."""


class Observation(msgspec.Struct, gc=False):
    """With `counting`, the rows end up in `counts`, or if they are few, in `waiting`."""

    counting: bool
    log: LogRows | None = None
    waiting: Batch | None = None
    counts: Ints | None = None

    def add(
        self,
        model: Model,
        rows: Any,
        ids: Ids | None,
        encoded: Encoded,
        scored: Scored,
        scores: Scored | None = None,
        shape: Shape = "ovr",
    ) -> None:
        """Note a batch of `rows` as they were sent. `scores` are those that were answered beside `scored`."""
        predicted = model.predicted_beside(encoded, scored, shape)
        if self.log is not None:
            self.log.add(model, rows, ids, predicted, scored, scores)
        if not self.counting or (profile := model.profile) is None:
            return
        X, _, empty, flags, unmapped = encoded
        if empty:
            predicted = np.delete(predicted, empty)
        batch = X if unmapped is None else unmapped, flags, predicted
        if self.waiting is None and (X.size if type(X) is np.ndarray else X.nnz + X.shape[0]) < _FEW_VALUES:
            self.waiting = batch
        else:
            self.counts = profile.zeros() if self.counts is None else self.counts
            count(profile, [batch], self.counts)

    def close(self) -> None:
        if self.log is not None:
            self.log.close()


def count(profile: Profile, batches: Sequence[Batch], counts: Ints) -> None:
    """Add to `counts` the batches, taken as one."""
    X, flags, predicted = batches[0] if len(batches) == 1 else _as_one(batches)
    profile.count_inputs(X, flags, counts)
    profile.count_predictions(predicted, counts)


def _as_one(batches: Sequence[Batch]) -> Batch:
    matrices, flags, predictions = zip(*batches, strict=True)
    return _stacked(matrices), _joined(flags, matrices), np.concatenate(predictions)


def _stacked(matrices: Sequence[Matrix]) -> Matrix:
    if is_dense(matrices[0]):
        return np.concatenate(matrices)
    # SciPy's vstack takes longer over each matrix than scoring it did.
    data, indices, starts = (
        np.concatenate([getattr(X, part) for X in matrices]) for part in ("data", "indices", "indptr")
    )
    sizes = np.delete(np.diff(starts), np.cumsum([len(X.indptr) for X in matrices[:-1]]) - 1)
    return csr(data, indices, np.append(0, sizes.cumsum()), (len(sizes), matrices[0].shape[1]))


def _joined(flags: Sequence[Flags | None], matrices: Sequence[Matrix]) -> Flags:
    joined, start = Flags(), 0
    for own, X in zip(flags, matrices, strict=True) if any(flags) else ():
        for key, (rows, _) in own.items() if own else ():
            joined.setdefault(key, ([], None))[0].extend([start + row for row in rows])
        start += X.shape[0]
    return joined
