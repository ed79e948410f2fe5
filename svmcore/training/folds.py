"""Seeded folds, and running work on them side by side."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from svmcore.control import Control

FOLDS = 5
NEVER_HELD_OUT = -1
# joblib looks for results every 10 ms, which is about what a second thread saves on this many rows.
_PARALLEL_ROWS = 20_000

Task = TypeVar("Task")
Result = TypeVar("Result")


def assign_folds(n: int, strata: NDArray[Any] | None, seed: int) -> NDArray[np.intp]:
    """Each row's fold, with every class, or every range of a numeric target, spread evenly.

    A class's only row is never held out, so that every fit sees every class.
    """
    generator = np.random.default_rng(seed)
    order = generator.permutation(n)
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
    folds = np.full(n, NEVER_HELD_OUT)
    if strata is not None and strata.dtype.kind == "f":
        # Dealing sorted targets in turn would give the first fold the lowest of every hand.
        hands = np.tile(np.arange(FOLDS), (-(-n // FOLDS), 1))
        folds[order] = generator.permuted(hands, axis=1).ravel()[:n]
        return folds
    if strata is not None:
        order = order[np.bincount(strata)[strata[order]] > 1]
    folds[order] = np.arange(len(order)) % FOLDS
    return folds


def run_each(
    work: Callable[[Task, Control], Result], tasks: Sequence[Task], control: Control, rows: int
) -> list[Result]:
    """`work` for each task, in order, on threads that divide `control`'s cores and cache among them.

    `rows` is the total over all the fits that the tasks will make.
    """
    threads = min(len(tasks), control.n_jobs) if rows >= _PARALLEL_ROWS else 1
    done = 0

    def run(task: Task) -> Result:
        nonlocal done
        # Tasks overlap, so each reports the share finished and none of its own.
        share = done / len(tasks)
        span = 1 / len(tasks) if threads == 1 else 0.0
        part = control.part(None, share, share + span, n_jobs=control.n_jobs // threads)
        part.report(0)
        result = work(task, part)
        done += 1
        return result

    if threads <= 1:
        return [run(task) for task in tasks]
    import joblib

    try:
        return list(joblib.Parallel(threads, backend="threading", batch_size=1)(map(joblib.delayed(run), tasks)))
    except BaseException:
        control.abort()
        raise
