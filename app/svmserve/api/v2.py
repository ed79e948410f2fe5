"""The Open Inference Protocol (KServe V2) over REST, translated onto the scoring path."""

from importlib.metadata import version as installed_version
from typing import Annotated, Any, Literal, get_args

import msgspec
import numpy as np
from fastapi import APIRouter, Response
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from svmcore.model import Model, Output
from svmserve.api import bodies
from svmserve.api.call import INLINE_BYTES, Answer, CallDep
from svmserve.api.openapi import BINARY, json_body, takes
from svmserve.api.operations import check_ready
from svmserve.api.query import ModelPath, VersionPath, check_names
from svmserve.api.scoring import load, respond
from svmserve.api.service import ServiceDep
from svmserve.api.tensors import DATATYPES, Parameters, Tensor, read_tensors, to_binary
from svmserve.errors import Invalid
from svmserve.registry import LIVE, Loaded

_JSON_LENGTH = "Inference-Header-Content-Length"
_MATRIX = "input-0"
_UNSUPPORTED = {"classification", "shared_memory_region"}
_EXAMPLE = {
    "inputs": [{"name": _MATRIX, "shape": [2, 4], "datatype": "FP64", "data": [5.1, 3.5, 1.4, 0.2, 6.7, 3, 5.2, 2.3]}]
}

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])
inference = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class TensorMetadata(BaseModel):
    name: str
    datatype: Annotated[str, Field(json_schema_extra={"enum": list(DATATYPES)})]
    shape: list[int]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: Literal["svmserve"] = "svmserve"
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ModelReady(BaseModel):
    name: str
    ready: Literal[True] = True


class TensorData(TensorMetadata):
    data: list[Any] = Field([], description="Row by row. Left out where parameters has binary_data_size.")
    parameters: Parameters = {}


class RequestedOutput(BaseModel):
    name: Output
    parameters: Parameters = {}


class InferenceRequest(BaseModel):
    id: str | None = None
    inputs: list[TensorData] = Field(description="One tensor of rows, or one for each column, named for it.")
    outputs: list[RequestedOutput] = Field([], description="The default is predict.")
    parameters: Parameters = {}


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[TensorData]
    parameters: dict[str, str] = Field({}, description="warnings, if there are any.")


class _Wanted(msgspec.Struct):
    name: str
    parameters: Parameters | None = None


class _Request(msgspec.Struct, forbid_unknown_fields=True):
    inputs: list[Tensor]
    outputs: list[_Wanted] | None = None
    id: str | None = None
    parameters: Parameters | None = None


_decode = msgspec.json.Decoder(_Request).decode
_INFER: dict[str, Any] = {
    "response_model": InferenceResponse,
    "responses": {200: {"content": {"application/octet-stream": BINARY}}},
    "openapi_extra": takes({"application/json": json_body(InferenceRequest, _EXAMPLE)}),
}


@router.get("")
async def server_metadata() -> ServerMetadata:
    return ServerMetadata(name="svmserve", version=installed_version("svmserve"), extensions=["binary_tensor_data"])


@router.get("/health/live")
async def server_live() -> dict[str, bool]:
    return {"live": True}


@router.get("/health/ready")
async def server_ready(service: ServiceDep) -> dict[str, bool]:
    check_ready(service)
    return {"ready": True}


@router.get("/models/{name}")
async def live_metadata(call: CallDep, name: ModelPath) -> ModelMetadata:
    return await version_metadata(call, name, LIVE)


@router.get("/models/{name}/versions/{version}")
async def version_metadata(call: CallDep, name: ModelPath, version: VersionPath) -> ModelMetadata:
    model = (await load(call, name, version)).model
    state = await run_in_threadpool(call.service.cache.state, name)
    if model.encoder.numeric or model.encoder.sparse:
        inputs = [TensorMetadata(name=_MATRIX, datatype="FP64", shape=[-1, model.encoder.n_inputs])]
    else:
        inputs = [
            TensorMetadata(name=column.name, datatype="FP64" if column.kind == "numeric" else "BYTES", shape=[-1])
            for column in model.encoder.schema
        ]
    outputs = [
        TensorMetadata(name=output, datatype=_datatype(model, output), shape=[-1, width] if width > 1 else [-1])
        for output in get_args(Output)
        if (width := model.width(output)) and (output != "predict_proba" or model.has_probabilities)
    ]
    return ModelMetadata(name=name, versions=list(map(str, state.versions)), inputs=inputs, outputs=outputs)


@router.get("/models/{name}/ready")
async def live_ready(call: CallDep, name: ModelPath) -> ModelReady:
    return await version_ready(call, name, LIVE)


@router.get("/models/{name}/versions/{version}/ready")
async def version_ready(call: CallDep, name: ModelPath, version: VersionPath) -> ModelReady:
    return ModelReady(name=(await load(call, name, version)).name)


