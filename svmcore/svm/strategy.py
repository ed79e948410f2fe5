"""Every choice of how a fit is solved. Unless max_time cuts a fit short, none depends on the clock."""

import math
from collections.abc import Callable
from typing import Any, TypeGuard

import numpy as np

from svmcore import cuda, resources
from svmcore.arrays import Floats, Indices, Matrix
from svmcore.control import Control
from svmcore.errors import InputError
from svmcore.kernels.matrices import padded
from svmcore.kernels.rounding import is_bounded
from svmcore.params import Params
from svmcore.solver.audit import ROUNDED_SHARE
from svmcore.solver.gram import Gram, TiledGram
from svmcore.solver.linear import LinearGram, coordinate_start, newton_start
from svmcore.solver.problem import DualProblem, scales
from svmcore.solver.solve import SAMPLE_STRIDE, Strategy
from svmcore.solver.stored import ROUNDING_ERROR, StoredGram
from svmcore.svm.small_pairs import SMALL_PAIR, SMALL_STEPS

CACHE_SHARE = 0.25  # of the machine's or container's memory, unless `cache_size` is given
_WORTH_CACHING = 100  # the cost of a kernel value, in dense columns, from which reading it beats computing it
_SQUARED_CACHE_ROWS = 8192  # past which the gain on narrow data is not worth the memory
_SAMPLE_FROM = 10_000  # variables
_STEPS_FOR_A_START = 10_000  # a smaller `max_iter` asks for less work than a start would take
_ROWS_FOR_A_START = 1500
_NEWTON_WIDTH = 400  # columns
_SECONDS_A_COLUMN = 1e-10  # in one kernel value, on a slow core
_STORED_SHARE_ONE, _STORED_SHARE_SEVERAL = 0.8, 0.5  # of a sample's rows that are support vectors, by pairs
_PAST_CACHE = 2000  # columns, from which the tiles outgrow the processor's cache and `products` gains more
_ROUNDED_FROM, _USUAL_COEFFICIENT = 4000, 4.0  # rows; the mean size of a coefficient on wide data, at most
_STIFF = 1e4  # C |x|^2
MAX_LANDMARKS = 8192  # a fit holds four matrices of this size squared
_SLOW_NARROW, _SLOW_WIDE = 20_000**2, 100_000**2  # kernel values
_AUTO_FEWEST, _AUTO_MOST, _ROWS_A_LANDMARK, _AUTO_CLASSES = 1500, 3000, 40, 32
ROWS_A_CANDIDATE = 5
_PROBE_ROWS = 4000


