"""Draw docs/speed.png from the tables in docs/benchmarks.md: `python -m benchmarks.chart`."""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parents[1] / "docs"


def ratios(page: str, first_title: str, column: int) -> dict[str, float]:
    """One column of the table whose header starts with `first_title`."""
    lines = page[page.index(f"| {first_title}") :].split("\n\n")[0].splitlines()[2:]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    return {row[0].removeprefix("JSON, "): float(row[column].rstrip("x")) for row in rows if "mean" not in row[0]}


def draw() -> None:
    page = (DOCS / "benchmarks.md").read_text()
    panels = {"Fit": ratios(page, "Fit: seconds", -2), "/predict, one core": ratios(page, "/predict, requests", -1)}
    figure = Figure((10, 4.4), layout="constrained")
    for axes, (title, values) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        names = sorted(values, key=values.__getitem__)
        bars = axes.barh(names, [values[name] - 1 for name in names], left=1, height=0.7, color="#0072b2")
        axes.bar_label(bars, [f"{values[name]:g}x" for name in names], padding=3)
        axes.set(title=title, xscale="log", xlim=(1, 100), xlabel="times faster than the best peer")
        axes.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.png", dpi=100)


if __name__ == "__main__":
    draw()
