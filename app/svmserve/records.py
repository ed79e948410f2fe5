"""The jobs, versions and events that a server reports and a client reads. They need no library of the server's."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from svmcore.report import Report

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
ENDED = ("succeeded", "failed", "cancelled")

LIVE = "live"
LATEST = "latest"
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

    @property
    def sha256(self) -> str:
        return self.file[:64]


class Event(BaseModel):
    """One change to a model."""

    model_config = ConfigDict(frozen=True)

    action: Literal["publish", "alias", "unalias", "rollback", "delete", "delete_model", "cancel"]
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    version: int | None = None
    alias: str | None = Field(default=None, description="The alias set or removed; live if a version went live.")
