"""The OpenAPI document and its page. Routes that read their own bodies describe them with the functions here."""

from importlib.resources import files
from typing import Any

from fastapi import FastAPI, Request
from fastapi.openapi.docs import get_swagger_ui_html
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from starlette.responses import HTMLResponse
from starlette.staticfiles import StaticFiles

from svmcore.dialect import ReadOptions
from svmserve.api.access import AccessLevel, access_level
from svmserve.api.problems import MEDIA_TYPE, InferenceError, ProblemDetails, speaks_v2

Json = dict[str, Any]

BINARY: Json = {"schema": {"type": "string", "format": "binary"}}

_SCHEMAS = "#/components/schemas/"
_referenced: dict[type[BaseModel], None] = {}


def json_body(model: type[BaseModel], example: Json | None = None) -> Json:
    _referenced[model] = None
    return {"schema": {"$ref": _SCHEMAS + model.__name__}} | ({"example": example} if example else {})


def form_body(model: type[BaseModel]) -> Json:
    """A `file` in place of `model`'s rows, and its other fields as text. An empty field counts as left out."""
    fields = {
        name: {"type": "string", "default": "", "description": field.description}
        for name, field in model.model_fields.items()
        if name not in ("instances", "targets")
    }
    return {"schema": {"type": "object", "required": ["file"], "properties": {"file": BINARY["schema"], **fields}}}


def in_query(model: type[BaseModel]) -> Json:
    """A route's `openapi_extra` for a query that holds `model`'s fields."""
    parameters = []
    for name, field in model.model_json_schema()["properties"].items():
        parameter = {"name": name, "in": "query", "description": field.pop("description")}
        if examples := field.pop("examples", None):
            parameter["examples"] = example(examples[0])
        # A query has no null: a parameter is left out instead.
        if field.get("default", "") is None:
            given = [choice for choice in field["anyOf"] if choice.get("type") != "null"]
            field = given[0] if len(given) == 1 else {"anyOf": given}
        parameters.append(parameter | {"schema": field})
    # The fields that a model inherits are the rarer ones, so they go last.
    return {"parameters": sorted(parameters, key=lambda parameter: parameter["name"] in ReadOptions.model_fields)}


def takes(content: Json) -> Json:
    """A route's `openapi_extra` for a body, given by media type."""
    return {"requestBody": {"required": True, "content": content}}


def example(value: object) -> dict[str, Any]:
    """A parameter's `openapi_examples`, which the page fills in."""
    return {str(value): {"value": value}}


class DocumentedApi(FastAPI):
    def openapi(self) -> Json:
        if self.openapi_schema:
            return self.openapi_schema
        document = super().openapi()
        for path, item in document["paths"].items():
            media, error = ("application/json", InferenceError) if speaks_v2(path) else (MEDIA_TYPE, ProblemDetails)
            for operation in item.values():
                operation["responses"].pop("422", None)
                for statuses, text in (("4XX", "The request was refused."), ("5XX", "The server cannot answer now.")):
                    operation["responses"][statuses] = {"description": text, "content": {media: json_body(error)}}
                if access_level(path) is not AccessLevel.OPEN:
                    operation["security"] = [{"key": []}]
        _, extra = models_json_schema(
            [(model, "validation") for model in _referenced], ref_template=_SCHEMAS + "{model}"
        )
        components = document["components"]
        components["schemas"] = extra["$defs"] | components["schemas"]
        for unused in ("HTTPValidationError", "ValidationError"):
            components["schemas"].pop(unused, None)
        _constants_as_enums(components)
        keys = "SVMSERVE_API_KEY opens scoring and metrics; SVMSERVE_ADMIN_KEY opens everything."
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer", "description": keys}}
        return document

    def serve_docs(self) -> None:
        """Swagger UI from this server's own files, so the page works with no internet."""
        self.add_api_route("/docs", _docs_page, include_in_schema=False)
        self.mount("/docs/assets", StaticFiles(directory=str(files("fastapi_swagger.resources"))))


def _constants_as_enums(part: Any) -> None:
    """A generated client takes a constant among a value's forms, such as C's "inf", for its only form."""
    if isinstance(part, dict) and isinstance(forms := part.get("anyOf"), list):
        for form in forms:
            if "const" in form:
                form["enum"] = [form.pop("const")]
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        _constants_as_enums(inner)


async def _docs_page(request: Request) -> HTMLResponse:
    prefix = request.scope.get("root_path", "")
    return get_swagger_ui_html(
        openapi_url=f"{prefix}/openapi.json",
        title="svmserve API",
        swagger_js_url=f"{prefix}/docs/assets/swagger-ui-bundle.js",
        swagger_css_url=f"{prefix}/docs/assets/swagger-ui.css",
        swagger_favicon_url=f"{prefix}/docs/assets/favicon-32x32.png",
        swagger_ui_parameters={
            "validatorUrl": None,
            "persistAuthorization": False,
            "tryItOutEnabled": True,
            "displayRequestDuration": True,
            "defaultModelsExpandDepth": 0,
        },
    )
