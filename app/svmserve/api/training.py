"""/train and the jobs that it starts."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Response
from fastapi import Path as InPath
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from svmcore.report import Label
from svmcore.spec import TrainSpec
from svmserve.api import intake
from svmserve.api.call import Call, CallDep
from svmserve.api.examples import LABELLED_ROWS, TRAINED
from svmserve.api.intake import Upload
from svmserve.api.openapi import IRREVERSIBLE, example, form_body, json_body, takes
from svmserve.api.query import FORCE, PROMOTE, Offset, check_force
from svmserve.api.scoring import Row
from svmserve.api.service import ServiceDep
from svmserve.api.submission import SUBMISSION, Submission
from svmserve.api.uploads import FORM, labelled_data
from svmserve.errors import Invalid, OutOfMemory
from svmserve.records import Job, Status
from svmserve.registry import check_name

MAX_WAIT_SECONDS = 3600
CHECK_SECONDS = 10

_MODEL = "The name to publish the new version under."
_LIKE = "A version of this model, such as live, whose options are inherited. Those that are given win."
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
    like: str | int | None = Field(None, description=_LIKE)


class JobPage(BaseModel):
    jobs: list[Job] = Field(description="Newest first.")
    next_offset: int | None = Field(description="The next page's offset; null on the last page.")


@router.post(
    "/train",
    status_code=202,
    response_description="The job is stored, and Location is where to follow it.",
    responses={200: {"model": Job, "description": "The job ended within `wait`: see its status."}},
    openapi_extra=takes(
        {"application/json": json_body(Training, _EXAMPLE), FORM: form_body(Training, _FILE, SUBMISSION)}
    ),
)
async def train(
    call: CallDep,
    response: Response,
    model: Annotated[str | None, Query(description=_MODEL, openapi_examples=example(TRAINED))] = None,
    promote: Annotated[bool | None, Query(description=PROMOTE)] = None,
    force: Annotated[bool | None, Query(description=FORCE)] = None,
    like: Annotated[str | None, Query(description=_LIKE)] = None,
    wait: Wait = 0,
    idempotency_key: Annotated[
        str | None,
        Header(alias="Idempotency-Key", max_length=255, description="With the same key, a retry gives the same job."),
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
    path, asked = await _checked(call, upload, {"model": model, "promote": promote, "force": force, "like": like})
    if asked.model is None:
        raise Invalid("the model has no name: add ?model=NAME")
    check_force(asked.promote, asked.force)
    job = await run_in_threadpool(
        call.service.jobs.submit, asked.model, path, asked.spec, file_name=upload.name,
        promote=asked.promote, force=asked.force, idempotency_key=idempotency_key, asked=asked.asked,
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


@router.post("/jobs/{id}/cancel", openapi_extra=IRREVERSIBLE)
def cancel_job(service: ServiceDep, id: JobId) -> Job:
    """Stop a job. One that has ended stays as it ended."""
    return service.jobs.cancel(id)


async def _checked(call: Call, upload: Upload, query: dict[str, Any]) -> tuple[Path, Submission]:
    """The job's data and options, once what it would fail on at its start has been refused."""
    content, settings = upload.content, call.service.settings
    effort = await run_in_threadpool(upload.checking_effort)
    if upload.name is None:
        path = Path(call.temporary_file().name)
        return path, await call.run(effort, content, intake.store_rows, upload, path, settings, query)
    assert isinstance(content, Path)
    asked = await run_in_threadpool(Submission.of, settings, query, upload.options, content)
    # The check only saves the caller a failed job. A head that is costly to reach is left to the job and its limits.
    with suppress(OutOfMemory, TimeoutError):
        async with asyncio.timeout(CHECK_SECONDS):
            await call.run(effort, content, intake.check_head, upload, asked.spec, settings.limits())
    return content, asked
