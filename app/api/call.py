"""One request and its answer, cut down to what the routes use: a one-row prediction has no time for more."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import Executor
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import Depends, Request
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope

from app.api.service import Service

T = TypeVar("T")
_encode = msgspec.json.Encoder().encode


class MustWait(BaseException):
    """A call that was to be answered on the spot needs a thread, so it has to start again as a task."""


class Call(msgspec.Struct):
    """`path` is without the proxy's prefix. A route sets `model`, `version` and `rows` for the log and the metrics."""

    service: Service
    scope: Scope
    receive: Receive
    headers: dict[bytes, bytes]
    path: str
    id: str
    whole_body: bytes | None = None
    """Set for a call that is to be answered on the spot."""
    model: str | None = None
    version: int | None = None
    rows: int | None = None

    @property
    def media_type(self) -> bytes:
        return self.headers.get(b"content-type", b"").partition(b";")[0].strip().lower()

    async def body(self) -> bytes:
        """The whole body, in memory."""
        limit = self.service.settings.max_body_bytes
        self._check_headers(limit, "BODY")
        if self.whole_body is not None:
            return self.whole_body
        chunks, size, more = [], 0, True
        while more:
            message = await self.receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunks.append(message.get("body", b""))
            size += len(chunks[-1])
            if size > limit:
                raise _too_large(limit, "BODY")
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
        if self.whole_body is not None:
            raise MustWait
        return await asyncio.get_running_loop().run_in_executor(pool, work, *arguments)

    async def disconnected(self) -> None:
        """Return when the client has gone. It drops whatever of the body is still unread."""
        while (await self.receive())["type"] != "http.disconnect":
            pass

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


class Answer(Response):
    """A 200 with a JSON body, made without the general machinery of its base class."""

    status_code = 200
    background = None

    def __init__(self, content: Any) -> None:
        self.body = _encode(content)
        self.raw_headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(self.body))]


async def current_call(request: Request) -> Call:
    call: Call = request.scope["svmserve.call"]
    return call


CallDep = Annotated[Call, Depends(current_call)]
