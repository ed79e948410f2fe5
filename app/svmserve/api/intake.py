"""The work on an upload: labelled rows, or a model file. It has no transport in it, so it can run in a subprocess."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from svmcore.data import Limits, ReadOptions, Table
from svmcore.model import Model
from svmcore.model.file import is_safetensors
from svmcore.readers import read_head, read_table
from svmcore.report import Metrics
from svmcore.schema import check_columns
from svmcore.spec import TrainSpec
from svmserve.api.submission import Submission
from svmserve.errors import Invalid
from svmserve.registry import Loaded, Published, Registry
from svmserve.scoring import bodies
from svmserve.scoring.effort import Body, Effort, head, head_effort, is_wide_json, size_of, whole
from svmserve.settings import MIB, Settings

# Of a JSON body that is too large for memory, this many rows are checked before the job is queued.
HEAD_ROWS = 1000
# Checking JSON rows makes a Python object of every cell, which scoring does not.
CHECKED_IN_THREAD = MIB


@dataclass(frozen=True)
class Upload:
    """A file with the user's `name` for it, which is a label and never a path. With no name, a JSON body."""

    content: Body
    name: str | None = None
    options: dict[str, Any] = field(default_factory=dict)

    def checking_effort(self) -> Effort:
        """Of finding the kinds of its columns: in a JSON body's rows, or in a file's first. It blocks."""
        if self.name is None:
            heavy = size_of(self.content) > CHECKED_IN_THREAD
        else:
            heavy = head_effort(self.content) is Effort.HEAVY
        return Effort.HEAVY if heavy or is_wide_json(head(self.content, CHECKED_IN_THREAD)) else Effort.MODERATE

    def decoded(self) -> tuple[Any, list[Any] | None, dict[str, Any]]:
        """The rows or the file, the targets if they come apart, and the options."""
        if self.name is not None:
            return self.content, None, self.options
        options = bodies.fields(whole(self.content))
        if "instances" not in options:
            raise Invalid(
                'the body has no instances: send {"instances": [...], "targets": [...]}, or a form with a file'
            )
        rows, targets = bodies.row_list(options.pop("instances")), options.pop("targets", None)
        if targets is not None and not isinstance(targets, list):
            raise Invalid(
                f"targets is {targets!r:.80}: send a list with a value for each row, or name a column in target"
            )
        return rows, targets, options


def store_rows(upload: Upload, path: Path, settings: Settings, query: dict[str, Any]) -> Submission:
    """Check a JSON body, write its rows to `path` as a job reads them, and return what it and the query ask for."""
    from svmcore.training.dataset import gather

    rows, targets, options = upload.decoded()
    submission = Submission.of(settings, query, options, rows, targets is not None)
    spec, limits = submission.spec, settings.limits()
    if isinstance(upload.content, bytes):
        gather(table := read_table(rows, spec, limits=limits), targets, None, spec, limits)
        _check_columns(table, spec, targets is None)
    elif not isinstance(rows[0], dict):  # a later object may be the first to have a column
        _check_columns(read_table(rows[:HEAD_ROWS], spec, limits=limits), spec, targets is None)
    # It must not create the file anew, which is gone if the caller has left.
    with path.open("r+b") as file:
        file.write(msgspec.json.encode({"instances": rows, "targets": targets}))
    return submission


def check_head(upload: Upload, spec: TrainSpec, limits: Limits) -> None:
    """Refuse now what a file's first rows show that its job would fail on."""
    expect = () if spec.target is None else (spec.target,)
    if (table := read_head(upload.content, spec, name=upload.name, limits=limits, expect=expect)) is not None:
        _check_columns(table, spec, True)


def _check_columns(table: Table, spec: TrainSpec, holds_target: bool) -> None:
    check_columns(table, spec.target, spec.weight, holds_target and spec.type != "one_class", **spec.column_lists)
    for column in (spec.group, spec.time):
        if column is not None:
            table.find(column)


def evaluate(loaded: Loaded, upload: Upload, limits: Limits) -> Metrics:
    source, targets, options = upload.decoded()
    known = ["target", *ReadOptions.model_fields]
    if unknown := options.keys() - known:
        raise Invalid(
            f'unknown option "{min(unknown):.80}": /evaluate takes {", ".join(known)}, and model in the query'
        )
    reading = {name: value for name, value in options.items() if name != "target"}
    target = TrainSpec.parse({"target": options.get("target")}).target
    return loaded.model.evaluate(source, targets, target=target, name=upload.name, limits=limits, **reading)


def publish(settings: Settings, name: str, content: Body, promote: bool, force: bool, note: str | None) -> Published:
    # What does not even start as a model file is refused on its start alone.
    start = head(content, 16)
    model = Model.from_bytes(whole(content) if is_safetensors(start) else start)
    return Registry(settings).publish(name, model, promote=promote, force=force, note=note)
