"""What the registry, the job queue and scoring raise. Each carries the HTTP status that stands for it."""


class ServiceError(Exception):
    """The message says what is wrong and what to do. `retry_after` is in seconds, where trying again can help."""

    status = 503
    retry_after: int | None = None


class NotFound(ServiceError):
    """No such model, version, alias or job."""

    status = 404


class Conflict(ServiceError):
    """The request is well formed, but the present state forbids it."""

    status = 409


class ReadOnly(Conflict):
    """The store does not take writes from this process."""


class Damaged(Conflict):
    """A stored file or record is missing, altered or of an unknown format."""


class LaterFormat(Damaged):
    """A later release wrote it, and can read it."""


class Revoked(Conflict):
    """The job was cancelled before it could publish."""


class TooLarge(ServiceError):
    """A request or its answer is past a limit on size."""

    status = 413


class OutOfMemory(TooLarge):
    """A request's work passed its limit on memory."""


class Unsupported(ServiceError):
    """A body in a wrapping that is not read."""

    status = 415


class Invalid(ServiceError):
    """A name or value that cannot be used."""

    status = 422


class QueueFull(ServiceError):
    """Too many jobs are waiting."""

    status = 429
    retry_after = 30


class Busy(ServiceError):
    """Too many large requests are waiting."""

    status = 429
    retry_after = 1


class Unavailable(ServiceError):
    """The database or the store cannot be reached."""

    retry_after: int | None = 5


class Misconfigured(Unavailable):
    """The database or the store refuses for a reason that waiting will not mend."""

    retry_after = None


class StorageFull(ServiceError):
    """The disk has no room."""

    status = 507
