"""Using a stored version: scoring a file, measuring it on a labelled one, and writing its page."""

import sys
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Annotated, Any

from typer import Option

from svmcore.dialect import ReadOptions
from svmserve.cli.files import write
from svmserve.cli.flags import given, with_flags
from svmserve.cli.places import DataFile, Name, NameOrDefault, Url, Version, place, shown_url
from svmserve.cli.terminal import print_metrics, say, warn
from svmserve.errors import Invalid

_HELD_BYTES = 1 << 23


@with_flags(ReadOptions)
def predict(
    file: DataFile,
    model: NameOrDefault = None,
    version: Version = "live",
    scores: Annotated[bool, Option("--scores", help="Add the decision function's values.")] = False,
    probabilities: Annotated[bool, Option("--probabilities", help="Add each class's probability.")] = False,
    interval: Annotated[
        float | None, Option(metavar="0.9", help="Add a low and a high that hold this share of a regressor's targets.")
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Add how much each column gave to the score.")] = False,
    keep: Annotated[list[str] | None, Option(metavar="COLUMN", help="Copy an input column. It may repeat.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", dir_okay=False, help="Write to this file.")] = None,
    routing_key: Annotated[str | None, Option(metavar="KEY", help="Stay on one side of the model's canary.")] = None,
    ids: Annotated[
        str | None, Option(metavar="COLUMN", help="With --url: the column that names each row in the prediction log.")
    ] = None,
    url: Url = None,
    **flags: Any,
) -> None:
    """Score a file. Prints CSV with one row for each input row, in order."""
    from svmserve.spreadsheet import answer_columns, csv_header, csv_rows

    if output is not None and output.exists() and output.samefile(file):
        raise Invalid(f"--output {output} is the input file, which would be lost: choose another")
    if output is None and sys.stdout is None:
        raise Invalid("standard output is closed: open it, or give --output")
    if ids is not None and url is None:
        raise Invalid("--ids names the rows in a server's prediction log: give --url too, or use --keep")
    kind: Any = "predict_proba" if probabilities else "predict"
    # The answers wait on the disk, so that a bad row anywhere leaves nothing half written.
    with place(url) as where, SpooledTemporaryFile(_HELD_BYTES) as spool:
        for answers in where.score_batches(
            model,
            file,
            version,
            kind,
            scores=scores,
            keep=keep or (),
            interval=interval,
            explain=explain,
            routing_key=routing_key,
            **given(flags | {"ids": ids}),
        ):
            columns = answer_columns(answers)
            spool.write(b"" if spool.tell() else csv_header(list(columns)))
            spool.write(csv_rows(list(columns.values())))
        warn(answers.warnings)
        spool.seek(0)
        write(output or Path("/dev/stdout"), iter(partial(spool.read, _HELD_BYTES), b""))


@with_flags(ReadOptions)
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
    url: Url = None,
    json: Annotated[bool, Option("--json", help="Print every metric as JSON, by version.")] = False,
    **flags: Any,
) -> None:
    """Measure versions side by side on a labelled file."""
    with place(url) as where:
        results = where.evaluate(model, file, versions=version or ["live"], target=target, **given(flags))
    warn(f"version {number}: {text}" for number, metrics in results.items() for text in metrics.warnings)
    if json:
        print("{" + ", ".join(f'"{number}": {metrics.model_dump_json()}' for number, metrics in results.items()) + "}")
        return
    print_metrics(results)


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
    write(output, [report_page(model, found, aliases, trained, shown_url(url)).encode()])
    say(f"wrote {output}")
