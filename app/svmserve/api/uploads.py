"""Labelled data and model files on their way in. Files go to disk as they arrive, and are gone after the request."""

import shutil
from pathlib import Path
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from svmcore.spec import TrainSpec
from svmserve.api.call import TEMPORARY, Call
from svmserve.api.intake import Upload
from svmserve.errors import Invalid
from svmserve.scoring import Body
from svmserve.scoring.parameters import repeatable
from svmserve.storage import disk_errors

FORM = "multipart/form-data"
MAX_FIELDS = 200
# With their number, this bounds the memory that a form's options take.
MAX_FIELD_BYTES = 256 * 1024


async def labelled_data(call: Call) -> Upload:
    """A form with `file` and options, or JSON with `instances`, `targets` and options."""
    if call.media_type == FORM.encode():
        return await _form(call)
    if call.media_type.startswith(b"text/csv"):
        raise Invalid("send the file in a form, beside its options: curl -F file=@data.csv -F target=COLUMN")
    return Upload(await call.body())


async def sent_file(call: Call) -> Body:
    """A file sent as the body itself, or as a form's `file`."""
    if call.media_type != FORM.encode():
        return await call.body("UPLOAD")
    upload = await _form(call)
    if upload.options:
        unknown = next(iter(upload.options))
        raise Invalid(f'unknown field "{unknown:.80}": send only file, and put promote in the query')
    return upload.content


async def _form(call: Call) -> Upload:
    bounds = {"max_files": 1, "max_fields": MAX_FIELDS, "max_part_size": MAX_FIELD_BYTES}
    try:
        with disk_errors(TEMPORARY):
            form = await MultiPartParser(Headers(scope=call.scope), call.chunks("UPLOAD"), **bounds).parse()
    except MultiPartException as error:
        raise Invalid(f"the form cannot be read ({error.message}): send one file and its options") from None
    try:
        files = form.getlist("file")
        if len(files) != 1 or not isinstance(file := files[0], UploadFile):
            raise Invalid("the form needs one file, in the field named file: with curl, -F file=@PATH")
        copy = call.temporary_file()
        with disk_errors(TEMPORARY):
            await run_in_threadpool(shutil.copyfileobj, file.file, copy, 2**20)
            copy.flush()
        name = "".join(filter(str.isprintable, file.filename or ""))[-200:] or "the upload"
        return Upload(Path(copy.name), name, _options(form))
    finally:
        await form.close()


def _options(form: FormData) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for name in form.keys() - {"file"}:
        values = [value for value in form.getlist(name) if value != ""]
        if len(values) > 1 and name not in repeatable(TrainSpec):
            raise Invalid(f"the form gives {name:.80} twice: give it once")
        if values:
            options[name] = values if len(values) > 1 else values[0]
    return options
