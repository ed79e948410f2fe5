"""Using a stored version: scoring a file, measuring it on a labelled one, and writing its page."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from svmserve import summary
from svmserve.cli.files import write
from svmserve.cli.places import DataFile, Header, Name, NameOrDefault, Url, Version, place, shown_url
from svmserve.cli.terminal import print_table, say, warn
from svmserve.errors import Invalid

if TYPE_CHECKING:
    from svmserve.results import Answers


def predict(
    file: DataFile,
    model: NameOrDefault = None,
    version: Version = "live",
    scores: Annotated[bool, Option("--scores", help="Add the decision function's values.")] = False,
    probabilities: Annotated[bool, Option("--probabilities", help="Add each class's probability.")] = False,
    keep: Annotated[list[str] | None, Option(metavar="COLUMN", help="Copy an input column. It may repeat.")] = None,
    header: Header = None,
    output: Annotated[Path | None, Option("--output", "-o", dir_okay=False, help="Write to this file.")] = None,
    url: Url = None,
) -> None:
    """Score a file. Prints CSV with one row for each input row, in order."""
    from svmcore.data import read_table
    from svmserve.cli.offline import Offline
    from svmserve.cli.spreadsheet import csv_blocks

    if output is not None and output.exists() and output.samefile(file):
        raise Invalid(f"--output {output} is the input file, which would be lost: choose another")
    with place(url) as where:
        if isinstance(where, Offline):
            table = rows = where.read(model, file, version, header)
        else:
            from svmserve.client.payloads import held

            rows = held(file)
            if keep:
                table = read_table(rows, header=header, expect=keep)
        kept = {table.names[j]: table.column(j).cells for j in (table.find(name) for name in keep or ())}
        first = where.score(model, rows, version, "predict_proba" if probabilities else "predict", header=header)
        columns: dict[str, Any] = {"prediction": first.predictions}
        if scores:
            margins = where.score(first.model, rows, first.version, "decision_function", header=header)
            columns |= _by_class("score", margins)
        if probabilities:
            columns |= _by_class("probability", first)
    # The notes name the titles that were skipped and the sheet that was read.
    if kept and (len(table) != len(columns["prediction"]) or not set(table.notes) <= set(first.warnings)):
        raise Invalid(
            "the server read the file differently, so --keep would not match its answers: "
            "add --header or --no-header, or save the table alone in a file"
        )
    warn(first.warnings)
    blocks = csv_blocks(_beside(kept, columns))
    if output is None:
        # Under PYTHONUNBUFFERED, sys.stdout.buffer drops in silence whatever one write could not place.
        with open(1, "wb", closefd=False) as stream:
            stream.writelines(blocks)
    else:
        write(output, b"".join(blocks))


def _beside(kept: dict[str, Any], answers: dict[str, Any]) -> dict[str, Any]:
    """The input's columns, under names that no other column has, and then the answers."""
    columns: dict[str, Any] = {}
    for name, cells in kept.items():
        free = name
        while free in answers or free in columns or (free != name and free in kept):
            free = f"input_{free}"
        columns[free] = cells
    return columns | answers


def _by_class(prefix: str, answers: "Answers") -> dict[str, Any]:
    assert answers.values is not None
    if answers.values.ndim == 1:
        return {prefix: answers.values}
    return {f"{prefix}_{summary.label(label)}": answers.values[:, j] for j, label in enumerate(answers.classes or ())}


def evaluate(
    file: DataFile,
    model: NameOrDefault = None,
    version: Annotated[
        list[str] | None,
        Option(
            "--version", "-v", metavar="VERSION", help="A number or an alias. Repeat it to compare (default: live)."
        ),
    ] = None,
    target: Annotated[str | None, Option(metavar="COLUMN", help="The true values (default: as in training).")] = None,
    header: Header = None,
    url: Url = None,
    json: Annotated[bool, Option("--json", help="Print every metric as JSON, by version.")] = False,
) -> None:
    """Measure versions side by side on a labelled file."""
    with place(url) as where:
        results = where.evaluate(model, file, versions=version or ["live"], target=target, header=header)
    warn(f"version {number}: {text}" for number, metrics in results.items() for text in metrics.warnings)
    if json:
        print("{" + ", ".join(f'"{number}": {metrics.model_dump_json()}' for number, metrics in results.items()) + "}")
        return
    figures = [summary.metrics(metrics) for metrics in results.values()]
    rows = [["Rows", *(f"{metrics.rows:,}" for metrics in results.values()), ""]]
    for title in dict.fromkeys(title for own in figures for title in own):
        baseline = next(own[title].baseline or "" for own in figures if title in own)
        rows.append([title, *(own[title].value if title in own else "-" for own in figures), baseline])
    print_table(rows, ["", *(f"Version {number}" for number in results), "Baseline"])


def report(
    model: Name,
    version: Version = "live",
    output: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="The file (default: NAME-VERSION.html).")
    ] = None,
    url: Url = None,
) -> None:
    """Write a version's console page to one HTML file."""
    from svmserve.console.pages import report_page

    with place(url) as where:
        found, aliases = where.version(model, version), where.model(model).aliases
        trained = where.download(model, found.version)
    output = output or Path(f"{model}-{found.version}.html")
    write(output, report_page(model, found, aliases, trained, shown_url(url)).encode())
    say(f"wrote {output}")
