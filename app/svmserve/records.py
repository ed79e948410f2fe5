"""The jobs, versions and events that a server reports and a client reads. They need no library of the server's."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from svmcore.report import Report
from svmserve.errors import Invalid

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
ENDED = ("succeeded", "failed", "cancelled")

LIVE = "live"
LATEST = "latest"
ROUTING_KEY = b"x-routing-key"
FILE_PATTERN = r"^[0-9a-f]{64}-[0-9a-f]{8}\.safetensors$"


class JobProgress(BaseModel):
    stage: str
    fraction: float = Field(description="The share of the whole job that is done, from 0 to 1.")


class Job(BaseModel):
    id: str
    model: str
    status: Status
    progress: JobProgress
    created: datetime
    started: datetime | None = None
    finished: datetime | None = None
    version: int | None = Field(default=None, description="The version that it published.")
    live: bool | None = Field(default=None, description="Whether that version went live.")
    report: Report | None = None
    error: str | None = Field(default=None, description="Why it failed.")
    warnings: list[str] = []

    @property
    def ended(self) -> bool:
        return self.status in ENDED


class Version(BaseModel):
    """What the log says of one version, which can be listed without opening its file."""

    model_config = ConfigDict(frozen=True)

    version: int
    created: datetime
    file: str = Field(pattern=FILE_PATTERN, description="The file's SHA-256, then a suffix of this version's own.")
    size: int = Field(description="The file's size in bytes.")
    type: str
    converged: bool
    job: str | None = Field(default=None, description="The job that trained it.")
    note: str | None = Field(default=None, description="What was said of it when it was trained.")

    @property
    def sha256(self) -> str:
        return self.file[:64]


class Canary(BaseModel):
    """A version on trial beside the live one."""

    model_config = ConfigDict(frozen=True)

    version: int
    share: float = Field(ge=0, le=1, description="The share of the requests for live that it answers; 0 is a shadow.")
    since: datetime = Field(description="When this version became the canary, at any share.")


def check_share(share: float) -> float:
    if not 0 <= share <= 1:
        raise Invalid(f"share={share:g}: give a number from 0 (a shadow) to 1, such as 0.1 for a tenth of the requests")
    return float(share)


def routing_key_bytes(key: str | float) -> bytes:
    """The key as its header carries it, so that every way of scoring puts it on the same side."""
    if isinstance(key, float) and key.is_integer():  # a frame's row has its integers as floats
        key = int(key)
    if not (text := str(key).strip()) or not text.isprintable():
        raise Invalid(f"the routing key {key!r:.80} is blank or holds a control character: give printable text")
    return text.encode()


@dataclass
class Comparison:
    """Sums over some requests that both the live version and its canary were to score."""

    rows: int = 0
    disagreeing: int = 0
    """The rows whose labels differ."""
    difference: float = 0.0
    """For regressors: the sum of the canary's predictions less the live version's."""
    absolute_difference: float = 0.0
    failed: int = 0
    """The requests that one of the two refused."""
    dropped: int = 0
    """The requests that were not compared, for want of time or room."""


class Event(BaseModel):
    """One change to a model."""

    model_config = ConfigDict(frozen=True)

    action: Literal[
        "publish", "alias", "unalias", "rollback", "delete", "delete_model", "cancel", "canary", "end_canary"
    ]
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    version: int | None = None
    alias: str | None = Field(default=None, description="The alias set or removed; live if a version went live.")
    share: float | None = Field(default=None, description="The share that a canary was given.")
    note: str | None = Field(default=None, description="A published version's note.")
