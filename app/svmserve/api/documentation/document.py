"""The server's OpenAPI document: FastAPI's own, put in the guide's order and completed."""

import re

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from svmserve.api.access import AccessLevel, access_level
from svmserve.api.documentation import guide
from svmserve.api.documentation.refusals import refusals
from svmserve.api.openapi import SCHEMAS, Json, forms_of, parts, referenced

_KEYS = "SVMSERVE_API_KEY opens scoring and metrics; SVMSERVE_ADMIN_KEY opens everything."


class DocumentedApi(FastAPI):
    def openapi(self) -> Json:
        if self.openapi_schema:
            return self.openapi_schema
        document = super().openapi()
        document["info"]["description"] = guide.INTRODUCTION.strip()
        document["tags"] = [{"name": name, "description": text} for name, text in guide.SECTIONS.items()]
        routes = [(path, *entry) for path, item in document["paths"].items() for entry in item.items()]
        routes.sort(key=lambda route: guide.place(route[2]["tags"][0], route[2]["operationId"]))
        document["paths"] = {}
        for place, (path, method, operation) in enumerate(routes):
            _complete(path, method, operation)
            # A path's methods stand together in a document, so its own order cannot put a DELETE last.
            document["paths"].setdefault(path, {})[method] = operation | {"x-order": place}
        _, extra = models_json_schema([(model, "validation") for model in referenced], ref_template=SCHEMAS + "{model}")
        components = document["components"]
        components["schemas"] = extra["$defs"] | components["schemas"]
        for unused in ("HTTPValidationError", "ValidationError"):
            components["schemas"].pop(unused, None)
        _constants_as_enums(components)
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer", "description": _KEYS}}
        return document


def _complete(path: str, method: str, operation: Json) -> None:
    """A docstring's first sentence is the summary, which the page shows as plain text beside the closed route."""
    if text := operation.pop("description", None):
        summary, *rest = re.split(r"(?<=\.)\s+", text, maxsplit=1)
        operation["summary"] = " ".join(summary.replace("`", "").removesuffix(".").split())
        if rest:
            operation["description"] = rest[0]
    for parameter in operation.get("parameters", ()):
        if "anyOf" in (schema := parameter["schema"]):
            forms = forms_of({"anyOf": schema.pop("anyOf")})
            schema |= forms[0] if len(forms) == 1 else {"anyOf": forms}
            if schema.get("default", "") is None:
                del schema["default"]
        # The page would offer a list of examples to choose from, with this one alone in it.
        if len(parameter.get("examples", ())) == 1:
            parameter["example"] = parameter.pop("examples").popitem()[1]["value"]
    answers = {status: response for status, response in operation["responses"].items() if int(status) < 400}
    operation["responses"] = dict(sorted(answers.items())) | refusals(path, method, operation)
    if access_level(path) is not AccessLevel.OPEN:
        operation["security"] = [{"key": []}]


def _constants_as_enums(components: Json) -> None:
    """A generated client takes a constant among a value's forms, such as C's "inf", for its only form."""
    for part in parts(components):
        for form in part.get("anyOf", ()):
            if "const" in form:
                form["enum"] = [form.pop("const")]
