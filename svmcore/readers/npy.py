"""NumPy's .npy files. Nothing is unpickled, and a header that claims more than the file holds allocates nothing."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from svmcore.data import Table
from svmcore.errors import InputError
from svmcore.readers.objects import check_shape, from_array
from svmcore.readers.request import Request
from svmcore.readers.streams import ByteStream


def read_npy(content: ByteStream, request: Request) -> Iterator[Table]:
    stream: Any = content
    try:
        first_version = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(stream)
    except InputError:
        raise
    except Exception as error:  # NumPy evaluates the header as a literal, which fails in many ways
        raise _unreadable(error) from None
    check_shape((*shape, len(dtype.names)) if dtype.names else shape, request.limits)
    row_bytes = max(1, math.prod(shape[1:]) * dtype.itemsize)
    step = shape[0] if fortran or request.batch_bytes is None else 1 + request.batch_bytes // row_bytes
    for start in range(0, shape[0], step):
        part = (min(step, shape[0] - start), *shape[1:])
        data = content.read(part[0] * row_bytes)
        try:
            array = np.frombuffer(data, dtype, math.prod(part)).reshape(part, order="F" if fortran else "C")
        except ValueError as error:
            raise _unreadable(error) from None
        table = from_array(array, request.limits)
        table.dialect = request.dialect.found(format="npy")
        yield table


def _unreadable(error: Exception) -> InputError:
    return InputError(f"the .npy file cannot be read ({error}): save a numeric array with numpy.save")
