"""Every failure as one response: RFC 9457 problem details, or the Open Inference Protocol's shape under /v2."""

import errno
import json
import logging
import traceback
from collections.abc import Mapping
from http import HTTPStatus

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from svmcore.errors import InputError
from svmserve.errors import ServiceError

MEDIA_TYPE = "application/problem+json"
CLIENT_LEFT = 499  # nginx's code; it reaches only the log

log = logging.getLogger(__name__)


class ProblemDetails(BaseModel):
    """An error, as RFC 9457 lays it out."""

    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="What is wrong, where, and what to do.")
    request_id: str = Field(description="Also in the X-Request-ID header and in the server's log.")


class InferenceError(BaseModel):
    """An error under /v2."""

    error: str


def speaks_v2(path: str) -> bool:
    return path == "/v2" or path.startswith("/v2/")


def problem_response(error: Exception, path: str, request_id: str) -> Response:
    if isinstance(error, ClientDisconnect):
        return Response(status_code=CLIENT_LEFT)
    status, detail, headers = _explain(error, path, request_id)
    if speaks_v2(path):
        # That protocol has 400 where the rest of the API has 422.
        return Response(json.dumps({"error": detail}), 400 if status == 422 else status, headers, "application/json")
    problem = ProblemDetails.model_construct(
        title=HTTPStatus(status).phrase, status=status, detail=detail, request_id=request_id
    )
    # The standard encoder escapes the lone surrogates that a detail may quote.
    return Response(json.dumps(dict(problem)), status, headers, MEDIA_TYPE)


def _explain(error: Exception, path: str, request_id: str) -> tuple[int, str, Mapping[str, str] | None]:
    match error:
        case InputError():
            return 422, str(error), None
        case ServiceError():
            return error.status, str(error), {"Retry-After": str(error.retry_after)} if error.retry_after else None
        case HTTPException(status_code=404):
            return 404, f"there is no route {path:.200}: /docs lists the routes", None
        case HTTPException(status_code=405):
            return 405, f"{path:.200} does not take this method: /docs lists those it takes", error.headers
        case HTTPException():
            return error.status_code, error.detail, error.headers
        case RequestValidationError():
            return 422, "; ".join(map(_parameter_fault, error.errors())), None
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return 507, "the server's disk has no room for this request: free some space, then send it again", None
    # The exception's message may quote the user's rows, so the log gets only its type and its stack.
    stack = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s\n%s", type(error).__name__, stack, extra={"request_id": request_id})
    return 500, f"the server failed: its log has the cause under request id {request_id}", None


def _parameter_fault(fault: Mapping[str, object]) -> str:
    match fault:
        case {"type": "missing", "loc": [place, name, *_]}:
            return f"the {place} parameter {name} is missing: add it"
        case {"loc": [place, name, *_], "input": value, "msg": str(message)}:
            return f"{place} parameter {name}={value!r:.80}: {message[0].lower()}{message[1:]}"
    return str(fault["msg"])
