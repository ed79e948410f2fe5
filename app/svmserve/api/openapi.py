"""How a route that reads its own query or body describes them in the OpenAPI document."""

import csv
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from io import StringIO
from typing import Any

from pydantic import BaseModel

from svmcore.dialect import ReadOptions

Json = dict[str, Any]

BINARY: Json = {"schema": {"type": "string", "format": "binary"}}
SCHEMAS = "#/components/schemas/"
IRREVERSIBLE: Json = {"x-irreversible": True}
"""A route's `openapi_extra` that has the page ask first."""
ROUTING_KEY: Json = {
    "name": "X-Routing-Key",
    "in": "header",
    "description": "Any text, such as a user's id. Under a canary, requests with one key all go to one version.",
    "schema": {"type": "string"},
}

referenced: dict[type[BaseModel], None] = {}
"""The models that FastAPI does not know of, and whose schemas the document needs."""


def json_body(model: type[BaseModel], example: Json | None = None) -> Json:
    referenced[model] = None
    return {"schema": {"$ref": SCHEMAS + model.__name__}} | ({"example": example} if example else {})


def csv_body(rows: Sequence[Mapping[str, Any]] | Sequence[list[Any]]) -> Json:
    """Rows by name get a header."""
    lines = [list(row.values()) if isinstance(row, Mapping) else row for row in rows]
    csv.writer(text := StringIO()).writerows([list(rows[0]), *lines] if isinstance(rows[0], Mapping) else lines)
    return {"schema": {"type": "string"}, "example": text.getvalue().replace("\r\n", "\n")}


def form_body(model: type[BaseModel] | None, file: str, in_query: Collection[str] = ()) -> Json:
    """A `file`, so described, in place of `model`'s rows, and those of its other fields that are not `in_query`."""
    fields = _fields(model) if model else {}
    skipped = {"instances", "targets", *in_query}
    options = {name: _form_field(field) for name, field in fields.items() if name not in skipped}
    properties = {"file": BINARY["schema"] | {"description": file}} | options
    return {"schema": {"type": "object", "required": ["file"], "properties": properties}}


def in_query(model: type[BaseModel]) -> list[Json]:
    """The parameters of a query that holds `model`'s fields."""
    parameters = []
    for name, field in _fields(model).items():
        parameter = {"name": name, "in": "query", "description": field.pop("description")}
        if examples := field.pop("examples", None):
            parameter["examples"] = example(examples[0])
        if name == next(iter(ReadOptions.model_fields)):
            parameter["x-fold"] = "Show the options for reading a file"
        parameters.append(parameter | {"schema": field})
    return parameters


def takes(content: Json) -> Json:
    """A route's `openapi_extra` for a body, given by media type."""
    return {"requestBody": {"required": True, "content": content}}


def example(value: object) -> dict[str, Any]:
    """A parameter's `openapi_examples`, which the page fills in."""
    return {str(value): {"value": value}}


def parts(value: Any) -> Iterator[Json]:
    """Every object in a piece of a document, each before those inside it."""
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from parts(inner)


def forms_of(field: Json) -> list[Json]:
    """The forms of a field's value in a query or a form. These have no null: a field is left out instead."""
    forms = [inner for form in field["anyOf"] for inner in forms_of(form)] if "anyOf" in field else [field]
    return [form for form in forms if form.get("type") != "null"]


def _fields(model: type[BaseModel]) -> dict[str, Json]:
    """The schema of each field. The reading options are the rarer ones, so they go last."""
    fields = model.model_json_schema()["properties"]
    return {name: fields[name] for name in sorted(fields, key=lambda name: name in ReadOptions.model_fields)}


def _form_field(field: Json) -> Json:
    """A choice, a truth value or a number where the option is only that. Else text, with the words that it knows."""
    forms = forms_of(field)
    words = [word for form in forms for word in form.get("enum", [form["const"]] if "const" in form else [])]
    if all("enum" in form or "const" in form for form in forms):
        schema: Json = {"type": "string", "enum": words}
    elif len(forms) == 1 and forms[0].get("type") in ("boolean", "integer", "number"):
        schema = {"type": forms[0]["type"]}
    else:
        words += field.get("examples", ())
        schema = {"type": "string"} | ({"examples": words} if words else {})
    notes = [field.get("description", "")]
    if any(form.get("type") == "array" for form in forms):
        notes.append("Put commas between them.")
    if (default := field.get("default")) not in (None, [], ""):
        notes.append(f"Default: `{default if isinstance(default, str) else json.dumps(default)}`.")
    return schema | {"description": " ".join(notes)}
