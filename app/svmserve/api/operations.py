"""Liveness, readiness and metrics."""

import asyncio
from typing import Literal

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.responses import PlainTextResponse

from svmserve.api.gateway import FLUSH_SECONDS
from svmserve.api.service import Service, ServiceDep
from svmserve.errors import Unavailable

router = APIRouter(tags=["Operations"])


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Readiness(BaseModel):
    status: Literal["ready"] = "ready"
    damaged: int = Field(description="How many live models did not load at start. The log names them.")


def check_ready(service: Service) -> None:
    if reason := "it is shutting down" if service.stopping else service.not_ready:
        raise Unavailable(f"the server is not ready: {reason}")


@router.get("/health")
async def health() -> Health:
    """Whether the process answers."""
    return Health()


@router.get("/ready")
async def ready(service: ServiceDep) -> Readiness:
    """Whether to send it traffic. It is 503 until the live models are loaded and have scored a row."""
    check_ready(service)
    return Readiness(damaged=len(service.damaged))


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(service: ServiceDep) -> Response:
    """Metrics for Prometheus. They cover requests, latency and rows by model and version, and the job queue."""
    if service.counts.shared:
        await asyncio.sleep(2 * FLUSH_SECONDS)  # until the others have counted what they answered before this scrape
    counts = service.counts
    text = await run_in_threadpool(counts.exposition, counts.snapshot(), service.jobs, service.drift_metrics)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
