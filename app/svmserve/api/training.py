"""/train and the jobs that it starts."""

import asyncio
from contextlib import ExitStack
from pathlib import Path
from tempfile import NamedTemporaryFile
from time import monotonic
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Header, Query, Response
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from starlette.concurrency import run_in_threadpool

from svmcore.data import Limits
from svmcore.readers import read_head, read_table
from svmcore.report import Label
from svmcore.schema import check_columns
from svmcore.spec import TrainSpec
from svmserve.api.call import Call, CallDep
from svmserve.api.openapi import example, form_body, json_body, takes
from svmserve.api.query import FORCE, PROMOTE, Offset, check_force
from svmserve.api.scoring import Row
from svmserve.api.service import Service, ServiceDep
from svmserve.api.uploads import FORM, TEMPORARY, Upload, labelled_data
from svmserve.errors import Invalid, Unavailable
from svmserve.records import Job, Status
from svmserve.registry import check_name
from svmserve.storage import disk_errors

MAX_WAIT_SECONDS = 3600

_MODEL = "The name to publish the new version under."
_EXAMPLE = {
    "instances": [[1, 1], [1, 2], [2, 1], [2, 2], [5, 5], [5, 6], [6, 5], [6, 6]],
    "targets": ["low"] * 4 + ["high"] * 4,
    "kernel": "linear",
}

Wait = Annotated[float, Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the job to end.")]

router = APIRouter(tags=["Training"])


class Training(TrainSpec):
    """Rows to learn from, and the options."""

    instances: list[Row] = Field(min_length=1)
    targets: list[Label | None] | None = Field(None, description="A value for each row, unless target names a column.")
    model: str | None = Field(None, description=_MODEL)
    promote: bool = Field(False, description=PROMOTE)
    force: bool = Field(False, description=FORCE)


class JobPage(BaseModel):
    jobs: list[Job] = Field(description="Newest first.")
    next_offset: int | None = Field(description="The next page's offset; null on the last page.")


@router.post(
    "/train",
    status_code=202,
    response_description="The job is stored, and Location is where to follow it.",
    responses={200: {"model": Job, "description": "The job ended within `wait`: see its status."}},
    openapi_extra=takes({"application/json": json_body(Training, _EXAMPLE), FORM: form_body(Training)}),
)
async def train(
    call: CallDep,
    response: Response,
    model: Annotated[str | None, Query(description=_MODEL, openapi_examples=example("example"))] = None,
    promote: Annotated[bool | None, Query(description=PROMOTE)] = None,
    force: Annotated[bool | None, Query(description=FORCE)] = None,
    wait: Wait = 0,
    idempotency_key: Annotated[
        str | None, Header(max_length=255, description="Sending the same request again gives the same job.")
    ] = None,
) -> Job:
    """Train a new version in the background, from JSON rows or from a file."""
    if model is not None:
        check_name(model)
    if not idempotency_key:
        await run_in_threadpool(call.service.jobs.check_room)
    async with labelled_data(call) as upload:
        options = dict(upload.options)
        name = _given_once("model", model, options, str)
        if name is None:
            raise Invalid("the model has no name: add ?model=NAME")
        promote = bool(_given_once("promote", promote, options, bool))
        force = bool(_given_once("force", force, options, bool))
        check_force(promote, force)
        job = await run_in_threadpool(_submit, call.service, name, upload, options, promote, force, idempotency_key)
    # The data is stored, and the wait may be long.
    del upload
    call.release()
    call.service.tidy_when_idle()
    job = await _outcome(call, job, wait)
    response.status_code = 200 if job.ended else 202
    response.headers["Location"] = f"{call.scope.get('root_path', '')}/jobs/{job.id}"
    return job


@router.get("/jobs")
def list_jobs(
    service: ServiceDep,
    model: str | None = None,
    status: Status | None = None,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
) -> JobPage:
    """The jobs that are waiting, running or recently ended."""
    jobs = service.jobs.list(model, status, offset, limit + 1)
    return JobPage(jobs=jobs[:limit], next_offset=offset + limit if len(jobs) > limit else None)


@router.get("/jobs/{id}")
async def get_job(call: CallDep, id: str, wait: Wait = 0) -> Job:
    """A job's status and progress, then its report or its error."""
    return await _outcome(call, await run_in_threadpool(call.service.jobs.get, id), wait)


@router.post("/jobs/{id}/cancel")
def cancel_job(service: ServiceDep, id: str) -> Job:
    """Stop a job. One that has ended stays as it ended."""
    return service.jobs.cancel(id)


def _given_once(name: str, in_query: Any, options: dict[str, Any], kind: type) -> Any:
    """Take a value out of `options` that the query may give instead."""
    if (given := options.pop(name, None)) is None:
        return in_query
    try:
        value: Any = TypeAdapter(kind).validate_python(given)
    except ValidationError as error:
        raise Invalid(f"{name}={given!r:.80}: {error.errors()[0]['msg'].lower()}") from None
    if in_query is not None and in_query != value:
        raise Invalid(f"{name} is {in_query!r} in the query and {value!r:.80} in the body: give it once")
    return value


def _submit(
    service: Service, name: str, upload: Upload, options: dict[str, Any], promote: bool, force: bool, key: str | None
) -> Job:
    check_name(name)
    spec = TrainSpec.parse(options)
    _check_data(upload, spec, service.settings.limits())
    with ExitStack() as stack:
        if not isinstance(path := upload.source, Path):
            with disk_errors(TEMPORARY):
                path = Path(stack.enter_context(NamedTemporaryFile(prefix="svmserve-")).name)
                path.write_bytes(msgspec.json.encode({"instances": upload.source, "targets": upload.targets}))
        return service.jobs.submit(
            name, path, spec, file_name=upload.name, promote=promote, force=force, idempotency_key=key
        )


def _check_data(upload: Upload, spec: TrainSpec, limits: Limits) -> None:
    """Refuse now what the job would fail on at its start. Of a file, only the first rows are read."""
    from svmcore.training.dataset import gather

    expect = () if spec.target is None else (spec.target,)
    if isinstance(upload.source, Path):
        if (table := read_head(upload.source, spec, name=upload.name, limits=limits, expect=expect)) is None:
            return
    else:
        table = read_table(upload.source, spec, limits=limits)
        gather(table, upload.targets, None, spec, limits)
    needs_target = upload.targets is None and spec.type != "one_class"
    check_columns(table, spec.target, spec.weight, needs_target, **spec.column_lists)
    for column in (spec.group, spec.time):
        if column is not None:
            table.find(column)


async def _outcome(call: Call, job: Job, wait: float) -> Job:
    """The job once it has ended, or as it stands when `wait` is over, the client leaves or the server stops."""
    start = monotonic()
    left = asyncio.create_task(call.disconnected())
    try:
        while not (job.ended or call.service.stopping or left.done()) and (waited := monotonic() - start) < wait:
            await asyncio.sleep(min(0.025 + waited / 50, 0.25, wait - waited))
            job = await run_in_threadpool(call.service.jobs.get, job.id)
    except Unavailable:
        pass  # The job is stored all the same, and its client must learn its id.
    finally:
        left.cancel()
    return job
