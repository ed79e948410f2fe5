"""Messages, tables and the progress bar. Results go to standard output, and all else to standard error."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol

from svmserve import summary

if TYPE_CHECKING:
    from svmcore.report import Metrics


class Step(Protocol):
    @property
    def stage(self) -> str: ...

    @property
    def fraction(self) -> float: ...


def printable(text: str) -> str:
    """Labels and column names come from files, and a control character among them would be a terminal command."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def warn(texts: Iterable[str]) -> None:
    for text in dict.fromkeys(texts):
        say(f"warning: {text}")


def print_table(rows: Iterable[Sequence[str]], header: Sequence[str] | None = None) -> None:
    """Aligned columns with one line a row however narrow the terminal, so that grep and cut work on them."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=header is not None)
    for title in header or ():
        table.add_column(Text(printable(title)))
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=100_000)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_metrics(results: "dict[int, Metrics]") -> None:
    """Versions side by side."""
    figures = [summary.metrics(metrics) for metrics in results.values()]
    rows = [["Rows", *(f"{metrics.rows:,}" for metrics in results.values()), ""]]
    for title in dict.fromkeys(title for own in figures for title in own):
        baseline = next(own[title].baseline or "" for own in figures if title in own)
        rows.append([title, *(own[title].value if title in own else "-" for own in figures), baseline])
    print_table(rows, ["", *(f"Version {number}" for number in results), "Baseline"])


@contextmanager
def progress_bar() -> Iterator[Callable[[Step], None]]:
    """A callback that draws a bar on a terminal, and elsewhere writes a line for each stage."""
    if not sys.stderr.isatty():
        stages: set[str] = set()

        def write(step: Step) -> None:
            if step.stage not in stages:
                stages.add(step.stage)
                say(f"{step.fraction:4.0%} {step.stage}")

        yield write
        return
    from rich import progress
    from rich.console import Console

    stage = progress.TextColumn("{task.description:10}", markup=False)
    columns = stage, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=5) as bar:
        task = bar.add_task("start", total=1)
        yield lambda step: bar.update(task, description=step.stage, completed=step.fraction)
