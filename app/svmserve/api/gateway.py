"""The application's outer layer: the proxy prefix, request ids, access, errors, and the record of each request.

FastAPI's own stack takes longer than scoring a row, so the gateway answers the scoring routes itself. They are
ordinary routes as well, and once the application has any middleware they go through it like the rest.
"""

import asyncio
import itertools
import re
import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from time import perf_counter_ns
from typing import Any

from fastapi import Request
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import empty_receive
from starlette.responses import Response
from starlette.routing import Match, compile_path
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from svmserve.api.access import Access
from svmserve.api.call import Call, current_call
from svmserve.api.direct import AnswerResponse, Parser, ScoringRouter, answered, respond
from svmserve.api.documentation.document import DocumentedApi
from svmserve.api.logs import Served, log_requests
from svmserve.api.problems import problem_response
from svmserve.api.service import Service
from svmserve.scoring import Effort, answer

# Requests are logged and counted in batches, at most this long after their answers.
FLUSH_SECONDS = 0.02

_REQUEST_ID = re.compile(rb"[\w.:=-]{1,100}")
_METHODS = ("DELETE", "GET", "HEAD", "POST", "PUT")
_EXPOSED = (
    "Location",
    "Retry-After",
    "X-Request-ID",
    "X-Model-Version",
    "X-Warnings",
    "Content-Disposition",
    "Inference-Header-Content-Length",
)


class Gateway(DocumentedApi):
    def __init__(
        self, service: Service, page_for: Callable[[Call, Exception], Response | None], **options: Any
    ) -> None:
        """`page_for` gives a refusal as a page, if the caller is a person in a browser."""
        super().__init__(**options)
        self._page_for = page_for
        self.state.service = self.service = service
        self._access = Access(service.settings)
        self._prefix = service.settings.root_path
        self._fixed: dict[str, Parser] = {}
        self._templates: list[tuple[re.Pattern[str], str, Parser]] = []
        self._ids = map(f"{secrets.token_hex(5)}-{{:x}}".format, itertools.count())
        self._served: list[Served] = []
        # Outside the access check: a browser's preflight carries no key, and a page must be able to read a 401.
        self._cors = None
        if origins := service.settings.origins:
            self._cors = CORSMiddleware(self._serve, origins, ["*"], ["*"], expose_headers=_EXPOSED)

    def include_scoring(self, router: ScoringRouter) -> None:
        self.include_router(router)
        for path, parser in router.parsers.items():
            pattern, _, parameters = compile_path(path)
            if parameters:
                self._templates.append((pattern, path, parser))
            else:
                self._fixed[path] = parser

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await super().__call__(scope, receive, send)
            return self._flush()
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        return await (self._cors or self._serve)(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = perf_counter_ns()
        call = self._call(scope, receive, dict(scope["headers"]))
        route, parser, arguments = self._direct_route(call)
        try:
            try:
                self._access.check(call)
                response = await respond(call, parser(call, *arguments)) if parser else None
            except Exception as error:
                response = self._page_for(call, error) or problem_response(error, call.path, call.id)
            status = await self._run(response or super().__call__, call, send)
        finally:
            await call.release()
        return self._record(call, scope["route"].path if "route" in scope else route, status, start)

    def answer_now(self, scope: Scope, headers: dict[bytes, bytes], body: bytes) -> Response | None:
        """The answer to a POST that has arrived whole. None, with nothing done, if it would mean waiting."""
        start, service = perf_counter_ns(), self.service
        call = self._call(scope, empty_receive, headers)
        route, parser, arguments = self._direct_route(call)
        if parser is None or (self._cors and b"origin" in headers):
            return None
        try:
            self._access.check(call)
            request = parser(call, *arguments)
            call.check_headers("UPLOAD" if request.batched else "BODY")
            if (loaded := service.cache.peek(request.model, request.version, call.route)) is None:
                return None
            call.model, call.version = loaded.name, loaded.version
            if request.effort(loaded.model, body) is not Effort.QUICK:
                return None
            made = answer(request, loaded, body, service.scoring_limits, service.recorder.observation(loaded, call.id))
            answered(call, request, loaded, body, made)
            response: Response = AnswerResponse(made)
        except Exception as error:
            response = problem_response(error, call.path, call.id)
        response.raw_headers.append((b"x-request-id", call.id.encode()))
        self._record(call, route, response.status_code, start)
        return response

    def _call(self, scope: Scope, receive: Receive, headers: dict[bytes, bytes]) -> Call:
        given = headers.get(b"x-request-id")
        request_id = given.decode() if given and _REQUEST_ID.fullmatch(given) else next(self._ids)
        path = self._strip_prefix(scope) if self._prefix or scope.get("root_path") else scope["path"]
        return Call(self.service, scope, receive, headers, path, request_id)

    def _strip_prefix(self, scope: Scope) -> str:
        """The route's own path, whether or not the proxy removed its prefix. FastAPI is shown the same one."""
        prefix, path = self._prefix or scope["root_path"], scope["path"]
        if path == prefix or path.startswith(f"{prefix}/"):
            path = path[len(prefix) :] or "/"
        scope["root_path"], scope["path"] = prefix, prefix + path
        return str(path)

    def _direct_route(self, call: Call) -> tuple[str, Parser | None, tuple[str, ...]]:
        """The path's template, parser and parameters, if this call may go around FastAPI."""
        # Tracing libraries add their middleware by replacing the method that builds the stack.
        if call.scope["method"] == "POST" and not (self.user_middleware or "build_middleware_stack" in self.__dict__):
            if parser := self._fixed.get(call.path):
                return call.path, parser, ()
            for pattern, template, parser in self._templates:
                if match := pattern.fullmatch(call.path):
                    return template, parser, match.groups()
        return "", None, ()

    async def _run(self, application: ASGIApp, call: Call, send: Send) -> int:
        """Let FastAPI, or a response that is ready, answer. Returns the status."""
        status = 0

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", call.id.encode())]
            await send(message)

        call.scope["svmserve.call"] = call
        if call.path == "/metrics":
            self._flush()
        try:
            await application(call.scope, call.receive, send_with_id)
        except Exception:
            # Starlette raises again what `answer_error` has already answered and logged.
            if status < 400:
                raise
        return status

    def _record(self, call: Call, route: str, status: int, start: int) -> None:
        if not self._served:
            asyncio.get_running_loop().call_later(FLUSH_SECONDS, self._flush)
        self._served.append(
            Served(
                datetime.now(UTC), "info", "request", call.id, call.scope["method"], route, status,
                (perf_counter_ns() - start) // 1000, call.model, call.version, call.rows, call.unlogged,
            )
        )  # fmt: skip

    def _flush(self) -> None:
        batch, self._served = self._served, []
        self.service.counts.add(batch)
        log_requests(batch)


async def answer_error(request: Request, error: Exception) -> Response:
    """FastAPI's handler for every exception."""
    call = await current_call(request)
    if isinstance(error, HTTPException) and error.status_code == 405:
        # Starlette names the methods of only the first route with this path.
        error.headers = {"Allow": ", ".join(method for method in _METHODS if _takes(request, method))}
    return problem_response(error, call.path, call.id)


def _takes(request: Request, method: str) -> bool:
    scope = {name: request.scope.get(name, "") for name in ("type", "path", "headers")}
    scope |= {"method": method, "root_path": request.scope.get("app_root_path", request.scope.get("root_path", ""))}
    return any(route.matches(dict(scope))[0] is Match.FULL for route in request.app.routes)
