"""Labelled data and model files on their way in. Files go to disk as they arrive, and are gone after the request."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import IO, Any

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from svmcore.spec import COLUMN_LISTS
from svmserve.api.call import Call
from svmserve.errors import Invalid
from svmserve.scoring import bodies
from svmserve.storage import disk_errors

FORM = "multipart/form-data"
TEMPORARY = "the server's temporary folder"

_LIST_FIELDS = (*COLUMN_LISTS, "missing")


@dataclass(frozen=True)
class Upload:
    """`source` is a file or JSON rows. `name` is the user's name for the file: a label, never a path."""

    source: Path | list[Any]
    name: str | None
    targets: list[Any] | None
    options: dict[str, Any]


@asynccontextmanager
async def labelled_data(call: Call) -> AsyncIterator[Upload]:
    """A form with `file` and options, or JSON with `instances`, `targets` and options."""
    if call.media_type != FORM.encode():
        if call.media_type.startswith(b"text/csv"):
            raise Invalid("send the file in a form, beside its options: curl -F file=@data.csv -F target=COLUMN")
        yield await run_in_threadpool(_from_json, await call.body())
        return
    async with _form(call) as (form, file):
        with disk_errors(TEMPORARY), NamedTemporaryFile(prefix="svmserve-") as copy:
            await run_in_threadpool(shutil.copyfileobj, file.file, copy, 2**20)
            copy.flush()
            await file.close()
            name = "".join(filter(str.isprintable, file.filename or ""))[-200:] or "the upload"
            yield Upload(Path(copy.name), name, None, _options(form))


@asynccontextmanager
async def sent_file(call: Call) -> AsyncIterator[IO[bytes]]:
    """A file sent as the body itself, or as a form's `file`."""
    if call.media_type != FORM.encode():
        with disk_errors(TEMPORARY), TemporaryFile() as spool:
            async for chunk in call.upload():
                await run_in_threadpool(spool.write, chunk)
            spool.seek(0)
            yield spool
        return
    async with _form(call) as (form, file):
        if options := _options(form):
            raise Invalid(f'unknown field "{next(iter(options)):.80}": send only file, and put promote in the query')
        yield file.file


def _from_json(body: bytes) -> Upload:
    options = bodies.fields(body)
    if "instances" not in options:
        raise Invalid('the body has no instances: send {"instances": [...], "targets": [...]}, or a form with a file')
    rows, targets = bodies.row_list(options.pop("instances")), options.pop("targets", None)
    if targets is not None and not isinstance(targets, list):
        raise Invalid(f"targets is {targets!r:.80}: send a list with a value for each row, or name a column in target")
    return Upload(rows, None, targets, options)


@asynccontextmanager
async def _form(call: Call) -> AsyncIterator[tuple[FormData, UploadFile]]:
    try:
        with disk_errors(TEMPORARY):
            form = await MultiPartParser(Headers(scope=call.scope), call.upload(), max_files=1, max_fields=200).parse()
    except MultiPartException as error:
        raise Invalid(f"the form cannot be read ({error.message}): send one file and its options") from None
    try:
        files = form.getlist("file")
        if len(files) != 1 or not isinstance(files[0], UploadFile):
            raise Invalid("the form needs one file, in the field named file: with curl, -F file=@PATH")
        yield form, files[0]
    finally:
        await form.close()


def _options(form: FormData) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for name in form.keys() - {"file"}:
        values = [value for value in form.getlist(name) if value != ""]
        if len(values) > 1 and name not in _LIST_FIELDS:
            raise Invalid(f"the form gives {name:.80} twice: give it once")
        if values:
            options[name] = values if len(values) > 1 else values[0]
    return options
