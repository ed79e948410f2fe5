"""/preview: how /train would read a file, told from its first rows."""

import asyncio
import json
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from svmcore.data import Dialect, Table
from svmcore.data.cells import BadCell, level_text
from svmcore.errors import InputError
from svmcore.params import SvmType
from svmcore.readers import read_head, read_table
from svmcore.report import Label
from svmcore.schema import Schema, check_columns, infer
from svmcore.spec import TrainSpec
from svmserve.api import intake
from svmserve.api.call import CallDep
from svmserve.api.openapi import form_body, json_body, takes
from svmserve.api.submission import SUBMISSION, Submission
from svmserve.api.training import CHECK_SECONDS, Training
from svmserve.api.uploads import FORM, labelled_data
from svmserve.errors import OutOfMemory, TooLarge
from svmserve.scoring.effort import QUICK_BYTES, size_of
from svmserve.settings import Settings

MOST_COLUMNS = 500
_EXAMPLES = 5
_LETTERS = 60
_EXAMPLE = {"instances": [{"plan": "basic", "bill": 25}, {"plan": "pro", "bill": 80}], "targets": ["yes", "no"]}
_FILE = "The data. Of a text file, gzipped or not, the first 16 MiB are enough."
_COSTLY = "this file's first rows are costly to reach, so it has no preview: /train still reads it"

router = APIRouter(tags=["Training"])


class PreviewColumn(BaseModel):
    name: str
    kind: str = Field(description="numeric, category, text, date, time, duration, vector, unused, target or weight.")
    note: str = Field(description="Why it is unused, or what to know about its kind.")
    examples: list[str] = Field(description=f"Its first {_EXAMPLES} different cells, cut at {_LETTERS} characters.")


class Preview(BaseModel):
    """Training reads every row, so it may still find another kind, or leave out a column that would mislead it."""

    rows: int = Field(description="How many of the first rows were read.")
    dialect: Dialect
    width: int = Field(description="The number of columns.")
    columns: list[PreviewColumn] = Field(
        description=f"The first {MOST_COLUMNS}, and the last; none for LIBSVM's format."
    )
    type: SvmType | None = Field(default=None, description="The kind of SVM, once there is a target.")
    type_reason: str | None = None
    classes: list[Label] | None = None
    warnings: list[str] = Field(default=[], description="Among them, what training would refuse in these rows.")


@router.post(
    "/preview",
    openapi_extra=takes(
        {"application/json": json_body(Training, _EXAMPLE), FORM: form_body(Training, _FILE, SUBMISSION)}
    ),
)
async def preview(call: CallDep) -> Preview:
    """See how a file would be read. It takes the body of /train, with or without a target, and stores nothing."""
    upload = await labelled_data(call)
    if upload.name is None and size_of(upload.content) > QUICK_BYTES:
        raise TooLarge(f"a preview takes up to {QUICK_BYTES:,} bytes of JSON: send fewer rows, or a form with a file")
    effort = await run_in_threadpool(upload.checking_effort)
    try:
        async with asyncio.timeout(3 * CHECK_SECONDS):
            return await call.run(effort, upload.content, previewed, upload, call.service.settings)
    except (OutOfMemory, TimeoutError):
        raise TooLarge(_COSTLY) from None


def previewed(upload: intake.Upload, settings: Settings) -> Preview:
    from svmcore.training.dataset import gather

    source, targets, options = upload.decoded()
    spec, limits = Submission.of(settings, {}, options, source, targets is not None).spec, settings.limits()
    read = read_table if upload.name is None else read_head
    table = read(source, spec, name=upload.name, limits=limits, expect=() if spec.target is None else (spec.target,))
    if table is None:
        raise TooLarge(_COSTLY)
    check_columns(table, spec.target, spec.weight, needs_target=False, **spec.column_lists)
    roles = {table.find(key): role for role in ("target", "weight") if (key := getattr(spec, role)) is not None}
    found: dict[str, Any] = {"rows": len(table), "dialect": table.dialect, "width": table.width}
    schema, notes = None, table.notes
    if spec.target is not None or targets is not None or table.labels is not None or spec.type == "one_class":
        try:
            dataset = gather(table, targets, None, spec, limits)
            found |= {"type": dataset.type, "type_reason": dataset.type_reason, "classes": dataset.classes}
            schema, notes = dataset.schema, dataset.notes
        except InputError as error:  # the first rows of a sorted file may hold only one class
            notes += (str(error),)
    return Preview(**found, columns=_columns(table, roles, schema, spec), warnings=list(notes))


def _columns(table: Table, roles: dict[int, str], schema: Schema | None, spec: TrainSpec) -> list[PreviewColumn]:
    if table.labels is not None or table.sparse:
        return []
    if schema is None:
        lists = {name: [table.names[table.find(key)] for key in keys] for name, keys in spec.column_lists.items()}
        schema = infer(table.without(list(roles)), one_class=spec.type == "one_class", **lists)
    columns = []
    # The target of a wide table is often its last column.
    for j in sorted({*range(min(table.width, MOST_COLUMNS)), table.width - 1}):
        own = schema[j - sum(taken < j for taken in roles)]
        kind, note = (roles[j], "") if j in roles else (own.kind, own.note)
        cells = [_as_text(cell)[:_LETTERS] for cell in table.column(j).distinct[0][:_EXAMPLES]]
        columns.append(PreviewColumn(name=table.names[j], kind=kind, note=note, examples=cells))
    return columns


def _as_text(cell: object) -> str:
    try:
        return level_text(cell)
    except BadCell:  # a list, an object or bytes
        return json.dumps(cell, ensure_ascii=False, default=str)
