"""The model file: a safetensors container of arrays and one JSON document, with a checksum over every byte.

The document is the header's only metadata entry, because safetensors writes several in no fixed order.
The checksum is the SHA-256 of the file with the checksum's own digits written as zeros.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from svmcore.errors import ModelFileError

FORMAT = 2
_KEY = "svmserve"
_BLANK = b"0" * 64

Arrays = dict[str, NDArray[Any]]


def pack(document: Mapping[str, Any], arrays: Arrays) -> bytes:
    text = json.dumps({"format": FORMAT, "checksum": _BLANK.decode(), **document}, allow_nan=False)
    # safetensors writes an array's buffer as it lies, so any other layout would be saved wrongly.
    contiguous = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    content = safetensors.numpy.save(contiguous, metadata={_KEY: text})
    return content.replace(_BLANK, hashlib.sha256(content).hexdigest().encode(), 1)


def unpack(content: bytes) -> tuple[dict[str, Any], Arrays]:
    """The document and the arrays of a file whose format is known and whose checksum holds."""
    try:
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        document = json.loads(header["__metadata__"][_KEY])
        number, checksum = document["format"], document["checksum"].encode()
        start = content.index(checksum)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ModelFileError("not an svmserve model file, or its header is damaged or cut short") from None
    if type(number) is not int or not 1 <= number <= FORMAT:
        raise ModelFileError(
            f"the model file has format {number!r:.20} and this release reads up to {FORMAT}: upgrade svmserve"
        )
    view = memoryview(content)
    digest = hashlib.sha256(view[:start])
    digest.update(_BLANK)
    digest.update(view[start + len(_BLANK) :])
    if digest.hexdigest().encode() != checksum:
        raise ModelFileError("the model file is damaged or cut short (its checksum does not match): copy it again")
    try:
        return document, safetensors.numpy.load(content)
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise ModelFileError(f"the model file's arrays cannot be read: {error}") from None


def is_safetensors(head: bytes) -> bool:
    """Whether a file that starts with these bytes is such a container."""
    return head[6:9] == b"\0\0{"
