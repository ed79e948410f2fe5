"""The statuses with which each route can refuse a request, told from what the route takes."""

from svmserve.api.access import AccessLevel, access_level
from svmserve.api.openapi import Json, json_body
from svmserve.api.problems import MEDIA_TYPE, InferenceError, ProblemDetails, speaks_v2

_CAUSES = {
    401: "The key is missing or wrong.",
    403: "The key does not open this route; or no key is set, and the caller is another machine or site.",
    404: "There is no such model, version, alias or job.",
    409: "The model's present state forbids it, the registry is read-only, or a stored file is damaged.",
    413: "The request, its answer or the memory that it takes is past a limit.",
    415: "The body has a Content-Encoding, or is in a wrapping that this route does not read.",
    422: "A parameter, an option or the data cannot be used. The answer says where, and what to do.",
    429: "Too much work is waiting. Retry-After says when to try again.",
    500: "The server failed. Its log has the cause, under the request's id.",
    503: "The server is not ready, or cannot reach its database or its store.",
    507: "The server's disk is full.",
}


def refusals(path: str, method: str, operation: Json) -> Json:
    """Responses by status. A route's own `responses` may add a status, or name a cause more exactly."""
    own = {int(status): response for status, response in operation["responses"].items() if int(status) >= 400}
    own.pop(422, None)  # FastAPI's, in a shape that this server never sends
    statuses = {*own, 500, 503}
    if access_level(path) is not AccessLevel.OPEN:
        statuses |= {401, 403, 422}
    if "{" in path or any(parameter["name"] == "model" for parameter in operation.get("parameters", ())):
        statuses |= {404, 409}
    if "requestBody" in operation:
        statuses |= {413, 415, 429}
    if method != "get" or 413 in own:
        statuses.add(507)
    media, error = ("application/json", InferenceError) if speaks_v2(path) else (MEDIA_TYPE, ProblemDetails)
    causes = {status: own[status]["description"] if status in own else _CAUSES[status] for status in statuses}
    if speaks_v2(path) and 422 in causes:
        causes[400] = causes.pop(422)
    return {
        str(status): {"description": cause, "content": {media: json_body(error)}}
        for status, cause in sorted(causes.items())
    }
