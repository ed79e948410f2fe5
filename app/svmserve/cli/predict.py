"""`svmserve predict`: scoring a file, or standard input, into a file of any of several formats."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from svmcore.dialect import ReadOptions
from svmserve.cli.flags import given, with_flags
from svmserve.cli.places import FORMATS_READ, NameOrDefault, Url, Version, place
from svmserve.cli.terminal import say, warn
from svmserve.errors import Invalid

_DASH, _STANDARD_OUTPUT = Path("-"), Path("/dev/stdout")
_FORMATS = "csv, tsv, jsonl, json or parquet"

Input = Annotated[
    Path | None,
    Argument(exists=True, dir_okay=False, allow_dash=True, help=f"{FORMATS_READ} With - or none, standard input."),
]
OutputFile = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        dir_okay=False,
        help=f"Write to this file, in the format of its suffix: {_FORMATS}, and perhaps .gz.",
    ),
]
Rejects = Annotated[
    Path | None, Option(dir_okay=False, help="Set bad rows aside in this file, with their reasons, and score the rest.")
]


@with_flags(ReadOptions)
def predict(
    file: Input = None,
    model: NameOrDefault = None,
    version: Version = "live",
    scores: Annotated[bool, Option("--scores", help="Add the decision function's values.")] = False,
    probabilities: Annotated[bool, Option("--probabilities", help="Add each class's probability.")] = False,
    interval: Annotated[
        float | None, Option(metavar="0.9", help="Add a low and a high that hold this share of a regressor's targets.")
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Add how much each column gave to the score.")] = False,
    with_version: Annotated[
        bool, Option("--with-version", help="Add the number of the version that answered.")
    ] = False,
    keep: Annotated[list[str] | None, Option(metavar="COLUMN", help="Copy an input column. It may repeat.")] = None,
    output: OutputFile = None,
    format: Annotated[str | None, Option(metavar="NAME", help=f"Write {_FORMATS}, whatever the output's name.")] = None,
    rejects: Rejects = None,
    routing_key: Annotated[str | None, Option(metavar="KEY", help="Stay on one side of the model's canary.")] = None,
    ids: Annotated[
        str | None, Option(metavar="COLUMN", help="With --url: the column that names each row in the prediction log.")
    ] = None,
    url: Url = None,
    **flags: Any,
) -> None:
    """Score a file. Prints CSV with one row for each input row, in order."""
    from svmserve.cli.outputs import Destination, ParquetCopier, RejectsFile, TableFile
    from svmserve.spreadsheet import answer_columns

    output = None if output == _DASH else output
    if output is None and sys.stdout is None:
        raise Invalid("standard output is closed: open it, or give --output")
    if ids is not None and url is None:
        raise Invalid("--ids names the rows in a server's prediction log: give --url too, or use --keep")
    files = {"the input file": Path("/dev/stdin") if file is None or file == _DASH else file}
    _check_apart(files | {"--output": output or _STANDARD_OUTPUT} | ({"--rejects": rejects} if rejects else {}))
    kind: Any = "predict_proba" if probabilities else "predict"
    asked: dict[str, Any] = {"scores": scores, "keep": keep or (), "interval": interval, "explain": explain}
    asked |= {"rejects": rejects is not None, "routing_key": routing_key, **given(flags | {"ids": ids})}
    with ExitStack() as stack:
        scored = stack.enter_context(TableFile(destination := Destination.named(output or _STANDARD_OUTPUT, format)))
        aside = rejects and stack.enter_context(RejectsFile(Destination.named(rejects)))
        where, source = stack.enter_context(place(url)), stack.enter_context(_readable(file))
        typed = keep and destination.format == "parquet" and ParquetCopier.reads(source)
        copier = stack.enter_context(ParquetCopier(source)) if typed else None
        for answers in where.score_batches(model, source, version, kind, **asked):
            shown = replace(answers, kept=copier.next_rows(answers.kept)) if copier else answers
            scored.add(answer_columns(shown, with_version=with_version))
            if aside:
                aside.add(answers.rejects)
        warn(answers.warnings)
        # The rejects go first: answers with gaps must never be there without the reasons.
        if aside:
            aside.finish()
            if aside.count == scored.rows:
                raise Invalid(f"no row could be scored: {rejects} has the reasons")
        scored.finish()
    if aside and aside.count:
        say(f"{aside.count:,} of {scored.rows:,} rows were set aside in {rejects}")
    say(f"scored with {answers.model} version {answers.version}")


def _check_apart(files: dict[str, Path]) -> None:
    for (first, one), (second, other) in combinations(files.items(), 2):
        # A terminal or /dev/null may well be all three.
        same = one.is_file() and other.exists() and one.samefile(other)
        if same or (not one.exists() and one.resolve() == other.resolve()):
            raise Invalid(f"{second} {other} is {first}, which would be lost: choose another")


@contextmanager
def _readable(file: Path | None) -> Iterator[Path]:
    """Standard input is copied to the disk, since Parquet and workbooks are read from their ends.

    The copy has no name, so that no rows are left behind by a command that is killed.
    """
    if file is not None and file != _DASH:
        yield file
        return
    if sys.stdin is None or (file is None and sys.stdin.isatty()):
        raise BadParameter("give a file to score, or pipe its rows in")
    with TemporaryFile() as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy)
        copy.seek(0)
        yield Path(f"/dev/fd/{copy.fileno()}")
