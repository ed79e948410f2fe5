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
from svmserve.registry import Loaded, Router
from svmserve.scoring import Answer, Body, Effort, ScoringRequest, answer, answer_to_file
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
    loaded = await load(call, request.model, request.version, call.route)
    work = request, loaded, body, call.service.scoring_limits
    effort = request.effort(loaded.model, body)
    recorder = call.service.recorder
    response: Response
    if effort is Effort.HEAVY:
        file = call.temporary_file()
        seen = recorder.observation(loaded, call.id, Path(call.temporary_file().name) if recorder.log else None)
        made = await call.run(effort, body, answer_to_file, Path(file.name), *work, seen)
        response = SpooledResponse(file, made.media_type, *made.headers)
    else:
        seen = recorder.observation(loaded, call.id)
        made = answer(*work, seen) if effort is Effort.QUICK else await call.run(effort, body, answer, *work, seen)
        response = AnswerResponse(made)
    answered(call, request, loaded, body, made)
    return response


def answered(call: Call, request: ScoringRequest, loaded: Loaded, body: Body, made: Answer) -> None:
    """What follows every answer, whichever path gave it. It runs on the event loop, so it only takes notes."""
    call.rows = made.rows
    if made.observation is not None:
        call.unlogged = call.service.recorder.record(loaded, made.observation, made.rows)
    if call.with_canary is not None:
        call.service.comparisons.offer(call.with_canary, request, body)


async def load(call: Call, name: str | None, version: str, router: Router | None = None) -> Loaded:
    """The model that answers this call, noted for the log and the metrics."""
    cache = call.service.cache
    loaded = cache.peek(name, version, router) or await asyncio.to_thread(cache.get, name, version, router)
    call.model, call.version = loaded.name, loaded.version
    return loaded


class AnswerResponse(Response):
    """A 200, made without the general machinery of its base class."""

    status_code = 200
    background = None

    def __init__(self, answer: Answer) -> None:
        self.body = answer.body
        length = b"%d" % len(answer.body)
        self.raw_headers = [(b"content-type", answer.media_type), (b"content-length", length), *answer.headers]


class SpooledResponse(StreamingResponse):
    """A 200 whose body is in a file."""

    def __init__(self, file: IO[bytes], media_type: bytes = b"application/json", *headers: tuple[bytes, bytes]) -> None:
        super().__init__(iter(partial(file.read, MIB), b""))
        length = b"%d" % os.fstat(file.fileno()).st_size
        self.raw_headers = [(b"content-type", media_type), (b"content-length", length), *headers]