def auto_landmarks(
    params: Params, rows: int, classes: int, entries: float, support_counts: Callable[[list[int]], list[int]]
) -> int | None:
    """What `max_vectors="auto"` comes to: a number of landmarks, or None for the exact fit.

    `entries` is the mean number of values in a row that are not zero, and `support_counts` gives the exact model's
    size on samples. The exact fit costs rows times support vectors. Where those grow in step with the rows, most of
    them only mark noise, and landmarks lose little. On wide data they lose more, so the exact fit is kept for longer.
    """
    kernel, slow = params.kernel, _SLOW_NARROW if entries < _WORTH_CACHING else _SLOW_WIDE
    if not params.is_squared or kernel is None or not kernel.is_shift_invariant:
        return None
    if rows**2 <= slow or classes > _AUTO_CLASSES:
        return None
    few, more = (max(1, count) for count in support_counts([_PROBE_ROWS // 4, _PROBE_ROWS]))
    expected = more * (rows / _PROBE_ROWS) ** min(1.0, max(0.5, math.log(more / few, 4)))
    count = landmark_count(rows, classes)
    return count if rows * expected > slow / 2 and expected > 2 * count else None


def landmark_count(rows: int, classes: int) -> int:
    share = min(1, 2 / max(1, classes))  # of the rows and of the landmarks, in one pair
    return int(min(2 * _AUTO_MOST, min(_AUTO_MOST, max(_AUTO_FEWEST, share * rows / _ROWS_A_LANDMARK)) / share))


def pilot_rows(landmarks: int, classes: int) -> int:
    """The rows of the exact fit that chooses the landmarks."""
    return max(_PROBE_ROWS, 3 * min(landmarks, MAX_LANDMARKS), 20 * classes)


def candidates(rows: int, landmarks: int, classes: int) -> int:
    """How many rows the landmarks are chosen from. Choosing gets the passes' work, within 1 to 5 s of a core."""
    operations = min(2e11, max(3e10, 400 * rows * landmarks)) * max(1, classes / 4)
    count = min(int((operations / ROWS_A_CANDIDATE) ** (1 / 3)), 4 * landmarks + 500, pilot_rows(landmarks, classes))
    return count if count > 1.5 * landmarks else landmarks


def hessian_rows(rows: int, landmarks: int, classes: int, entries: float) -> int:
    """More rows in the Hessian's sample mean fewer passes. This many cost about as much as two passes."""
    even = 4 * (20 + entries) * rows / landmarks * max(1, classes / 4)
    return int(max(2 * landmarks, min(even, 40 * landmarks + 4000, 2**24 / (1 + entries))))


def choose_gram(X: Matrix, params: Params) -> Gram:
    """Where kernel values come from."""
    kernel = params.kernel
    if params.device == "cuda":
        cuda.require()
    if kernel is None:
        if params.device != "cpu":
            raise InputError('device="cuda" cannot run a precomputed or callable kernel: use device="cpu"')
        return StoredGram(X)
    # Moving the origin changes nothing but a linear model's intercept, except that one-class measures from the origin.
    if kernel.is_linear:
        return LinearGram(X, kernel, centred=params.type != "one_class")
    if params.device == "cuda":
        from svmcore.cuda.gram import CudaGram

        return CudaGram(X, kernel)
    return TiledGram(X, kernel, centred=kernel.is_shift_invariant)


def solves_small(params: Params, mean_pair: float) -> bool:
    """Whether pairs of classes with this many rows on average go first to `small_pairs.py`."""
    return mean_pair <= SMALL_PAIR and not 0 <= params.max_iter < SMALL_STEPS


def may_overrun(gram: Gram, rows: int, control: Control) -> bool:
    """Whether a fit may well outlast max_time, so that a sample is best solved first. A fit that ends ignores it."""
    values = rows * (100 if isinstance(gram, LinearGram) else rows)
    return values * (gram.cost + 50) * _SECONDS_A_COLUMN > control.n_jobs * control.remaining()


def parallel_pairs(gram: Gram, pairs: int, room: float, control: Control) -> int:
    """How many pairs are solved side by side. With too few to keep the threads busy, each gets all the threads.

    A pair's values are summed in an order that depends on its memory. So that the threads cannot change a result, no
    pair gives up memory to another: at most as many run as there is `room` for.
    """
    return max(1, int(min(control.n_jobs, gram.max_parallel, pairs, room))) if pairs >= max(4, control.n_jobs) else 1


def room_for_blocks(counts: Indices, dtype: Any, keep: bool, budget: float) -> float:
    """How many pairs' stored matrices fit in `budget` bytes, beside the blocks that they share."""
    within = (counts**2).sum()
    shared = within + keep * (counts.sum() ** 2 - within) // 2 if len(counts) > 2 else 0
    return float((budget / np.dtype(dtype).itemsize - shared) / np.sort(counts)[-2:].sum() ** 2)


def room_for_caches(gram: Gram, counts: Indices, params: Params, keep: bool, budget: float) -> float:
    """How many pairs can each cache every row in `budget` bytes. Caches that are kept have fixed shares instead."""
    rows = int(np.sort(counts)[-2:].sum())
    shares = not keep and caches_rows(gram, rows, params, keep)
    return budget / (4 * rows * padded(rows, np.float32)) if shares else math.inf


def cache_bytes(params: Params, control: Control) -> float:
    budget = params.cache_size * 2**20 if params.cache_size else CACHE_SHARE * resources.memory_bytes()
    return budget * control.memory_share


def is_wide(gram: Gram) -> TypeGuard[TiledGram]:
    """Whether a kernel value takes longer to compute than to read from memory."""
    return isinstance(gram, TiledGram) and gram.cost >= _WORTH_CACHING


def stores_blocks(
    gram: Gram,
    counts: Indices,
    weights: Floats,
    params: Params,
    keep: bool,
    support_share: Callable[[int], float],
    control: Control,
) -> bool:
    """Whether to compute every value once, in float64, for classes of these sizes.

    The other way computes the rows of the support vectors alone, but twice, and within a class again for each pair.
    """
    rows = int(counts.sum())
    if not is_wide(gram) or isinstance(gram, LinearGram) or np.count_nonzero(weights) < 0.7 * rows:
        return False
    if rows * min(1, 2 / len(counts)) <= SMALL_PAIR:  # this also ends the chain of samples of samples
        return False
    room = room_for_blocks(counts, stored_type(params, weights), keep, cache_bytes(params, control))
    if room < 1 or 0 <= params.max_iter < _STEPS_FOR_A_START:
        return False
    least = _STORED_SHARE_SEVERAL if len(counts) > 2 else _STORED_SHARE_ONE
    return support_share(rows // SAMPLE_STRIDE) > least * (0.6 if gram.cost > _PAST_CACHE else 1)


def stored_type(params: Params, weights: Floats) -> Any:
    """Whole numbers halve a large matrix. They are chosen where the audit is likely to get by with their digits."""
    if params.kernel is None or not is_bounded(params.kernel) or len(weights) < _ROUNDED_FROM:
        return np.float64
    error = ROUNDING_ERROR * min(params.C * weights.sum(), _USUAL_COEFFICIENT * len(weights))
    absolute = params.type in ("svc", "svr", "nu_svr") and math.inf > params.C
    return np.int32 if absolute and 2 * error < ROUNDED_SHARE * params.tol else np.float64


def caches_rows(gram: Gram, rows: int, params: Params, refitted: bool) -> bool:
    """The squared loss asks for each kernel row about four times, where the hinge loss asks about twice."""
    if type(gram) is not TiledGram or rows <= gram.block_size:
        return False
    reused = params.is_squared and rows <= _SQUARED_CACHE_ROWS and (refitted or gram.cost >= _WORTH_CACHING / 2)
    return reused or gram.cost >= _WORTH_CACHING


def choose_strategy(problem: DualProblem, gram: Gram, guess: Floats, params: Params) -> Strategy:
    """The precision and the start for one pair's problem."""
    start = None
    if isinstance(gram, LinearGram) and not 0 <= params.max_iter < _STEPS_FOR_A_START:
        start = _linear_start(problem, gram)
    samples = 0
    if start is None and not problem.sums.any() and not guess.any():
        while len(problem.p) >= _SAMPLE_FROM * SAMPLE_STRIDE**samples:
            samples += 1
    return Strategy(_precision(problem, gram), start, samples, params.shrinking)


def _linear_start(problem: DualProblem, gram: LinearGram) -> Any:
    count, width = len(problem.p), gram.width
    # SMO crawls where C |x|^2 is large, as on unscaled data. Newton's method does not mind the scale.
    stiff = float(scales(problem).max() * gram.diagonal.max()) > _STIFF
    if problem.relative or (count < _ROWS_FOR_A_START and not stiff):
        return None
    return coordinate_start if width > _NEWTON_WIDTH or (10 * width > count and not stiff) else newton_start


def _precision(problem: DualProblem, gram: Gram) -> Any:
    """Float32, unless the problem is too small to gain from it or its values could swamp a gradient of order 1."""
    if len(gram.index) <= 128:
        return np.float64
    reach, largest = float(scales(problem).max()), float(np.abs(gram.diagonal).max())
    sane = (
        problem.ridge.max() < 1e12
        and 1e-6 < largest < 1e6
        and 1e-12 < reach < 1e6 / largest
        and np.abs(problem.p).max() < 1e8
    )
    return np.float32 if sane else np.float64
