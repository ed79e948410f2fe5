"""A report's tables: the confusion matrix, the thresholds and the tuning heat map."""

from dataclasses import dataclass

from svmcore.report import Candidate, Metrics, Report, ThresholdMetrics, Tuning
from svmserve import summary

_MOST_CLASSES = 30


@dataclass(frozen=True)
class Cell:
    """`shade` runs from 0 to 1. `kind` is a CSS class: wrong, best or dropped."""

    text: str = ""
    shade: float = 0.0
    kind: str = ""


@dataclass(frozen=True)
class HeatMap:
    row_title: str
    column_title: str
    row_labels: list[str]
    column_labels: list[str]
    cells: list[list[Cell]]
    caption: str


def confusion(metrics: Metrics) -> HeatMap | None:
    matrix, classes = metrics.confusion_matrix, metrics.per_class
    if not matrix or not classes or len(matrix) != len(classes) or len(classes) > _MOST_CLASSES:
        return None
    cells = [
        [
            Cell(summary.number(count), (count / sum(row)) ** 0.6, "wrong" * (i != j)) if count > 0 else Cell("·")
            for j, count in enumerate(row)
        ]
        for i, row in enumerate([max(0.0, count) for count in row] for row in matrix)
    ]
    labels = [summary.label(one.label) for one in classes]
    return HeatMap(
        "true", "predicted", labels, labels, cells, "Held-out rows, shaded by their share of each true class."
    )


def thresholds(report: Report) -> list[ThresholdMetrics]:
    """The report's table, with a row for the threshold in use, which its other metrics were measured at."""
    validation = report.validation
    if not validation or not validation.thresholds:
        return []
    rows = {one.threshold: one for one in validation.thresholds}
    if report.threshold and (matrix := validation.confusion_matrix) and len(classes := validation.per_class or []) == 2:
        at = int(classes[1].label == report.positive)
        rows[report.threshold.probability] = ThresholdMetrics(
            threshold=report.threshold.probability,
            precision=classes[at].precision,
            recall=classes[at].recall or 0,
            flagged=sum(row[at] for row in matrix) / sum(map(sum, matrix)),
        )
    return [rows[threshold] for threshold in sorted(rows)]


def search(tuning: Tuning) -> HeatMap | None:
    """The first two searched options span the map. Over any third, a cell shows its best."""
    scored = [(one, one.score) for one in tuning.grid if one.score is not None and one.parameters]
    names = [name for name in ("C", "nu", "gamma", "epsilon") if any(name in one.parameters for one, _ in scored)]
    if not names:
        return None
    down, across = names[:2] if len(names) > 1 else ("", names[0])
    best: dict[tuple[float, float], tuple[Candidate, float]] = {}
    for one, score in sorted(scored, key=lambda pair: (pair[0].parameters == tuning.best, pair[0].folds, pair[1])):
        best[one.parameters.get(down, 0), one.parameters.get(across, 0)] = one, score
    rows, columns = (sorted(set(values)) for values in zip(*best, strict=True))
    every = sorted({score for _, score in best.values()})
    finished = sorted({score for one, score in best.values() if one.folds >= tuning.folds})

    def cell(place: tuple[float, float]) -> Cell:
        if place not in best:
            return Cell()
        one, score = best[place]
        text = f"{score:.3f}" if 0.1 <= abs(score) < 10 else summary.number(score)
        if one.parameters == tuning.best:
            return Cell(text, 1, "best")
        # By rank: a few hopeless candidates would otherwise take up the whole scale.
        if one.folds >= tuning.folds:
            return Cell(text, 0.15 + 0.75 * ((finished.index(score) + 1) / len(finished)) ** 2)
        return Cell(text, 0.35 * ((every.index(score) + 1) / len(every)) ** 2, "dropped")

    measured = (
        f"Mean {tuning.metric} over {tuning.folds} folds" if tuning.folds > 1 else f"{tuning.metric} on one split"
    )
    caption = f"{measured} of {tuning.rows:,} rows. The choice is outlined."
    if any(one.folds < tuning.folds for one, _ in best.values()):
        caption += " Grey candidates were dropped early, so their scores come from fewer rows and do not compare."
    if len(names) > 2:
        caption += f" Each cell has its best {names[2]}."
    row_labels = [summary.number(value) if down else "" for value in rows]
    column_labels = [f"{value:.2g}" if value < 10 else summary.number(value) for value in columns]
    cells = [[cell((row, column)) for column in columns] for row in rows]
    return HeatMap(down, across, row_labels, column_labels, cells, caption)
