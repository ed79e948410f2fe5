"""One request and its answer, cut down to what the routes use: a one-row prediction has no time for more."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import Executor
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import Depends, Request
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from svmserve.api.service import Service
from svmserve.errors import Busy
from svmserve.scoring.request import QUICK_BYTES

T = TypeVar("T")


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
    held: int = 0
    """The bytes of the body that are in memory. They count against the server's limit until `release`."""

    @property
    def media_type(self) -> bytes:
        return self.headers.get(b"content-type", b"").partition(b";")[0].strip().lower()

    def check_body(self) -> None:
        """Refuse, on its headers alone, a body that is not to be held in memory."""
        self._check_headers(self.service.settings.max_body_bytes, "BODY")

    async def body(self) -> bytes:
        """The whole body, in memory."""
        self.check_body()
        chunks, more = [], True
        while more:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunks.append(message.get("body", b""))
            self._hold(len(chunks[-1]))
            more = message.get("more_body", False)
        return b"".join(chunks)

    async def upload(self) -> AsyncGenerator[bytes, None]:
        """A body that is bound for the disk, piece by piece."""
        limit = self.service.settings.max_upload_bytes
        self._check_headers(limit, "UPLOAD")
        size = 0
        async for chunk in Request(self.scope, self.receive).stream():
            size += len(chunk)
            if size > limit:
                raise _too_large(limit, "UPLOAD")
            yield chunk

    async def in_thread(self, pool: Executor | None, work: Callable[..., T], *arguments: Any) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(pool, work, *arguments)
        finally:
            self.service.tidy_when_idle()

    async def disconnected(self) -> None:
        """Return when the client has gone. It drops whatever of the body is still unread."""
        while (await self.receive())["type"] != "http.disconnect":
            pass

    def release(self) -> None:
        self.service.pending_bytes -= self.held
        self.held = 0

    def _hold(self, size: int) -> None:
        service, settings = self.service, self.service.settings
        self.held += size
        service.pending_bytes += size
        if self.held > settings.max_body_bytes:
            raise _too_large(settings.max_body_bytes, "BODY")
        # A small body, or the only one, is never turned away.
        if QUICK_BYTES < self.held < service.pending_bytes > settings.max_pending_bytes:
            raise Busy(
                f"requests with over {settings.max_pending_bytes:,} bytes in all are waiting for their answers: "
                "try again shortly, send fewer at once, or raise SVMSERVE_MAX_PENDING_BYTES"
            )

    def _check_headers(self, limit: int, kind: str) -> None:
        if int(self.headers.get(b"content-length", 0)) > limit:
            raise _too_large(limit, kind)
        if self.headers.get(b"content-encoding", b"identity") != b"identity":
            raise HTTPException(415, "the body has a Content-Encoding: send it as it is (a gzip file needs no header)")


def _too_large(limit: int, kind: str) -> HTTPException:
    remedy = "send fewer rows at a time, upload training data as a file" if kind == "BODY" else "compress it with gzip"
    return HTTPException(
        413, f"the body is over the limit of {limit:,} bytes: {remedy}, or raise SVMSERVE_MAX_{kind}_BYTES"
    )


async def current_call(request: Request) -> Call:
    call: Call = request.scope["svmserve.call"]
    return call


CallDep = Annotated[Call, Depends(current_call)]
