"""One request, cut down to what the routes use: a one-row prediction has no time for more."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from random import randbytes
from tempfile import NamedTemporaryFile
from typing import IO, Annotated, Any, Literal, TypeVar

import msgspec
from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from svmserve.api.service import Service
from svmserve.errors import Busy, TooLarge, Unsupported
from svmserve.records import ROUTING_KEY
from svmserve.registry import ModelState, routed
from svmserve.scoring.effort import MODERATE_BYTES, QUICK_BYTES, Body, Effort, size_of, whole
from svmserve.settings import MIB
from svmserve.storage import disk_errors

TEMPORARY = "the server's temporary folder"
# Where a request's scope holds the key that was drawn for it. A second draw would skew the canary's share.
DRAWN_KEY = "svmserve.routing_key"

T = TypeVar("T")
Limit = Literal["BODY", "UPLOAD"]


class Call(msgspec.Struct):
    """`path` is without the proxy's prefix. A route sets `model`, `version` and `rows` for the log and the metrics."""

    service: Service
    scope: Scope
    receive: Receive
    headers: dict[bytes, bytes]
    path: str
    id: str
    model: str | None = None
    version: int | None = None
    rows: int | None = None
    unlogged: int | None = None
    """The rows that the prediction log had no room for."""
    held: int = 0
    """The bytes of the body that are in memory. They count against the server's limit until `release`."""
    files: tuple[IO[bytes], ...] = ()
    with_canary: ModelState | None = None
    """The model's state, if this call asked it for `live` while it had a canary."""

    def route(self, state: ModelState) -> str:
        """The `Router` for this call."""
        self.with_canary = state
        return routed(
            state, self.headers.get(ROUTING_KEY, b"").strip() or self.scope.setdefault(DRAWN_KEY, randbytes(8))
        )

    @property
    def media_type(self) -> bytes:
        return self.headers.get(b"content-type", b"").partition(b";")[0].strip().lower()

    def check_headers(self, limit: Limit) -> int:
        """Refuse a body on its headers alone. Returns the most bytes that it may have."""
        settings = self.service.settings
        most = settings.max_body_bytes if limit == "BODY" else settings.max_upload_bytes
        if int(self.headers.get(b"content-length", 0)) > most:
            raise _too_large(most, limit)
        if self.headers.get(b"content-encoding", b"identity") != b"identity":
            raise Unsupported("the body has a Content-Encoding: send it as it is (a gzip file needs no header)")
        return most

    async def chunks(self, limit: Limit) -> AsyncGenerator[bytes, None]:
        most, size, more = self.check_headers(limit), 0, True
        while more:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunk, more = message.get("body", b""), message.get("more_body", False)
            if (size := size + len(chunk)) > most:
                raise _too_large(most, limit)
            yield chunk

    async def body(self, limit: Limit = "BODY") -> Body:
        """The whole body: in memory if it is of moderate size, or else in a temporary file."""
        chunks, size, file = [], 0, None
        large = int(self.headers.get(b"content-length", 0)) > MODERATE_BYTES
        async for chunk in self.chunks(limit):
            chunks.append(chunk)
            size += len(chunk)
            if not (large := large or size > MODERATE_BYTES):
                self._hold(len(chunk))
            elif size >= MIB:
                file = await self._spool(file, chunks)
                chunks, size = [], 0
        return Path((await self._spool(file, chunks)).name) if large else b"".join(chunks)

    async def short_body(self) -> bytes:
        """A body of a few fields, which the event loop decodes."""
        if size_of(body := await self.body()) > QUICK_BYTES:
            raise TooLarge(f"the body is over this route's limit of {QUICK_BYTES:,} bytes: send only its fields")
        return whole(body)

    def temporary_file(self) -> IO[bytes]:
        """An empty file with a name, which is removed at `release`."""
        with disk_errors(TEMPORARY):
            file = NamedTemporaryFile(prefix="svmserve-")  # noqa: SIM115
        self.files += (file,)
        return file

    async def run(self, effort: Effort, body: Body, function: Callable[..., T], *arguments: Any) -> T:
        """Do the work on `body` away from the event loop, for as long as its caller stays."""
        service = self.service
        lane = service.small if size_of(body) <= QUICK_BYTES else service.large
        try:
            if effort is Effort.HEAVY:
                limit = service.settings.request_memory
                return await self.unless_gone(lane.subprocesses.run(limit, function, *arguments))
            work = asyncio.wrap_future(lane.threads.submit(function, *arguments))
            # Watching for the caller to leave would take a noticeable share of a small body's time.
            return await (work if lane is service.small else self.unless_gone(work))
        finally:
            service.tidy_when_idle()

    async def unless_gone(self, work: Awaitable[T]) -> T:
        """Cancel `work` if the client leaves first. Whatever of the body is still unread is dropped."""
        working, leaving = asyncio.ensure_future(work), asyncio.create_task(self._gone())
        leaving.add_done_callback(lambda _: working.cancel())
        try:
            return await working
        except asyncio.CancelledError:
            if leaving.done():
                raise ClientDisconnect from None
            raise
        finally:
            leaving.cancel()

    async def release(self) -> None:
        self._hold(-self.held)
        files, self.files = self.files, ()
        for file in files:
            # Removing a large file takes tenths of a second.
            await run_in_threadpool(_discard, file)

    async def _gone(self) -> None:
        while (await self.receive())["type"] != "http.disconnect":
            pass

    async def _spool(self, file: IO[bytes] | None, chunks: list[bytes]) -> IO[bytes]:
        file = file or self.temporary_file()
        with disk_errors(TEMPORARY):
            await run_in_threadpool(_append, file, chunks)
        self._hold(-self.held)
        return file

    def _hold(self, size: int) -> None:
        service, settings = self.service, self.service.settings
        self.held += size
        service.pending_bytes += size
        # A small body, or the only one, is never turned away.
        if QUICK_BYTES < self.held < service.pending_bytes > settings.max_pending_bytes:
            raise Busy(
                f"requests with over {settings.max_pending_bytes:,} bytes in all are waiting for their answers: "
                "try again shortly, send fewer at once, or raise SVMSERVE_MAX_PENDING_BYTES"
            )


def _append(file: IO[bytes], chunks: list[bytes]) -> None:
    file.write(b"".join(chunks))
    file.flush()


def _discard(file: IO[bytes]) -> None:
    # Closing writes out the buffer, which fails again on a full disk.
    with suppress(OSError):
        file.close()


def _too_large(most: int, limit: Limit) -> TooLarge:
    remedy = (
        "send fewer rows at a time, send a file (to score one, with Accept: application/x-ndjson)"
        if limit == "BODY"
        else "compress it with gzip"
    )
    return TooLarge(f"the body is over the limit of {most:,} bytes: {remedy}, or raise SVMSERVE_MAX_{limit}_BYTES")


async def current_call(request: Request) -> Call:
    call: Call = request.scope["svmserve.call"]
    return call


CallDep = Annotated[Call, Depends(current_call)]
