"""The Open Inference Protocol's tensors, in JSON and in its binary extension."""

import math
import struct
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from svmserve.errors import Invalid
from svmserve.scoring.matrices import read_matrix

Parameters = dict[str, Any]

_DTYPES = {
    "BOOL": "?",
    **{f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}
DATATYPES = (*_DTYPES, "BYTES")

_LENGTH = struct.Struct("<I")


def _decoders(cell: Any) -> list[msgspec.json.Decoder[Any]]:
    return [msgspec.json.Decoder(list[cell]), msgspec.json.Decoder(list[list[cell]])]


_NUMBERS, _WHOLE = _decoders(float | None), _decoders(int | None)
_DECODERS = {"BOOL": _decoders(bool | None), "BYTES": _decoders(str | float | int | bool | None)}


class Tensor(msgspec.Struct):
    """An input. Its `data` is decoded only once its datatype is known."""

    name: str
    shape: list[int]
    datatype: str
    data: msgspec.Raw = msgspec.Raw(b"[]")
    parameters: Parameters | None = None

    def fault(self, text: str) -> Invalid:
        return Invalid(f'input "{self.name:.80}": {text}')


def read_tensors(inputs: list[Tensor], binary: memoryview) -> list[NDArray[Any]]:
    """Each input in its shape. Text and null come as objects. `binary` is what follows the request's JSON."""
    arrays = []
    for tensor in inputs:
        if tensor.datatype not in DATATYPES:
            raise tensor.fault(f"unknown datatype {tensor.datatype!r:.80}: use {', '.join(DATATYPES)}")
        if not 1 <= len(tensor.shape) <= 2 or min(tensor.shape) < 1:
            raise tensor.fault(
                f"the shape is {tensor.shape!r:.80}: send [rows] or [rows, columns], at least one of each"
            )
        size = (tensor.parameters or {}).get("binary_data_size")
        if size is None:
            values = _from_json(tensor)
        elif isinstance(size, int) and 0 <= size <= len(binary):
            values, binary = _from_binary(tensor, binary[:size]), binary[size:]
        else:
            raise tensor.fault(f"binary_data_size is {size!r:.80}, but {len(binary)} bytes follow the JSON")
        if len(values) != math.prod(tensor.shape):
            raise tensor.fault(f"it holds {len(values)} values, which do not fill the shape {tensor.shape!r:.80}")
        arrays.append(values.reshape(tensor.shape))
    if binary:
        raise Invalid(f"{len(binary)} bytes of the body belong to no input: check each binary_data_size")
    return arrays


def _from_json(tensor: Tensor) -> NDArray[Any]:
    floating = tensor.datatype.startswith("FP")
    if floating and (found := read_matrix(b"[%b]" % bytes(tensor.data), min(math.prod(tensor.shape), 2**40))):
        return found[0].ravel()
    flat, nested = _NUMBERS if floating else _DECODERS.get(tensor.datatype, _WHOLE)
    try:
        if bytes(memoryview(tensor.data)[1:64]).lstrip().startswith(b"["):
            rows = nested.decode(tensor.data)
            if len(rows) != tensor.shape[0] or len(set(map(len, rows))) != 1:
                raise tensor.fault(f"its nested data does not have the shape {tensor.shape!r:.80}")
            values = [value for row in rows for value in row]
        else:
            values = flat.decode(tensor.data)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise tensor.fault(f"its data is not {tensor.datatype}: {error}") from None
    return np.array(values, np.float64 if floating else object)


def _from_binary(tensor: Tensor, content: memoryview) -> NDArray[Any]:
    try:
        if tensor.datatype != "BYTES":
            return np.frombuffer(content, _DTYPES[tensor.datatype])
        texts, end = [], 0
        while end < len(content):
            start = end + _LENGTH.size
            end = start + _LENGTH.unpack_from(content, end)[0]
            if end > len(content):
                raise ValueError("a text runs past the end")
            texts.append(str(content[start:end], "utf-8"))
        return np.array(texts, object)
    except (ValueError, struct.error) as error:
        raise tensor.fault(f"its bytes are not {tensor.datatype}: {error}") from None


def to_binary(values: NDArray[Any], datatype: str) -> bytes:
    if datatype != "BYTES":
        return values.astype(_DTYPES[datatype]).tobytes()
    return b"".join(_LENGTH.pack(len(text)) + text for text in map(str.encode, values.tolist()))
