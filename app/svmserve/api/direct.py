"""Scoring over HTTP: a route turns a call's address and headers into a `ScoringRequest`, and this answers it."""

import asyncio
import os
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from typing import IO, Any

from fastapi import APIRouter, Response
from starlette.responses import StreamingResponse

from svmserve.api.call import Call
from svmserve.registry import Loaded
from svmserve.scoring import Answer, Effort, ScoringRequest, answer, answer_to_file
from svmserve.settings import MIB

Parser = Callable[..., ScoringRequest]
"""Takes the call, then the path's parameters. It has no effect, and never waits."""


class ScoringRouter(APIRouter):
    """Its routes are ordinary ones, and the gateway can also answer them from their `parsers`, by path."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.parsers: dict[str, Parser] = {}

    def scores(self, path: str, **documentation: Any) -> Callable[[Parser], Parser]:
        """Make a POST route of a parser, with the parser's name, parameters and description."""

        def register(parser: Parser) -> Parser:
            @wraps(parser, assigned=("__name__", "__doc__"))
            async def endpoint(call: Call, **path_parameters: str) -> Response:
                return await respond(call, parser(call, **path_parameters))

            self.add_api_route(path, endpoint, methods=["POST"], **documentation)
            self.parsers[self.prefix + path] = parser
            return parser

        return register


async def respond(call: Call, request: ScoringRequest) -> Response:
    body = await call.body("UPLOAD" if request.batched else "BODY")
    loaded = await load(call, request.model, request.version)
    work = request, loaded, body, call.service.scoring_limits
    effort = request.effort(loaded.model, body)
    if effort is Effort.QUICK:
        return AnswerResponse(call, answer(*work))
    if effort is Effort.MODERATE:
        return AnswerResponse(call, await call.run(effort, body, answer, *work))
    file = call.temporary_file()
    spooled = await call.run(effort, body, answer_to_file, Path(file.name), *work)
    call.rows = spooled.rows
    return SpooledResponse(file, spooled.media_type, *spooled.headers)


async def load(call: Call, name: str | None, version: str) -> Loaded:
    """The model that answers this call, noted for the log and the metrics."""
    cache = call.service.cache
    loaded = cache.peek(name, version) or await asyncio.to_thread(cache.get, name, version)
    call.model, call.version = loaded.name, loaded.version
    return loaded


class AnswerResponse(Response):
    """A 200, made without the general machinery of its base class. It notes the rows for the log and the metrics."""

    status_code = 200
    background = None

    def __init__(self, call: Call, answer: Answer) -> None:
        call.rows, self.body = answer.rows, answer.body
        length = b"%d" % len(answer.body)
        self.raw_headers = [(b"content-type", answer.media_type), (b"content-length", length), *answer.headers]


class SpooledResponse(StreamingResponse):
    """A 200 whose body is in a file."""

    def __init__(self, file: IO[bytes], media_type: bytes = b"application/json", *headers: tuple[bytes, bytes]) -> None:
        super().__init__(iter(partial(file.read, MIB), b""))
        length = b"%d" % os.fstat(file.fileno()).st_size
        self.raw_headers = [(b"content-type", media_type), (b"content-length", length), *headers]
