"""One process's part of the prediction log: answers wait in bounded memory, and a thread writes them as Parquet.

Writing every few seconds would leave tens of thousands of files a day, so a process joins its own small ones.
"""

import logging
import math
import os
import re
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from svmserve.errors import NotFound, ServiceError
from svmserve.monitoring.background import Repeated
from svmserve.monitoring.log_files import Labels, LogFile, LogRows, as_table, parquet_writer
from svmserve.monitoring.periods import DAY, HOUR, sweep_seconds
from svmserve.registry import Loaded, ModelCache, Registry
from svmserve.registry.state import NAME_PATTERN
from svmserve.settings import MIB
from svmserve.storage import DRAFT_PATTERN, open_store

logger = logging.getLogger(__name__)

WRITE_SECONDS = 2.0
MOST_BYTES = 64 * MIB
MOST_SPOOLS = 8
# So many files of one generation become one, while that is small in memory and short beside the retention.
_JOINED_FILES, _JOINED_BYTES, _JOINED_SECONDS = 16, 16 * MIB, 6 * HOUR

_Stream = tuple[str, int, Labels]


class _Written(NamedTuple):
    file: LogFile
    generation: int
    nbytes: int


@dataclass
class _Pending:
    """What is to be one file. It keeps its name through failures, so trying again cannot log a row twice."""

    stream: _Stream
    file: LogFile
    requests: list[LogRows] = field(default_factory=list)
    rows: int = 0


