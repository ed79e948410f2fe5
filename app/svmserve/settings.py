"""Every setting, read from SVMSERVE_* environment variables."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

if TYPE_CHECKING:
    from svmcore.data import Limits

MIB = 2**20
GIB = 2**30


class Settings(BaseSettings):
    """Sizes take a number of bytes or a unit, as in `64MiB`. An empty variable counts as unset."""

    model_config = SettingsConfigDict(
        env_prefix="SVMSERVE_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    models: str = "models"
    uploads: str = "var/uploads"
    database_url: str = Field(default="sqlite:///var/jobs.sqlite", repr=False)

    api_key: SecretStr | None = None
    admin_key: SecretStr | None = None
    auth: Literal["on", "off"] = "on"
    root_path: str = ""
    cors_origins: str = ""
    default_model: str | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    cache_bytes: ByteSize = ByteSize(2 * GIB)
    refresh_seconds: PositiveFloat | None = None

    monitoring: Literal["on", "off"] = "on"
    monitoring_store: str | None = None
    monitoring_days: PositiveFloat = 90
    prediction_log: str | None = None
    prediction_log_days: PositiveFloat = 30

    max_body_bytes: ByteSize = ByteSize(32 * MIB)
    max_pending_bytes: ByteSize = ByteSize(256 * MIB)
    request_memory_bytes: ByteSize | None = None
    silence_seconds: PositiveFloat = 30
    max_upload_bytes: ByteSize = ByteSize(2 * GIB)
    max_unpacked_bytes: ByteSize = ByteSize(8 * GIB)
    max_rows: PositiveInt = 20_000_000
    max_columns: PositiveInt = 100_000
    max_classes: PositiveInt = 1_000
    max_outputs: PositiveInt = 10_000_000
    max_queue: PositiveInt = 100

    job_max_time: PositiveFloat = 3600
    job_grace_seconds: PositiveFloat = 120
    job_memory_bytes: ByteSize | None = None
    job_priority: Literal["idle", "normal"] = "normal"
    job_retention_days: PositiveFloat = 30
    worker_timeout: PositiveFloat = 15
    worker_probes: Path | None = None

    @field_validator("models", "uploads", "monitoring_store", "prediction_log")
    @classmethod
    def _folder_or_bucket(cls, location: str | None) -> str | None:
        if location and "://" in location and not location.startswith("s3://"):
            raise ValueError("expected a folder or s3://bucket/prefix")
        return location

    @field_validator("database_url")
    @classmethod
    def _sqlite_or_postgresql(cls, url: str) -> str:
        if not url.startswith(("sqlite:///", "postgresql://", "postgres://")):
            raise ValueError("expected sqlite:///path or postgresql://user:password@host/database")
        return url

    @field_validator("api_key", "admin_key")
    @classmethod
    def _as_a_header_carries_it(cls, key: SecretStr | None) -> SecretStr | None:
        """A key read from a file often ends in a line break, which no client could send."""
        if key and not _listed((key := SecretStr(key.get_secret_value().strip())).get_secret_value()):
            raise ValueError("the key is only blanks: give a key, or unset it")
        return key

    @field_validator("root_path")
    @classmethod
    def _one_leading_slash(cls, path: str) -> str:
        return f"/{path.strip('/')}".rstrip("/")

    @field_validator("cors_origins")
    @classmethod
    def _origins_as_browsers_send_them(cls, origins: str) -> str:
        for origin in _listed(origins):
            if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/*\sA-Z]+", origin):
                raise ValueError(f"{origin!r} is no origin: write it as https://app.example.com, with no path")
        return origins

    @property
    def api_keys(self) -> list[str]:
        return _listed(self.api_key.get_secret_value()) if self.api_key else []

    @property
    def admin_keys(self) -> list[str]:
        return _listed(self.admin_key.get_secret_value()) if self.admin_key else []

    @property
    def origins(self) -> list[str]:
        return _listed(self.cors_origins)

    @property
    def request_memory(self) -> int:
        """Python's objects for JSON rows take up to about 30 times the room of their text."""
        return self.request_memory_bytes or max(GIB, 48 * self.max_body_bytes)

    @property
    def trust_seconds(self) -> float:
        """How long a server trusts what it read from the registry, and so how long a writer waits before it answers."""
        return self.refresh_seconds or (2.0 if self.models.startswith("s3://") else 0.2)

    @property
    def sqlite_path(self) -> Path | None:
        path = self.database_url.removeprefix("sqlite:///")
        return None if path == self.database_url else Path(path).absolute()

    def for_child(self) -> bytes:
        """These settings as one line of JSON for a process that trains, which needs no keys."""
        return self.model_dump_json(exclude={"api_key", "admin_key"}).encode()

    def limits(self) -> "Limits":
        """The limits on data, in the form that svmcore's readers take."""
        from svmcore.data import Limits

        return Limits(
            rows=self.max_rows, columns=self.max_columns, classes=self.max_classes, bytes=self.max_unpacked_bytes
        )


def _listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]
