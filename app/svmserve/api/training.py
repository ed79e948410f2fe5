"""/train and the jobs that it starts."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Response
from fastapi import Path as InPath
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from starlette.concurrency import run_in_threadpool

from svmcore.report import Label
from svmcore.spec import TrainSpec
from svmserve.api import intake
from svmserve.api.call import Call, CallDep
from svmserve.api.examples import LABELLED_ROWS, TRAINED
from svmserve.api.intake import Upload
from svmserve.api.openapi import example, form_body, json_body, takes
from svmserve.api.query import FORCE, PROMOTE, Offset, check_force
from svmserve.api.scoring import Row
from svmserve.api.service import ServiceDep
from svmserve.api.uploads import FORM, labelled_data
from svmserve.errors import Invalid, OutOfMemory
from svmserve.records import Job, Status
from svmserve.registry import check_name
from svmserve.scoring.effort import Effort, head_effort, size_of
from svmserve.settings import MIB

MAX_WAIT_SECONDS = 3600
CHECK_SECONDS = 10
# Checking JSON rows makes a Python object of every cell, which scoring does not.
CHECKED_IN_THREAD = MIB

_MODEL = "The name to publish the new version under."
_EXAMPLE = {"target": "species", "probability": True, "instances": LABELLED_ROWS}
_FILE = (
    "Your data: CSV, Excel, Parquet, JSON, ARFF, LIBSVM or NumPy. Name the column to learn in `target`, and leave the "
    "rest empty. To try it, save [flowers.csv](docs/assets/flowers.csv), whose target is `species`."
)

Wait = Annotated[
    float,
    Query(ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for the job to end.", openapi_examples=example(60)),
]
JobId = Annotated[str, InPath(description="The id from the answer to POST /train. The page /docs fills it in.")]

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
    openapi_extra=takes(
        {"application/json": json_body(Training, _EXAMPLE), FORM: form_body(Training, _FILE, intake.SUBMISSION)}
    ),
)
async def train(
    call: CallDep,
    response: Response,
    model: Annotated[str | None, Query(description=_MODEL, openapi_examples=example(TRAINED))] = None,
    promote: Annotated[bool | None, Query(description=PROMOTE)] = None,
    force: Annotated[bool | None, Query(description=FORCE)] = None,
    wait: Wait = 0,
    idempotency_key: Annotated[
        str | None, Header(max_length=255, description="Sending the same request again gives the same job.")
    ] = None,
) -> Job:
    """Upload data and train a new version.

    To send a file, change the list beside **Request body** to `multipart/form-data`. Training runs in the background,
    and the answer is its job. A model's first version goes live; a later one waits until you promote it.
    """
    if model is not None:
        check_name(model)
    if not idempotency_key:
        await run_in_threadpool(call.service.jobs.check_room)
    upload = await labelled_data(call)
    path, spec, in_body = await _checked(call, upload)
    if (name := _given_once("model", model, in_body, str)) is None:
        raise Invalid("the model has no name: add ?model=NAME")
    promote = bool(_given_once("promote", promote, in_body, bool))
    force = bool(_given_once("force", force, in_body, bool))
    check_force(promote, force)
    job = await run_in_threadpool(
        call.service.jobs.submit,
        name, path, spec, file_name=upload.name, promote=promote, force=force, idempotency_key=idempotency_key,
    )  # fmt: skip
    # The data is stored, and the wait may be long.
    del upload
    await call.release()
    if wait and not job.ended:
        job = await call.unless_gone(call.service.watcher.wait(job.id, wait, job))
    response.status_code = 200 if job.ended else 202
    response.headers["Location"] = f"{call.scope.get('root_path', '')}/jobs/{job.id}"
    return job


@router.get("/jobs")
def list_jobs(
    service: ServiceDep,
    model: Annotated[str | None, Query(description="Only this model's jobs.")] = None,
    status: Annotated[Status | None, Query(description="Only the jobs in this state.")] = None,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=500, description="The page's size.")] = 50,
) -> JobPage:
    """List the jobs that are waiting, running or recently ended."""
    jobs = service.jobs.list(model, status, offset, limit + 1)
    return JobPage(jobs=jobs[:limit], next_offset=offset + limit if len(jobs) > limit else None)


@router.get("/jobs/{id}")
async def get_job(call: CallDep, id: JobId, wait: Wait = 0) -> Job:
    """Follow a job. It shows its status and progress, and at the end its report or its error."""
    if wait:
        return await call.unless_gone(call.service.watcher.wait(id, wait))
    return await run_in_threadpool(call.service.jobs.get, id)


@router.post("/jobs/{id}/cancel")
def cancel_job(service: ServiceDep, id: JobId) -> Job:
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


async def _checked(call: Call, upload: Upload) -> tuple[Path, TrainSpec, dict[str, Any]]:
    """The job's data and options, once what it would fail on at its start has been refused."""
    content, limits = upload.content, call.service.settings.limits()
    if upload.name is None:
        path = Path(call.temporary_file().name)
        effort = Effort.MODERATE if size_of(content) <= CHECKED_IN_THREAD else Effort.HEAVY
        return path, *await call.run(effort, content, intake.store_rows, upload, path, limits)
    assert isinstance(content, Path)
    spec, in_body = await run_in_threadpool(intake.split_options, upload.options)
    # The check only saves the caller a failed job. A head that is costly to reach is left to the job and its limits.
    with suppress(OutOfMemory, TimeoutError):
        async with asyncio.timeout(CHECK_SECONDS):
            await call.run(head_effort(content), content, intake.check_head, upload, spec, limits)
    return content, spec, in_body
