"""One JSON log line for each request. It holds no keys, query strings, bodies or error details."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import msgspec

# A pipe keeps a write of up to 4,096 bytes in one piece, so lines from several workers never interleave.
_LINES_PER_WRITE = 8
_STDERR = 2

_encode_lines = msgspec.json.Encoder().encode_lines
_requests = logging.getLogger("svmserve.requests")


class Served(msgspec.Struct, omit_defaults=True, gc=False):
    """One answered request, as its log line has it. `route` is a path template, or empty where none matched."""

    time: datetime
    level: str
    message: str
    request_id: str
    method: str
    route: str
    status: int
    microseconds: int
    model: str | None = None
    version: int | None = None
    rows: int | None = None
    unlogged: int | None = None


def log_requests(batch: Sequence[Served]) -> None:
    """Write request lines directly: the logging module would take a fifth of a one-row prediction's time."""
    if not _requests.isEnabledFor(logging.INFO):
        return
    with suppress(OSError):
        for start in range(0, len(batch), _LINES_PER_WRITE):
            os.write(_STDERR, _encode_lines(batch[start : start + _LINES_PER_WRITE]))
