"""`svmserve train`, whose flags are the fields of TrainSpec."""

import inspect
from typing import Annotated, Any

from pydantic.fields import FieldInfo
from typer import Option

from svmcore.spec import TrainSpec
from svmserve import summary
from svmserve.cli.places import DataFile, Name, Promote, Url, place
from svmserve.cli.terminal import print_table, progress_bar, warn
from svmserve.cli.versions import announce

Json = Annotated[bool, Option("--json", help="Print the version and its whole report as JSON.")]


def train(
    file: DataFile, model: Name, promote: Promote = False, url: Url = None, json: Json = False, **flags: Any
) -> None:
    """Train a new version of a model from a file."""
    options = {name: _value(flag) for name, flag in flags.items() if flag is not None}
    TrainSpec.parse(options)
    with place(url) as where, progress_bar() as progress:
        trained = where.train(model, file, promote=promote, progress=progress, **options)
    report = trained.report
    warn(report.warnings)
    if json:
        print(trained.model_dump_json(indent=2))
        return
    held_out = summary.metrics(report.validation).items() if report.validation else ()
    left_out = [("Left out", f"{column}: {reason}") for column, reason in report.left_out.items()]
    print_table([*summary.facts(report).items(), *((name, str(figure)) for name, figure in held_out), *left_out])
    announce(trained, url)


def _value(flag: str | bool | list[str]) -> Any:
    """A list's flag given once holds a comma-separated list; repeated, each is one name."""
    return flag[0] if isinstance(flag, list) and len(flag) == 1 else flag


def _flag(name: str, field: FieldInfo) -> inspect.Parameter:
    """Values stay text here: TrainSpec reads them, as it does a form's."""
    flag, text = "--" + name.replace("_", "-"), field.description or ""
    if field.annotation in (bool, bool | None):
        kind: Any = bool
        flag += f"/--no-{flag[2:]}"
    else:
        kind = list[str] if field.default == () else str
    shown = False if field.default in (None, ()) else str(field.default).lower()
    metavar = {bool: None, str: "VALUE"}.get(kind, "A,B")
    option = Option(flag, metavar=metavar, help=text, show_default=shown, rich_help_panel="Training options")
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


_own = list(inspect.signature(train).parameters.values())[:-1]
train.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [*_own, *(_flag(name, field) for name, field in TrainSpec.model_fields.items())]
)
