"""A model's own OpenAPI document: the server's scoring routes, narrowed to what one version takes and answers."""

from copy import deepcopy

import msgspec
from fastapi import APIRouter, Request, Response

from svmcore.model import Model
from svmserve.api import scoring
from svmserve.api.access import Access
from svmserve.api.call import CallDep
from svmserve.api.documentation.model_types import ModelTypes
from svmserve.api.openapi import BINARY, SCHEMAS, Json, parts
from svmserve.api.query import ModelPath, VersionQuery
from svmserve.records import LIVE
from svmserve.registry import Loaded

_LABEL_TYPES = {"boolean", "integer", "number", "string"}
_LABEL = {"$ref": SCHEMAS + "Label"}
_LEVELS = {
    True: "Each category lists its common levels, which are cells of the training data. The scoring key gets this "
    "document without them.",
    False: "A category's levels are cells of the training data, so only the admin key's copy lists them.",
}

router = APIRouter(tags=["Scoring"])


@router.get(
    "/models/{name}/openapi.json",
    response_class=Response,
    responses={200: {"content": {"application/json": {"schema": {"type": "object"}}}}},
)
def model_document(request: Request, call: CallDep, name: ModelPath, version: VersionQuery = LIVE) -> Response:
    """Get one model's own OpenAPI document, to generate a typed client.

    It has the scoring routes with this model's columns, levels and labels as types. Only the admin key sees the levels.
    The page `/models/{name}/docs` shows it.
    """
    loaded = call.service.cache.get(name, version)
    document = narrowed(request.app.openapi(), loaded, version, Access(call.service.settings).is_admin(call))
    document["servers"] = [{"url": call.scope.get("root_path") or "/"}]
    # It depends on the key, and on where an alias points.
    return Response(msgspec.json.encode(document), 200, {"Cache-Control": "no-store"}, "application/json")


def narrowed(whole: Json, loaded: Loaded, version: str, with_levels: bool) -> Json:
    """`version` is the number or alias that was asked for, and that the document's requests name."""
    model, types = loaded.model, ModelTypes(loaded.model, with_levels)
    lacking, fixed = _lacking(model), {"model": loaded.name, "version": version}
    paths = {path: deepcopy(whole["paths"][path]) for path in scoring.router.parsers if path not in lacking}
    schemas = deepcopy(whole["components"]["schemas"])
    requests = []
    for operation in (item["post"] for item in paths.values()):
        operation["parameters"] = [
            _fixed(parameter, fixed) for parameter in operation["parameters"] if parameter["name"] not in lacking
        ]
        body = operation["requestBody"]["content"]["application/json"]
        operation["requestBody"]["content"] = {"application/json": body, "application/octet-stream": BINARY}
        requests.append((body, rows := schemas[_name(body["schema"])]["properties"]["instances"]))
        rows.pop("items", None)
        answer = operation["responses"]["200"]["content"]["application/json"]
        _narrow_answer(schemas[_name(answer["schema"])]["properties"], model, lacking)
    needed = _needed(paths, schemas)
    # The user's text goes in last, so that no search through the document can take a column's name for a keyword.
    example = {"instances": [types.example()]}
    for body, rows in requests:
        body["example"] = example
        rows |= {"items": types.row, "description": "Rows, all in the same form."}
    about = _introduction(loaded, version, with_levels)
    return {
        "openapi": whole["openapi"],
        "info": {"title": loaded.name, "version": str(loaded.version), "description": about},
        "paths": paths,
        "components": whole["components"] | {"schemas": needed | types.schemas},
    }


def _lacking(model: Model) -> set[str]:
    """The routes, parameters and fields of an answer that mean nothing for this model."""
    has = {
        ("/predict_proba",): model.has_probabilities,
        ("interval", "intervals"): model.has_intervals,
        ("shape", "pairs", "compared"): model.machine.n_classes > 2,
        ("words",): any(column.kind == "text" for column in model.encoder.columns),
        ("width",): not model.encoder.columns,
    }
    return {name for names, found in has.items() if not found for name in names}


def _introduction(loaded: Loaded, version: str, with_levels: bool) -> str:
    text = f"Score rows with version {loaded.version} of this model."
    if version != str(loaded.version):
        text += f" The requests ask for `{version}`, so they follow it to later versions."
    text += " Open a route and press **Execute**: its example row is made up."
    if any(column.kind == "category" for column in loaded.model.encoder.columns):
        text += "\n\n" + _LEVELS[with_levels]
    return text


def _fixed(parameter: Json, values: dict[str, str]) -> Json:
    """The model and the version are required, since some generated clients leave out what has a default."""
    if (value := values.get(parameter["name"])) is None:
        return parameter
    schema = {"type": "string", "const": value, "default": value}
    return {"name": parameter["name"], "in": "query", "required": True, "schema": schema}


def _narrow_answer(fields: dict[str, Json], model: Model, lacking: set[str]) -> None:
    for name in lacking.intersection(fields):
        del fields[name]
    for part in parts(fields):
        forms = part.get("anyOf", ())
        if {form.get("type") for form in forms} >= _LABEL_TYPES:
            others = [form for form in forms if form["type"] not in _LABEL_TYPES]
            part.clear()
            part |= {"anyOf": [_LABEL, *others]} if others else _LABEL
    if "scores" in fields:
        number: Json = {"type": "number"}
        score = number if model.width("decision_function") == 1 else {"type": "array", "items": number}
        fields["scores"]["items"] = {"anyOf": [score, {"type": "null"}]}


def _needed(paths: Json, schemas: dict[str, Json]) -> dict[str, Json]:
    """Those of `schemas` that the routes refer to, directly or not."""
    found: dict[str, Json] = {}
    unread = [paths]
    while unread:
        for name in {_name(part) for part in parts(unread.pop()) if "$ref" in part} & schemas.keys() - found.keys():
            found[name] = schemas[name]
            unread.append(schemas[name])
    return dict(sorted(found.items()))


def _name(reference: Json) -> str:
    return str(reference["$ref"]).removeprefix(SCHEMAS)