class PredictionLog:
    """`add` never waits for the store. `clock` gives the time in seconds."""

    def __init__(self, registry: Registry, cache: ModelCache, clock: Callable[[], float] = time.time) -> None:
        self._registry, self._cache, settings = registry, cache, registry.settings
        assert settings.prediction_log is not None
        self._store, self._days, self._clock = open_store(settings.prediction_log), settings.prediction_log_days, clock
        self._writer, self._serials = secrets.token_hex(6), count(1)
        self._arrived: deque[tuple[Loaded, LogRows, int]] = deque()
        self._pending: deque[_Pending] = deque()
        self._written: dict[_Stream, list[_Written]] = {}
        self._bytes = self._spools = self.unwritten = 0
        self._lock = threading.Lock()
        self.writing = Repeated("writing the prediction log", self.write, WRITE_SECONDS, at_stop=True)
        self.chores = [self.writing, Repeated("expiring the prediction log", self.expire, sweep_seconds(self._days))]

    def add(self, loaded: Loaded, request: LogRows, rows: int) -> bool:
        """Whether there was room for the request's rows."""
        with self._lock:
            if request.spool is None:
                # One request alone is let in whatever its size, which the limits on bodies bound.
                if self._bytes and self._bytes + request.nbytes > MOST_BYTES:
                    return False
                self._bytes += request.nbytes
            elif request.failed or self._spools >= MOST_SPOOLS or not _take_over(request):
                return False
            else:
                self._spools += 1
            self.unwritten += rows
            self._arrived.append((loaded, request, rows))
        if (request.spool or self._bytes > MOST_BYTES // 4) and not self.writing.failure:
            self.writing.hurry()
        return True

    def write(self) -> None:
        """Store all that waits. After a failure it goes on waiting."""
        self._gather()
        streams = set()
        while self._pending:
            self._store_one(one := self._pending[0])
            self._pending.popleft()
            streams.add(one.stream)
        for stream in streams:
            self._join(stream)
            # The deletion may have cleared the log while these rows were waiting here.
            if self._seems_deleted(*stream[:2]):
                del self._written[stream]
                self.forget_deleted(stream[0])

    def forget_deleted(self, model: str) -> None:
        """Remove a deleted model's files. Those of a single deleted version stay, so that it can still be judged.

        What a failing store keeps goes with a later `expire`.
        """
        with suppress(ServiceError):
            if last := self._registry.recorded(model).deleted_through:
                for file in LogFile.listed(self._store.objects(model)):
                    if file.version <= last:
                        self._store.delete(file.key(model))

    def close(self) -> None:
        """After the last `write`."""
        if self.unwritten:
            logger.error("the prediction log loses %d rows that could not be written", self.unwritten)
        waiting = [request for one in list(self._pending) for request in one.requests]
        for request in (*waiting, *(request for _, request, _ in list(self._arrived))):
            if request.spool:
                request.spool.unlink(missing_ok=True)

    def expire(self) -> None:
        """Remove the files past the retention, those of deleted models, and what a killed writer left behind."""
        now = self._clock()
        for model in self._store.folders():
            objects = self._store.objects(model) if re.fullmatch(NAME_PATTERN, model) else {}
            files, reached = LogFile.listed(objects), dict[tuple[int, str], int]()
            for file in sorted(files, key=lambda one: (one.first, -one.last)):
                joined = file.last <= reached.get(owner := (file.version, file.writer), 0)
                reached[owner] = max(file.last, reached.get(owner, 0))
                if joined or file.end < now - self._days * DAY:
                    self._store.delete(file.key(model))
            for name, when in objects.items():
                if re.fullmatch(DRAFT_PATTERN, name) and when < now - HOUR:
                    self._store.delete(f"{model}/{name}")
            if files:
                self.forget_deleted(model)

    def _seems_deleted(self, model: str, version: int) -> bool:
        """By the cache, which does not keep the log waiting while the registry is down."""
        try:
            return version <= self._cache.state(model).deleted_through
        except ServiceError as error:
            return isinstance(error, NotFound)

    def _gather(self) -> None:
        growing: dict[Loaded, _Pending] = {}
        for _ in range(len(self._arrived)):
            loaded, request, rows = self._arrived.popleft()
            if request.spool or (one := growing.get(loaded)) is None:
                serial, stream = next(self._serials), (loaded.name, loaded.version, Labels.of(loaded.model))
                self._pending.append(
                    one := _Pending(stream, LogFile(loaded.version, 0, 0, self._writer, serial, serial))
                )
                growing |= {} if request.spool else {loaded: one}
            one.requests.append(request)
            one.rows += rows

    def _store_one(self, one: _Pending) -> None:
        (model, _, labels), times = one.stream, [request.time for request in one.requests]
        file = one.file._replace(start=int(min(times)), end=math.ceil(max(times)))
        if spool := one.requests[0].spool:
            self._store.put(file.key(model), spool)
            spool.unlink()
            self._written.pop(one.stream, None)  # a joined file's numbers must not span this one's
        else:
            self._put(one.stream, file, table := as_table(one.requests, labels))
            self._written.setdefault(one.stream, []).append(_Written(file, 0, table.nbytes))
        with self._lock:
            self._spools -= spool is not None
            self._bytes -= 0 if spool else sum(request.nbytes for request in one.requests)
            self.unwritten -= one.rows

    def _join(self, stream: _Stream) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        model, oldest = stream[0], self._clock() - min(_JOINED_SECONDS, self._days * DAY / 4)
        # Taken out, so that after a failure these files are left as they are.
        written = [one for one in self._written.pop(stream, ()) if one.file.start > oldest]
        while len(parts := written[-_JOINED_FILES:]) == _JOINED_FILES and parts[0].generation == parts[-1].generation:
            contents = [self._store.read(one.file.key(model)) for one in parts if _fits(parts)]
            if not contents or None in contents:
                break
            files = [one.file for one in parts]
            start, end = min(one.start for one in files), max(one.end for one in files)
            file = files[0]._replace(start=start, end=end, last=files[-1].last)
            tables = [pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False) for content in contents]
            self._put(stream, file, pa.concat_tables(tables).cast(stream[2].schema()))
            for one in files:
                self._store.delete(one.key(model))
            written[-_JOINED_FILES:] = [_Written(file, parts[0].generation + 1, sum(one.nbytes for one in parts))]
        self._written[stream] = written[-4 * _JOINED_FILES :]

    def _put(self, stream: _Stream, file: LogFile, table: Any) -> None:
        import pyarrow as pa

        with parquet_writer(sink := pa.BufferOutputStream(), stream[2]) as writer:
            writer.write_table(table)
        self._store.put(file.key(stream[0]), sink.getvalue().to_pybytes())


def _fits(parts: list[_Written]) -> bool:
    return sum(one.nbytes for one in parts) <= _JOINED_BYTES


def _take_over(request: LogRows) -> bool:
    """Give the request's file a name of the log's own, since the request removes the first when it ends."""
    assert request.spool is not None
    try:
        os.link(request.spool, kept := Path(f"{request.spool}.parquet"))
    except OSError:
        return False
    request.spool = kept
    return True
