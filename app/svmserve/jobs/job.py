"""The records of a job that the queue stores, and that a worker and its child exchange."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field

from svmcore.report import Report
from svmserve.records import ENDED, Job, JobProgress, Status
from svmserve.registry import Published

__all__ = ["Job", "JobProgress", "JobRequest", "Message", "Order", "Outcome", "QueueStats", "Status", "Totals"]

COMPILING = "compiling for this machine, up to a minute"


class Tally(BaseModel):
    """The jobs that ended one way: their seconds from submission to end, and how many took at most each bound."""

    seconds: float = 0.0
    within: dict[str, int] = dict.fromkeys(("1.0", "5.0", "15.0", "60.0", "300.0", "900.0", "3600.0", "+Inf"), 0)

    @property
    def count(self) -> int:
        return self.within["+Inf"]

    def add(self, seconds: float) -> None:
        self.seconds += seconds
        for bound in self.within:
            self.within[bound] += seconds <= float(bound)


class Totals(BaseModel):
    """Every job that ended before `until`, in milliseconds since 1970. It is stored, so it outlives those jobs."""

    format: Literal[1] = 1
    until: int = 0
    ended: dict[str, Tally] = Field(default_factory=lambda: {status: Tally() for status in ENDED})


@dataclass(frozen=True)
class QueueStats:
    """The queue now, and every job that has ever ended, by status."""

    queued: int
    running: int
    workers: int
    ended: dict[str, Tally]


class JobRequest(BaseModel):
    """What a job is to do. A queued one must run in all later releases, hence the format number."""

    format: Literal[1] = 1
    model: str
    ticket: str = Field(pattern=r"^[0-9a-f]{32}$", description="Names the upload, and publishes at most one version.")
    file_name: str | None = Field(description='None if the upload is JSON: {"instances": ..., "targets": ...}.')
    options: dict[str, Any]
    promote: bool
    force: bool = False
    fingerprint: str | None = Field(description="The hash of all the above and the data, under an idempotency key.")

    @property
    def upload(self) -> str:
        return f"{self.ticket}.upload"


class Outcome(BaseModel):
    """How a job ended: with a version, with an error, or cancelled just before it could publish."""

    format: Literal[1] = 1
    version: int | None = None
    live: bool | None = None
    report: Report | None = None
    error: str | None = None
    cancelled: bool = False
    warnings: list[str] = []

    @classmethod
    def of(cls, published: Published, report: Report | None = None) -> "Outcome":
        return cls(version=published.version, live=published.live, warnings=list(published.warnings), report=report)


class Order(BaseModel):
    """From a worker to its child: do this job."""

    job: str
    request: JobRequest


class Message(BaseModel):
    """From a child to its worker: how far the job is, or how it ended."""

    progress: JobProgress | None = None
    outcome: Outcome | None = None
