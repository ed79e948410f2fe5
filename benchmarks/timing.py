"""Timing and table output for every benchmark."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
geometric_mean = statistics.geometric_mean


def median_seconds(work: Callable[[], object], repeats: int = 3, budget: float = float("inf")) -> float:
    """The median time of `work` over `repeats` runs, or over fewer once they have taken `budget` seconds."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def run_command(folder: str, *arguments: str) -> tuple[float, float]:
    """The seconds and peak megabytes of a `svmserve` command. A small process starts it: a child inherits a peak."""
    launch = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    launch += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    started, words = time.perf_counter(), [sys.executable, "-c", launch, sys.executable, "-m", "svmserve"]
    printed = subprocess.check_output([*words, *arguments], cwd=folder, text=True, stderr=subprocess.DEVNULL)
    return time.perf_counter() - started, int(printed.split()[-1]) / 1024


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(_cell(value) for value in row) + " |", flush=True)
    print()


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return "" if value is None else str(value)