@inference.post("/models/{name}/infer", **_INFER)
async def live_infer(call: CallDep, name: ModelPath) -> Response:
    return await version_infer(call, name, LIVE)


@inference.post("/models/{name}/versions/{version}/infer", **_INFER)
async def version_infer(call: CallDep, name: ModelPath, version: VersionPath) -> Response:
    if query := call.scope["query_string"]:
        check_names([query.decode(errors="replace").partition("=")[0]], ())
    body = await call.body()
    loaded = await load(call, name, version)
    length = call.headers.get(_JSON_LENGTH.lower().encode(), b"%d" % len(body))
    if not (length.isdigit() and len(length) < 20 and int(length) <= len(body)):
        raise Invalid(f"{_JSON_LENGTH} must be the size of the JSON that starts this body of {len(body)} bytes")
    small = len(body) <= INLINE_BYTES
    text, binary = body[: int(length)], memoryview(body)[int(length) :]
    request = _parse(text) if small else await call.in_thread(call.service.scorers, _parse, text)
    wanted = _wanted(request)
    return await respond(
        call,
        loaded,
        sum(map(loaded.model.width, wanted)),
        small,
        lambda: _rows(loaded.model, request.inputs, read_tensors(request.inputs, binary)),
        lambda rows: _answer(loaded, rows, wanted, request.id),
    )


def _parse(text: bytes) -> _Request:
    try:
        try:
            return _decode(text)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return _decode(msgspec.json.encode(bodies.document(text)))
    except (msgspec.ValidationError, RecursionError) as error:
        raise Invalid(f"this is no inference request: {error!s:.300}") from None


def _wanted(request: _Request) -> dict[Output, bool]:
    """The outputs asked for, and whether each is to be binary."""
    all_binary = (request.parameters or {}).get("binary_data_output", False)
    wanted: dict[Any, bool] = {}
    for output in request.outputs or [_Wanted("predict")]:
        parameters = output.parameters or {}
        if output.name not in get_args(Output):
            raise Invalid(f'unknown output "{output.name:.80}": ask for {", ".join(get_args(Output))}')
        if unsupported := _UNSUPPORTED.intersection(parameters):
            raise Invalid(f"output {output.name}: this server has no {min(unsupported)} extension, so leave it out")
        wanted[output.name] = bool(parameters.get("binary_data", all_binary))
    return wanted


def _rows(model: Model, inputs: list[Tensor], arrays: list[NDArray[Any]]) -> Any:
    if not inputs:
        raise Invalid("inputs is empty: send one tensor of rows, or one for each column")
    first, encoder = arrays[0], model.encoder
    is_column = first.size == len(first) and encoder.named and inputs[0].name in encoder.names
    if len(inputs) == 1 and not is_column:
        rows = first if first.ndim == 2 else first.reshape((-1, 1) if encoder.n_inputs == 1 else (1, -1))
        return rows.tolist() if rows.dtype == object else rows
    columns = {}
    for tensor, array in zip(inputs, arrays, strict=True):
        if array.size != len(array) or len(array) != len(first) or tensor.name in columns:
            raise tensor.fault(f"each column is sent once, with the shape [{len(first)}] or [{len(first)}, 1]")
        columns[tensor.name] = array.ravel().tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _datatype(model: Model, output: Output) -> str:
    if output != "predict" or model.report.type in ("svr", "nu_svr"):
        return "FP64"
    return {bool: "BOOL", int: "INT64", float: "FP64", str: "BYTES"}[type(model.classes[0]) if model.classes else int]


def _answer(loaded: Loaded, rows: Any, wanted: dict[Output, bool], request_id: str | None) -> Response:
    content: dict[str, Any] = {"model_name": loaded.name, "model_version": str(loaded.version), "outputs": []}
    if request_id is not None:
        content["id"] = request_id
    binaries = []
    for output, binary in wanted.items():
        scored = loaded.model.score(rows, output)
        if scored.empty:
            raise Invalid(f"row {scored.empty[0]} has no value at all, and a tensor cannot answer null: leave it out")
        values = np.array(scored.predictions(), object) if output == "predict" else np.asarray(scored.values)
        tensor: dict[str, Any] = {"name": output, "datatype": _datatype(loaded.model, output), "shape": values.shape}
        if binary:
            binaries.append(to_binary(values, tensor["datatype"]))
            tensor["parameters"] = {"binary_data_size": len(binaries[-1])}
        else:
            tensor["data"] = values.ravel().tolist()
        content["outputs"].append(tensor)
        if scored.warnings:
            content["parameters"] = {"warnings": "\n".join(scored.warnings)}
    if not binaries:
        return Answer(content)
    text = msgspec.json.encode(content)
    return Response(b"".join([text, *binaries]), 200, {_JSON_LENGTH: str(len(text))}, "application/octet-stream")
