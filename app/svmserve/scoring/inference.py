"""The Open Inference Protocol's request and answer (KServe V2), with its binary tensor extension."""

from collections.abc import Iterator
from typing import Any, NamedTuple, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from svmcore.model import Model, Output, Scored
from svmserve.errors import Invalid
from svmserve.monitoring.ids import Ids, as_ids
from svmserve.monitoring.observation import Observation
from svmserve.registry import Loaded
from svmserve.scoring import bodies
from svmserve.scoring.effort import Body, Effort, json_effort, whole
from svmserve.scoring.request import Answer, ScoringLimits
from svmserve.scoring.tensors import Parameters, Tensor, read_tensors, to_binary

JSON_LENGTH = b"inference-header-content-length"
IDS = "ids"
"""The input that names the rows, unless the model has a column of that name."""

_UNSUPPORTED = {"classification", "shared_memory_region"}


class _Wanted(msgspec.Struct):
    name: str
    parameters: Parameters | None = None


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    inputs: list[Tensor]
    outputs: list[_Wanted] | None = None
    id: str | None = None
    # The protocol's gRPC form has these two, and KServe's client sends them over REST as well. The path decides.
    model_name: str | None = None
    model_version: str | None = None
    parameters: Parameters | None = None


_decode = msgspec.json.Decoder(_Body).decode


class InferRequest(NamedTuple):
    """`json_length` is the header that says where the body's JSON ends and its binary tensors start."""

    model: str
    version: str
    json_length: bytes | None = None

    @property
    def batched(self) -> bool:
        return False

    def effort(self, model: Model, body: Body) -> Effort:
        binary = len(body) - self._split(body) if isinstance(body, bytes) else 0
        return json_effort(model, body, 1 + 2 * model.machine.n_classes, binary)

    def parts(self, loaded: Loaded, body: Body, limits: ScoringLimits, seen: Observation | None) -> Iterator[Answer]:
        model = loaded.model
        request, rows, ids = self._read(model, whole(body))
        wanted = _wanted(request)
        limits.check(model, len(rows), sum(map(model.width, wanted)))
        encoded = model.encoder.encode(rows)
        outputs = {output: model.score(encoded, output) for output in wanted}
        made = _answer(loaded, outputs, wanted, request.id)
        if seen is not None:
            scores = outputs.get("decision_function")
            fullest = next(outputs[one] for one in ("predict_proba", "predict", "decision_function") if one in outputs)
            seen.add(model, rows, ids, encoded, fullest, scores)
        yield made

    def inputs(self, model: Model, body: Body, limits: ScoringLimits) -> Iterator[Any]:
        yield self._read(model, whole(body))[1]

    def _read(self, model: Model, body: bytes) -> tuple[_Body, Any, Ids | None]:
        split = self._split(body)
        request = _parse(body[:split])
        inputs, arrays, ids = request.inputs, read_tensors(request.inputs, memoryview(body)[split:]), None
        if len(inputs) > 1 and IDS in (names := [one.name for one in inputs]) and IDS not in model.encoder.names:
            del inputs[names.index(IDS)]
            ids = arrays.pop(names.index(IDS)).ravel().tolist()
        rows = _rows(model, inputs, arrays)
        return request, rows, None if ids is None else as_ids(ids, len(rows))

    def _split(self, body: bytes) -> int:
        if (length := self.json_length) is None:
            return len(body)
        if not (length.isdigit() and len(length) < 20 and int(length) <= len(body)):
            name = JSON_LENGTH.decode().title()
            raise Invalid(f"{name} must be the size of the JSON that starts this body of {len(body)} bytes")
        return int(length)


def _parse(text: bytes) -> _Body:
    try:
        try:
            return _decode(text)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return _decode(msgspec.json.encode(bodies.document(text, nan_is_null=True)))
    except (msgspec.ValidationError, RecursionError) as error:
        raise Invalid(f"this is no inference request: {error!s:.300}") from None


def _wanted(request: _Body) -> dict[Output, bool]:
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


def datatype(model: Model, output: Output) -> str:
    if output != "predict" or model.report.type in ("svr", "nu_svr"):
        return "FP64"
    return {bool: "BOOL", int: "INT64", float: "FP64", str: "BYTES"}[type(model.classes[0]) if model.classes else int]


def _answer(
    loaded: Loaded, outputs: dict[Output, Scored], wanted: dict[Output, bool], request_id: str | None
) -> Answer:
    content: dict[str, Any] = {"model_name": loaded.name, "model_version": str(loaded.version), "outputs": []}
    if request_id is not None:
        content["id"] = request_id
    binaries = []
    for output, binary in wanted.items():
        scored = outputs[output]
        if scored.empty:
            raise Invalid(f"row {scored.empty[0]} has no value at all, and a tensor cannot answer null: leave it out")
        values = np.array(scored.predictions(), object) if output == "predict" else np.asarray(scored.values)
        tensor: dict[str, Any] = {"name": output, "datatype": datatype(loaded.model, output), "shape": values.shape}
        if binary:
            binaries.append(to_binary(values, tensor["datatype"]))
            tensor["parameters"] = {"binary_data_size": len(binaries[-1])}
        else:
            tensor["data"] = values.ravel().tolist()
        content["outputs"].append(tensor)
        if scored.warnings:
            content["parameters"] = {"warnings": "\n".join(scored.warnings)}
    if not binaries:
        return Answer(msgspec.json.encode(content), len(scored))
    text = msgspec.json.encode(content)
    headers = ((JSON_LENGTH, b"%d" % len(text)),)
    return Answer(b"".join([text, *binaries]), len(scored), b"application/octet-stream", headers)
