"""The answers that a fitted support vector machine gives."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from svmcore import threads
from svmcore.arrays import Floats, Indices, Matrix, is_dense, plain, totals
from svmcore.errors import InputError
from svmcore.kernels.matrices import in_tasks
from svmcore.params import CLASSIFIERS
from svmcore.prediction import calibration
from svmcore.prediction.expansion import Expansion
from svmcore.prediction.finite import first_not_finite
from svmcore.prediction.multiclass import one_against_rest, pair_coefficients, pair_scores
from svmcore.prediction.scoring import KernelScorer, Packed, ProductScorer
from svmcore.prediction.screening import UNDECIDED, Screen

if TYPE_CHECKING:
    from svmcore.cuda.scoring import CudaSums

# Multiply-adds, under which a batch is scored sooner without waking other threads, and without a GPU.
_THREADED_WORK, _GPU_WORK = 1e8, 2e8


@dataclass(frozen=True, eq=False)
class Machine(Expansion):
    """A kernel expansion that scores rows."""

    @cached_property
    def n_classes(self) -> int:
        return len(self.n_support) if self.type in CLASSIFIERS else 0

    @cached_property
    def coef(self) -> Matrix | None:
        """A linear kernel's w, a row for each pair; sparse if the support vectors are."""
        if self.kernel is None or not self.kernel.is_linear:
            return None
        return linear_weights(self.dual_coef, self.n_support, self.vectors)

    @cached_property
    def cost(self) -> float:
        """Roughly the multiply-adds that one row takes."""
        size, pairs = int(self.vectors.size), len(self.intercept)
        if self.kernel is None or self.coef is not None:
            return 100.0 + pairs * (200 + 4 * (self.n_features if is_dense(self.vectors) else 500))
        return (
            100.0
            + 200 * pairs
            + 2 * size
            + 100 * size / max(1, len(self.support))
            + (40 + 8 * len(self.dual_coef)) * len(self.support)
        )

    @property
    def nbytes(self) -> int:
        """The memory that it takes once it has scored."""
        screen = self._screen.nbytes if self._screen else 0
        return self._scorer.nbytes + screen + self.dual_coef.nbytes + 12 * int(self.vectors.size)

    def decision(self, X: Matrix, shape: str = "ovr") -> Floats:
        """One score a row; with more than two classes, one for each class ("ovr") or each pair ("ovo")."""
        if self.n_classes <= 2:
            return self._answer(X, np.ravel)
        return self._answer(X, np.asarray if shape == "ovo" else lambda s: one_against_rest(s, self.n_classes, True))

    def predict(self, X: Matrix) -> NDArray[Any]:
        """Class codes, regression values, or +1 for an inlier and -1 for an anomaly."""
        if self.platt is not None:
            return self.probabilities(X)[1]
        if self._screen is None or (self.device == "cuda" and self._worth_a_gpu(X)):
            return self._answer(X, self._labels)
        return self._in_parts(X, self._screened_labels)

    def predicted_from(self, decision: Floats, shape: str) -> NDArray[Any] | None:
        """What `predict` gives for the rows that have this `decision`, or None if that alone does not say."""
        if self.n_classes > 2 and shape == "ovr":
            return decision.argmax(axis=1) if self.platt is None and self.label_rule != "votes" else None
        if self.platt is None:
            return self._labels(decision)
        if self.label_rule == "class_sigmoids":
            return None
        return self._likeliest(self._calibrated(decision.reshape(len(decision), -1)))

    def probabilities(self, X: Matrix) -> tuple[Floats, Indices]:
        """Class probabilities, and the class for which probability times class weight is greatest."""
        platt, k = self.platt, self.n_classes
        if platt is None:
            raise InputError("this model has no probabilities: train it with probability=True")
        if self.label_rule == "class_sigmoids":
            scores = self.decision(X)
            logs = -np.logaddexp(0, (np.c_[-scores, scores] if k == 2 else scores) * platt[:, 0] + platt[:, 1])
            p = np.exp(logs - np.logaddexp.reduce(logs, axis=1, keepdims=True))
        else:
            p = self._answer(X, self._calibrated)
        return p, self._likeliest(p)

    def __getstate__(self) -> dict[str, Any]:
        # A scorer is laid out for this processor or GPU, so it must not travel.
        return {field.name: getattr(self, field.name) for field in fields(self)} | {"device": "cpu"}

    def _calibrated(self, scores: Floats) -> Floats:
        assert self.platt is not None
        return calibration.probabilities(-scores if self.n_classes == 2 else scores, self.platt, self.n_classes)

    def _likeliest(self, p: Floats) -> Indices:
        codes: Indices = (p if self.class_weight is None else p * self.class_weight).argmax(axis=1)
        return codes

    def _labels(self, scores: Floats) -> NDArray[Any]:
        votes = self.label_rule == "votes"
        if self.n_classes > 2:
            labels: Indices = one_against_rest(scores, self.n_classes, not votes).argmax(axis=1)
            return labels
        score = scores.ravel()
        if self.n_classes == 2:
            return (score >= 0 if votes else score > 0).astype(np.intp)
        return np.where(score > 0 if votes else score >= 0, 1, -1) if self.type == "one_class" else score

    def _screened_labels(self, X: Matrix, first_row: int) -> Indices:
        codes, undecided = self._screen.codes(X)  # type: ignore[union-attr]
        if self.type == "one_class":
            codes[codes == 0] = -1
        if undecided:
            rows = (codes == UNDECIDED).nonzero()[0]
            codes[rows] = self._labels(_finite(self._scorer(X[rows]), first_row + rows))
        return codes

    def _answer(self, X: Matrix, finish: Callable[[Floats], NDArray[Any]]) -> NDArray[Any]:
        """`finish` of the pair scores."""
        on_gpu = self.device == "cuda" and self._worth_a_gpu(X)

        def answer(rows: Matrix, first_row: int) -> NDArray[Any]:
            scores = pair_scores(self._cuda_sums(rows), plain(self.intercept)) if on_gpu else self._scorer(rows)
            return finish(_finite(scores, range(first_row, first_row + rows.shape[0])))

        return self._in_parts(X, answer, on_gpu)

    def _in_parts(self, X: Matrix, answer: Callable[[Matrix, int], NDArray[Any]], on_gpu: bool = False) -> NDArray[Any]:
        """Answer a part of the rows at a time: on every core, and with bounded memory."""
        count, width = X.shape
        if width != self.n_features:
            raise InputError(f"the rows have {width} features, and the model takes {self.n_features}")
        if count * self.cost < _THREADED_WORK:
            return answer(X, 0)
        parts = {}

        def work(part: slice) -> None:
            parts[part.start] = answer(X if part.stop - part.start >= count else X[part], part.start)

        if on_gpu:
            # On a few threads, so that one part's upload overlaps another's arithmetic.
            step = self._cuda_sums.rows_at_once
            threads.run(lambda number: work(slice(number * step, (number + 1) * step)), -(-count // step), 4)
        else:
            in_tasks(work, count, self.cost, None)
        return np.concatenate([parts[start] for start in sorted(parts)])

    def _worth_a_gpu(self, X: Matrix) -> bool:
        return self.coef is None and bool(X.shape[0] * self.cost > _GPU_WORK) and len(self.support) > 0

    @cached_property
    def _screen(self) -> Screen | None:
        if self.kernel is None or self.type in ("svr", "nu_svr") or self.platt is not None:
            return None
        return Screen.of(self.kernel, self.vectors, self.n_support, self.dual_coef, plain(self.intercept))

    @cached_property
    def _cuda_sums(self) -> "CudaSums":
        from svmcore.cuda.scoring import CudaSums

        assert self.kernel is not None
        return CudaSums(self.kernel, self.vectors, self.n_support, self.dual_coef)

    @cached_property
    def _scorer(self) -> KernelScorer | ProductScorer:
        intercept = plain(self.intercept)
        if self.coef is not None:
            return ProductScorer(self.coef, intercept)
        if self.kernel is not None:
            return KernelScorer(
                Packed.of(self.kernel, self.vectors, self.n_support, self.dual_coef, intercept, np.float64)
            )
        values, pairs, vectors = pair_coefficients(self.dual_coef, self.n_support)
        weights = np.zeros((len(intercept), self.n_features))
        weights[pairs, self.support[vectors]] = values
        return ProductScorer(weights, intercept)


def _finite(scores: Floats, rows: Sequence[int] | Indices) -> Floats:
    if (place := first_not_finite(scores)) is not None:
        raise InputError(f"row {rows[place[0]]}: its score overflows float64, check it for huge values")
    return scores


def linear_weights(dual_coef: Floats, n_support: Indices, vectors: Matrix) -> Matrix:
    """The sum of a x for each pair."""
    import scipy.sparse

    values, pairs, columns = pair_coefficients(dual_coef, n_support)
    count, last = max(1, math.comb(len(n_support), 2)), vectors.shape[0]
    if is_dense(vectors) and last:
        # Summed around one of the vectors, so that w comes out the same on every processor even far from the origin.
        values = np.concatenate([values, _exact_totals(pairs, values, count)])
        pairs, columns = np.concatenate([pairs, np.arange(count)]), np.concatenate([columns, np.full(count, last)])
        vectors = np.concatenate([vectors, vectors[:1]])
        vectors[:last] -= vectors[last]
    return scipy.sparse.csr_matrix((values, (pairs, columns)), (count, vectors.shape[0])) @ vectors


def _exact_totals(bins: Indices, values: Floats, count: int) -> Floats:
    """Sums that keep their digits when they cancel: the values' leading parts lie on a grid, and add up exactly."""
    grid = np.ldexp(4.0, np.frexp(totals(bins, np.abs(values), count))[1])[bins]
    leading = (values + grid) - grid
    return totals(bins, leading, count) + totals(bins, values - leading, count)
