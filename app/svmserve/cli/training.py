"""`svmserve train`, whose flags are the fields of TrainSpec."""

from typing import Annotated, Any

from typer import Option

from svmcore.spec import Overrides, TrainSpec
from svmserve import summary
from svmserve.cli.flags import given, with_flags
from svmserve.cli.places import DataFile, Force, Name, Promote, Url, place
from svmserve.cli.terminal import print_table, progress_bar, warn
from svmserve.cli.versions import announce, conclude

Like = Annotated[
    str | None,
    Option(metavar="VERSION", help="Inherit this version's options, such as live's. A flag wins, and null unsets one."),
]
Json = Annotated[bool, Option("--json", help="Print the version and its whole report as JSON.")]


@with_flags(TrainSpec)
def train(
    file: DataFile,
    model: Name,
    promote: Promote = False,
    force: Force = False,
    like: Like = None,
    url: Url = None,
    json: Json = False,
    **flags: Any,
) -> None:
    """Train a new version of a model from a file."""
    options = given(flags)
    check = TrainSpec.parse if like is None else Overrides.parse_given
    check(options)
    with place(url) as where, progress_bar() as progress:
        trained = where.train(model, file, promote=promote, force=force, progress=progress, like=like, **options)
    report = trained.report
    warn(report.warnings)
    if json:
        print(trained.model_dump_json(indent=2))
        conclude(trained, promote)
        return
    held_out = summary.metrics(report.validation).items() if report.validation else ()
    left_out = [("Left out", f"{column}: {reason}") for column, reason in report.left_out.items()]
    print_table([*summary.facts(report).items(), *((name, str(figure)) for name, figure in held_out), *left_out])
    announce(trained, promote, url)
