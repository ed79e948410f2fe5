"""JSON bodies into rows and options."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from svmcore.arrays import Floats
from svmcore.readers.lenient import Unread
from svmserve.errors import Invalid
from svmserve.monitoring.ids import Ids, as_ids
from svmserve.scoring.matrices import read_matrix

EXPECTED = 'send {"instances": [row, ...]}'

_OR_A_FILE = "correct it, or give a file's Content-Type"
_OPENING = re.compile(rb'[ \t\r\n]*\{[ \t\r\n]*"instances"[ \t\r\n]*:')
_IDS = re.compile(rb'[ \t\r\n]*,[ \t\r\n]*"ids"')
_decode = msgspec.json.Decoder().decode


def instances(body: bytes, width: int | None, lenient: bool = False) -> tuple[Floats | list[Any], Ids | None]:
    """A scoring request's rows and their ids. Given the `width` of a model of numbers alone, the rows are an array.

    With `lenient`, a row that holds NaN or an infinity is an `Unread`, and no fault of the whole body.
    """
    if width and (opening := _OPENING.match(body)) and (matrix := read_matrix(body, width, opening.end())):
        rows, end = matrix
        if body[end:].strip(b" \t\r\n") == b"}":
            return rows, None
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            if _IDS.match(body, end) and (rest := _decode(b'{"ids":0' + body[end:])).keys() == {"ids"}:
                return rows, _ids(rest["ids"], len(rows))
    unread: dict[int, Unread] = {}
    found, ids = document(body, unread=unread if lenient else None), None
    if isinstance(found, dict):
        ids = found.pop("ids", None)
        if len(found) > 1 or "instances" not in found:
            unknown = next((f'unknown field "{key:.80}"' for key in found if key != "instances"), "no instances")
            raise Invalid(f"{unknown} in the body: {EXPECTED}, and put model and version in the query")
        found = found["instances"]
    for at, row in unread.items():
        found[at] = row
    return row_list(found), _ids(ids, len(found))


def _ids(given: Any, rows: int) -> Ids | None:
    return None if given is None else as_ids(given, rows)


def row_list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise Invalid(f"instances is {json.dumps(value):.80}, not a list of rows: {EXPECTED}")
    if not value:
        raise Invalid(f"instances has no rows: {EXPECTED}")
    return value


def fields(body: bytes, remedy: str = _OR_A_FILE) -> dict[str, Any]:
    if not isinstance(found := document(body, remedy=remedy), dict):
        raise Invalid("the body is not a JSON object: send {...} with the fields that /docs lists for this route")
    return found


def document(
    body: bytes, nan_is_null: bool = False, unread: dict[int, Unread] | None = None, remedy: str = _OR_A_FILE
) -> Any:
    """Any JSON value whose numbers are finite and whose text is Unicode.

    Given `unread`, each of the body's rows with another number is moved there, by its place, and leaves a null.
    """
    try:
        return _decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        pass
    # The standard parser is slower, but it reads BOMs and UTF-16, and reads on past a NaN, which can then be placed.
    try:
        found = json.loads(body, parse_constant=lambda word: None if nan_is_null and word == "NaN" else float(word))
        rows = found.get("instances") if isinstance(found, dict) else found
        if unread is not None and isinstance(rows, list):
            for at, row in enumerate(rows):
                if reason := next(_non_finite(row, f"instances[{at}]"), None):
                    unread[at], rows[at] = Unread(reason, json.dumps(row)), None
        for reason in _non_finite(found, ""):
            raise Invalid(reason)
        return _decode(json.dumps(found))
    except RecursionError:
        raise Invalid("the body's JSON is nested too deeply: a row is a flat list or object") from None
    except (ValueError, msgspec.DecodeError) as error:
        cause = error if body else "it is empty"
        raise Invalid(f"the body is not valid JSON ({cause}): {remedy}") from None


def _non_finite(value: Any, place: str) -> Iterator[str]:
    if isinstance(value, float) and not math.isfinite(value):
        fault = "NaN" if math.isnan(value) else "infinite or too large"
        yield f"{place or 'the body'} is {fault}: send a finite number, or null for a missing value"
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _non_finite(item, f"{place}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _non_finite(item, f"{place}.{key:.80}".removeprefix("."))
