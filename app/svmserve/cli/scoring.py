"""Using a stored version: measuring it on a labelled file, and writing its page."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from svmcore.dialect import ReadOptions
from svmserve.cli.files import write
from svmserve.cli.flags import given, with_flags
from svmserve.cli.places import DataFile, Name, NameOrDefault, Url, Version, place, shown_url
from svmserve.cli.terminal import print_metrics, say, warn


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
