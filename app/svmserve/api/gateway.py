"""The outermost ASGI application: the proxy prefix, request ids, access, errors, and the record of each request.

FastAPI's own stack takes longer than scoring a row, so the gateway calls the scoring routes' functions itself.
They stay ordinary routes of the application, which describes them and answers their wrong methods.
"""

import asyncio
import itertools
import re
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from time import perf_counter_ns

from fastapi import FastAPI, Request
from fastapi.routing import APIRoute
from starlette.requests import empty_receive
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from svmserve.api.access import Access
from svmserve.api.call import Call, MustWait, current_call
from svmserve.api.logs import Served, log_requests
from svmserve.api.metrics import count_requests
from svmserve.api.problems import problem_response
from svmserve.api.service import Service

# Requests are logged and counted in batches, at most this long after their answers.
FLUSH_SECONDS = 0.02

_REQUEST_ID = re.compile(rb"[\w.:=-]{1,100}")


class Gateway:
    def __init__(self, api: FastAPI, service: Service, direct: Iterable[APIRoute]) -> None:
        """`direct` are POST routes whose functions take the call, then their path parameters."""
        self.api = api
        self._service = service
        self._access = Access(service.settings)
        self._prefix = service.settings.root_path
        self._direct = {route.path: route for route in direct}
        self._ids = map(f"{secrets.token_hex(5)}-{{:x}}".format, itertools.count())
        self._served: list[Served] = []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.api(scope, receive, send)
            return self._flush()
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        start = perf_counter_ns()
        call = self._call(scope, receive, dict(scope["headers"]), None)
        route, arguments = self._direct_route(call.path) if scope["method"] == "POST" else (None, ())
        try:
            if (response := await self._answer(call, route, arguments)) is None:
                status = await self._delegate(call, send)
                route = scope.get("route")
            else:
                status = response.status_code
                await send({"type": "http.response.start", "status": status, "headers": response.raw_headers})
                await send({"type": "http.response.body", "body": response.body})
        finally:
            call.release()
        return self._record(call, route.path if route else "", status, perf_counter_ns() - start)

    def answer_now(self, scope: Scope, headers: dict[bytes, bytes], body: bytes) -> Response | None:
        """The answer to a POST that has arrived whole. None, with nothing done, if it would mean waiting."""
        start = perf_counter_ns()
        call = self._call(scope, empty_receive, headers, body)
        route, arguments = self._direct_route(call.path)
        if route is None:
            return None
        try:
            self._answer(call, route, arguments).send(None)
        except MustWait:
            return None
        except StopIteration as done:
            response: Response = done.value
            self._record(call, route.path, response.status_code, perf_counter_ns() - start)
            return response
        raise RuntimeError(f"{route.path} must wait only through Call.body and Call.in_thread")

    def _call(self, scope: Scope, receive: Receive, headers: dict[bytes, bytes], body: bytes | None) -> Call:
        given = headers.get(b"x-request-id")
        request_id = given.decode() if given and _REQUEST_ID.fullmatch(given) else next(self._ids)
        path = self._strip_prefix(scope) if self._prefix or scope.get("root_path") else scope["path"]
        return Call(self._service, scope, receive, headers, path, request_id, body)

    async def _answer(self, call: Call, route: APIRoute | None, arguments: tuple[str, ...]) -> Response | None:
        """A refusal, or a direct route's answer. None leaves the call to FastAPI."""
        try:
            self._access.check(call)
            if route is None:
                return None
            response: Response = await route.endpoint(call, *arguments)
        except Exception as error:
            response = problem_response(error, call.path, call.id)
        response.raw_headers.append((b"x-request-id", call.id.encode()))
        return response

    def _strip_prefix(self, scope: Scope) -> str:
        """The route's own path, whether or not the proxy removed its prefix. FastAPI is shown the same one."""
        prefix, path = self._prefix or scope["root_path"], scope["path"]
        if path == prefix or path.startswith(f"{prefix}/"):
            path = path[len(prefix) :] or "/"
        scope["root_path"], scope["path"] = prefix, prefix + path
        return str(path)

    def _direct_route(self, path: str) -> tuple[APIRoute | None, tuple[str, ...]]:
        route = self._direct.get(path)
        if route and not route.param_convertors:
            return route, ()
        for route in self._direct.values():
            if match := route.path_regex.fullmatch(path):
                return route, match.groups()
        return None, ()

    async def _delegate(self, call: Call, send: Send) -> int:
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
            await self.api(call.scope, call.receive, send_with_id)
        except Exception:
            # Starlette raises again what `answer_error` has already answered and logged.
            if status < 400:
                raise
        return status

    def _record(self, call: Call, route: str, status: int, nanoseconds: int) -> None:
        if not self._served:
            asyncio.get_running_loop().call_later(FLUSH_SECONDS, self._flush)
        self._served.append(
            Served(
                datetime.now(UTC), "info", "request", call.id, call.scope["method"], route, status,
                nanoseconds // 1000, call.model, call.version, call.rows,
            )
        )  # fmt: skip

    def _flush(self) -> None:
        batch, self._served = self._served, []
        count_requests(batch)
        log_requests(batch)


async def answer_error(request: Request, error: Exception) -> Response:
    """FastAPI's handler for every exception."""
    call = await current_call(request)
    return problem_response(error, call.path, call.id)
