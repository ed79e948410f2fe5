"""How a served model is doing: the drift of its traffic, and its metrics once the true labels are known."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from svmcore.dialect import ReadOptions
from svmserve import summary
from svmserve.cli.flags import given, with_flags
from svmserve.cli.places import DataFile, Name, Url, Version, place, read_settings
from svmserve.cli.terminal import print_metrics, print_table, printable, warn

if TYPE_CHECKING:
    from svmserve.monitoring.reports import Disagreement, Drift

DRIFTED = 3
"""The exit status under --check. 1 and 2 are taken by errors."""

Since = Annotated[str | None, Option(metavar="TIME", help="The period's start: an ISO time, or an age such as 7d.")]
Until = Annotated[str | None, Option(metavar="TIME", help="The period's end (default: now).")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def monitor(
    model: Name,
    version: Version = "live",
    since: Since = None,
    until: Until = None,
    check: Annotated[bool, Option("--check", help=f"Exit with {DRIFTED} if anything has drifted.")] = False,
    url: Url = None,
    json: Json = False,
) -> None:
    """Compare the last day's traffic with the training data."""
    with place(url) as where:
        report = where.monitor(model, version, since=since, until=until)
    warn(report.warnings)
    if (canary := report.canary) and canary.failed:
        sides = f"versions {canary.live} and {canary.canary}"
        warn([f"one of {sides} refused {canary.failed:,} request(s) that the other took"])
    if canary and canary.dropped:
        warn([f"{canary.dropped:,} request(s) were too large or too many to be compared"])
    if report.unlogged:
        warn([f"the prediction log had to drop {report.unlogged:,} rows"])
    if json:
        print(report.model_dump_json())
    else:
        period = f"from {report.since:%Y-%m-%d %H:%M} to {report.until:%Y-%m-%d %H:%M} UTC"
        print(f"{report.model} version {report.version} scored {report.rows:,} rows {period}")
        if report.rows and (predictions := report.predictions):
            header = ["Column", "Drifted", "Statistic", "Missing", "Unseen", "Out of range"]
            compared = [one for one in report.columns if one.kind != "unused"]
            print_table(map(_cells, [*compared, predictions.model_copy(update={"name": "(predictions)"})]), header)
            print()
            mix = ([one.label, _share(one.traffic), _share(one.training)] for one in predictions.bins)
            print_table(mix, ["Prediction", "Traffic", "Held out"])
        if report.canary:
            print(f"\n{_disagreement(report.canary)}")
    if check and report.drifted:
        raise Exit(DRIFTED)


@with_flags(ReadOptions)
def feedback(
    file: DataFile,
    model: Name,
    ids: Annotated[str, Option(metavar="COLUMN", help="The ids that the rows were scored with.")],
    target: Annotated[str, Option(metavar="COLUMN", help="The true labels or numbers.")],
    since: Since = None,
    until: Until = None,
    url: Url = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Measure each version on what it really answered, from a file of ids and true labels."""
    from svmcore.readers import read_table
    from svmcore.schema import labelled
    from svmcore.spec import REGRESSORS

    with place(url) as where:
        trained = where.download(model, "live" if "live" in where.model(model).aliases else "latest")
        reading = ReadOptions.parse(given({"missing": trained.spec.missing}) | given(flags))
        table = read_table(file, reading, limits=read_settings().limits(), expect=(ids, target))
        # Only the file says whether 1,250 is one and a quarter, and only the model whether 1.1 and 1.10 are two labels.
        known = labelled(table, target, classes=trained.classes, numeric=trained.report.type in REGRESSORS)
        assert known.y is not None
        named = table.take(known.table.rows).cells(ids)
        found = where.feedback(model, named, known.y.tolist(), since=since, until=until)
    warn([*known.notes, *found.warnings])
    warn(f"version {one.version}: {text}" for one in found.results for text in one.metrics.warnings)
    if json:
        print(found.model_dump_json())
        return
    print(printable(f"{found.matched:,} of {found.labels:,} ids have an answer from {model} in the log"))
    if found.results:
        print_metrics({one.version: one.metrics for one in found.results})


def _cells(drift: "Drift") -> list[str]:
    statistic = "-" if drift.statistic is None else f"{drift.statistic:.2f}"
    shares = map(_share, (drift.missing, drift.unseen, drift.out_of_range))
    return [drift.name, "yes" if drift.drifted else "no", statistic, *shares]


def _share(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _disagreement(canary: "Disagreement") -> str:
    sides = f"Versions {canary.live} and {canary.canary} were compared on {canary.rows:,} rows"
    if canary.mean_absolute_difference is not None:
        return f"{sides}, and differ by {summary.number(canary.mean_absolute_difference)} on average"
    return sides if canary.disagreement is None else f"{sides}, and disagree on {canary.disagreement:.1%}"
