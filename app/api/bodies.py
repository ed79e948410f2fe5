"""JSON bodies into rows and options."""

import json
import math
import struct
from collections.abc import Iterator
from itertools import starmap
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from app.errors import Invalid

EXPECTED = 'send {"instances": [row, ...]}'


class _Matrix(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    instances: list[list[float]]


_decode_matrix = msgspec.json.Decoder(_Matrix).decode
_decode = msgspec.json.Decoder().decode
_FAULTS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


def instances(body: bytes, numeric: bool) -> NDArray[np.float64] | list[Any]:
    """The rows of a scoring request. For a model with only `numeric` columns, rows of numbers come as one array."""
    if numeric:
        try:
            rows = _decode_matrix(body).instances
            shape = len(rows), len(rows[0])
            if shape[0] == 1:
                return np.array(rows)
            # Twice as fast as np.array, and a ragged row is an error here too.
            packed = bytearray().join(starmap(struct.Struct(f"{shape[1]}d").pack, rows))
            return np.ndarray(shape, np.float64, packed)
        except (*_FAULTS, IndexError, struct.error):
            pass  # The encoder takes the other forms of row, and names what is wrong with a bad one.
    found = document(body)
    if isinstance(found, dict):
        if len(found) > 1 or "instances" not in found:
            unknown = next((f'unknown field "{key:.80}"' for key in found if key != "instances"), "no instances")
            raise Invalid(f"{unknown} in the body: {EXPECTED}, and put model and version in the query")
        found = found["instances"]
    return row_list(found)


def row_list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise Invalid(f"instances is {json.dumps(value):.80}, not a list of rows: {EXPECTED}")
    if not value:
        raise Invalid(f"instances has no rows: {EXPECTED}")
    return value


def fields(body: bytes) -> dict[str, Any]:
    if not isinstance(found := document(body), dict):
        raise Invalid("the body is not a JSON object: send {...} with the fields that /docs lists for this route")
    return found


def document(body: bytes) -> Any:
    """Any JSON value whose numbers are finite and whose text is Unicode."""
    try:
        return _decode(body)
    except _FAULTS:
        pass
    # The standard parser is slower, but it reads BOMs and UTF-16, and reads on past a NaN, which can then be placed.
    try:
        found = json.loads(body)
        for place, value in _non_finite(found, ""):
            raise Invalid(f"{place or 'the body'} is {value}: send a finite number, or null for a missing value")
        return _decode(json.dumps(found))
    except RecursionError:
        raise Invalid("the body's JSON is nested too deeply: a row is a flat list or object") from None
    except (ValueError, msgspec.DecodeError) as error:
        reason = error if body else "it is empty"
        raise Invalid(f"the body is not valid JSON ({reason}): correct it, or give a file's Content-Type") from None


def _non_finite(value: Any, place: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, float) and not math.isfinite(value):
        yield place, "NaN" if math.isnan(value) else "infinite or too large"
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _non_finite(item, f"{place}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _non_finite(item, f"{place}.{key:.80}".removeprefix("."))
