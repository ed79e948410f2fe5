"""How a served model is doing: the drift of its traffic, and its metrics once the true labels are known."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool

from svmcore.report import Label
from svmserve.api.call import CallDep
from svmserve.api.examples import NEW_IDS, NEW_LABELS
from svmserve.api.openapi import json_body, takes
from svmserve.api.query import ModelPath, VersionQuery
from svmserve.api.service import ServiceDep
from svmserve.errors import Invalid
from svmserve.monitoring.feedback import join, plan
from svmserve.monitoring.periods import FORMS
from svmserve.monitoring.reports import Feedback, MonitorReport
from svmserve.records import LIVE
from svmserve.scoring import Body, Effort, bodies
from svmserve.scoring.effort import whole
from svmserve.settings import Settings

_EXAMPLE = {"ids": NEW_IDS, "targets": NEW_LABELS}

Until = Annotated[str | None, Query(description="The period's end, in the same forms (default: now).")]

router = APIRouter(prefix="/models", tags=["Monitoring"])


class TrueLabels(BaseModel):
    model_config = ConfigDict(extra="forbid")

    ids: list[str | int] = Field(min_length=1, description="As they were sent with the rows.")
    targets: list[Label | None] = Field(min_length=1, description="The true label or number of each id.")


@router.get("/{name}/monitor")
def monitor(
    service: ServiceDep,
    name: ModelPath,
    version: VersionQuery = LIVE,
    since: Annotated[
        str | None, Query(description=f"The period's start: {FORMS}. By default it is a day long.")
    ] = None,
    until: Until = None,
) -> MonitorReport:
    """See whether a version's traffic has drifted.

    Its inputs and predictions are compared with those of training. A request shows here within ten seconds.
    """
    return service.monitor.report(name, version, since, until)


@router.post("/{name}/feedback", openapi_extra=takes({"application/json": json_body(TrueLabels, _EXAMPLE)}))
async def feedback(
    call: CallDep,
    name: ModelPath,
    since: Annotated[str | None, Query(description=f"Judge only the answers given since: {FORMS}.")] = None,
    until: Until = None,
) -> Feedback:
    """Judge logged answers by their true labels.

    It needs a server that was started with `SVMSERVE_PREDICTION_LOG`, and rows that were scored with `ids`, as those
    in the example of [POST /predict](#/Scoring/predict) are. It stores nothing.
    """
    service = call.service
    await run_in_threadpool(service.cache.state, name)
    start, end, wait = plan(service.settings, since, until)
    body = await call.body()
    await asyncio.sleep(wait)
    found = await call.run(Effort.HEAVY, body, _joined, service.settings, name, body, start, end)
    if (log := service.recorder.log) and (failure := log.writing.failure):
        found.warnings.append(f"this process has {log.unwritten:,} answers that it cannot write to the log: {failure}")
    return found


def _joined(settings: Settings, name: str, body: Body, since: float, until: float) -> Feedback:
    remedy = 'send {"ids": [...], "targets": [...]}, or give a file to svmserve feedback'
    given = bodies.fields(whole(body), remedy)
    if given.keys() != TrueLabels.model_fields.keys():
        raise Invalid(f"the body has the fields {list(given)!r:.80}: {remedy}")
    return join(settings, name, given["ids"], given["targets"], since, until)
