"""Fits side by side: the folds of a validation, or the candidates of a search."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from svmcore import threads
from svmcore.control import Control

# Smaller fits spend most of their time in Python, where threads only take turns.
_PARALLEL_ROWS = 20_000
LEARNING_ROWS = 5000  # what learning a geometry costs, as the rows of a fit

Task = TypeVar("Task")
Result = TypeVar("Result")


def run_each(
    work: Callable[[Task, Control], Result], tasks: Sequence[Task], control: Control, rows: int
) -> list[Result]:
    """`work` for each task, in order, on threads that divide `control`'s cores and cache among them.

    `rows` is the total over all the fits that the tasks will make.
    """
    workers = min(len(tasks), control.n_jobs) if rows >= _PARALLEL_ROWS else 1
    results: dict[int, Result] = {}

    def run(number: int) -> None:
        # Tasks overlap, so each reports the share finished and none of its own.
        share = len(results) / len(tasks)
        span = 1 / len(tasks) if workers == 1 else 0.0
        part = control.part(None, share, share + span, n_jobs=control.n_jobs // workers)
        part.report(0)
        results[number] = work(tasks[number], part)

    threads.run(run, len(tasks), workers, control.abort)
    return [results[number] for number in range(len(tasks))]
