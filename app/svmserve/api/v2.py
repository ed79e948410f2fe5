"""The Open Inference Protocol (KServe V2) over REST, translated onto the scoring path."""

from importlib.metadata import version as installed_version
from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from svmcore.model import Output
from svmserve.api.call import Call, CallDep
from svmserve.api.direct import ScoringRouter, load
from svmserve.api.openapi import BINARY, ROUTING_KEY, json_body, takes
from svmserve.api.operations import check_ready
from svmserve.api.query import ModelPath, VersionPath
from svmserve.api.service import ServiceDep
from svmserve.records import LIVE
from svmserve.scoring.inference import JSON_LENGTH, InferRequest, datatype
from svmserve.scoring.parameters import check_names
from svmserve.scoring.tensors import DATATYPES, Parameters

_MATRIX = "input-0"
_EXAMPLE = {
    "inputs": [{"name": _MATRIX, "shape": [2, 4], "datatype": "FP64", "data": [5.1, 3.5, 1.4, 0.2, 6.7, 3, 5.2, 2.3]}]
}

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])
inference = ScoringRouter(prefix="/v2", tags=["Open Inference Protocol"])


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


_INFER: dict[str, Any] = {
    "response_model": InferenceResponse,
    "responses": {200: {"content": {"application/octet-stream": BINARY}}},
    "openapi_extra": takes({"application/json": json_body(InferenceRequest, _EXAMPLE)}) | {"parameters": [ROUTING_KEY]},
}


@router.get("")
async def server_metadata() -> ServerMetadata:
    """The server's name, version and extensions."""
    return ServerMetadata(name="svmserve", version=installed_version("svmserve"), extensions=["binary_tensor_data"])


@router.get("/health/live")
async def server_live() -> dict[str, bool]:
    """Whether the process answers."""
    return {"live": True}


@router.get("/health/ready")
async def server_ready(service: ServiceDep) -> dict[str, bool]:
    """Whether the live models are loaded."""
    check_ready(service)
    return {"ready": True}


@router.get("/models/{name}")
async def live_metadata(call: CallDep, name: ModelPath) -> ModelMetadata:
    """The live version's input and output tensors."""
    return await version_metadata(call, name, LIVE)


@router.get("/models/{name}/versions/{version}")
async def version_metadata(call: CallDep, name: ModelPath, version: VersionPath) -> ModelMetadata:
    """A version's input and output tensors."""
    model = (await load(call, name, version)).model
    state = await run_in_threadpool(call.service.cache.state, name)
    if model.encoder.numeric or model.encoder.sparse:
        inputs = [TensorMetadata(name=_MATRIX, datatype="FP64", shape=[-1, model.encoder.n_inputs])]
    else:
        inputs = [
            TensorMetadata(name=column.name, datatype="FP64" if column.kind == "numeric" else "BYTES", shape=[-1])
            for column in model.encoder.columns
        ]
    outputs = [
        TensorMetadata(name=output, datatype=datatype(model, output), shape=[-1, width] if width > 1 else [-1])
        for output in get_args(Output)
        if (width := model.width(output)) and (output != "predict_proba" or model.has_probabilities)
    ]
    return ModelMetadata(name=name, versions=list(map(str, state.versions)), inputs=inputs, outputs=outputs)


@router.get("/models/{name}/ready")
async def live_ready(call: CallDep, name: ModelPath) -> ModelReady:
    """Whether the live version can answer."""
    return await version_ready(call, name, LIVE)


@router.get("/models/{name}/versions/{version}/ready")
async def version_ready(call: CallDep, name: ModelPath, version: VersionPath) -> ModelReady:
    """Whether a version can answer."""
    return ModelReady(name=(await load(call, name, version)).name)


@inference.scores("/models/{name}/infer", **_INFER)
def live_infer(call: CallDep, name: ModelPath) -> InferRequest:
    """Score tensors with the live version."""
    return _infer_request(call, name, LIVE)


@inference.scores("/models/{name}/versions/{version}/infer", **_INFER)
def version_infer(call: CallDep, name: ModelPath, version: VersionPath) -> InferRequest:
    """Score tensors with a version."""
    return _infer_request(call, name, version)


def _infer_request(call: Call, name: str, version: str) -> InferRequest:
    if query := call.scope["query_string"]:
        check_names([query.decode(errors="replace").partition("=")[0]], ())
    return InferRequest(name, version, call.headers.get(JSON_LENGTH))
