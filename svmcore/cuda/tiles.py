"""Kernel tiles on the GPU: a matrix product, then one pass that runs the kernel's program and sums each row."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import cupy
import cupyx.scipy.sparse
import numpy as np
from cupyx import jit

from svmcore.arrays import Matrix, is_dense
from svmcore.errors import LimitError
from svmcore.kernels.algebra import Kernel
from svmcore.kernels.program import (
    ABSOLUTE,
    DEGREE,
    DOT,
    EXPONENTIAL,
    FUNCTION,
    MEASURE,
    SCALE,
    SHIFT,
    SQUARED,
    TANH,
    WEIGHT,
)

TILE_VALUES = 2**26
_THREADS, _WARP = 256, 32
# Past this gamma |x|^2, a distance found from norms and a product would lose digits that the audit needs.
_SAFE_EXPONENT = 1e3

with warnings.catch_warnings(action="ignore", category=FutureWarning):
    # CuPy calls this interface experimental, so the gpu extra holds its major version.
    _rawkernel, _device_rawkernel = jit.rawkernel(), jit.rawkernel(device=True)


@contextmanager
def on_gpu() -> Iterator[None]:
    """Run on this thread's own stream, so that pairs of classes overlap, and turn a full card into a clear refusal."""
    try:
        with cupy.cuda.Stream.ptds:
            yield
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise LimitError(
            f'device="cuda": the data does not fit in the memory of the GPU ({error}): use fewer rows, or device="cpu"'
        ) from None


def upload(X: Matrix) -> Any:
    return cupy.asarray(X) if is_dense(X) else cupyx.scipy.sparse.csr_matrix(X)


@dataclass(frozen=True)
class Points:
    """Dense rows on the GPU, with their squared norms."""

    values: Any
    norms: Any

    @classmethod
    def of(cls, values: Any) -> "Points":
        values = values if isinstance(values, cupy.ndarray) else values.toarray(order="C")
        return cls(values, (values * values).sum(axis=1))

    def __getitem__(self, rows: Any) -> "Points":
        return Points(self.values[rows], self.norms[rows])


class Tiles:
    """A kernel in one precision, on rows whose squared norms are at most `largest`."""

    def __init__(self, kernel: Kernel, dtype: Any, largest: float) -> None:
        program = kernel.program
        self._program, self._one = cupy.asarray(program, dtype), dtype(1)
        self._lines = tuple((int(f[MEASURE]), int(f[FUNCTION]), int(f[DEGREE]), bool(f[WEIGHT])) for f in program)
        self._measures = {line[0] for line in self._lines}
        steepest = np.abs(program[program[:, MEASURE] == SQUARED, SCALE]).max(initial=0)
        self._expand = bool(steepest * largest <= _SAFE_EXPONENT)

    def matrix(self, A: Points, B: Points) -> Any:
        """K(A, B)"""
        measured = self._measure(A, B)
        self._run(measured, A, B, B.norms, A.norms, self._expand, True)
        return measured[DOT]

    def add_sums(self, A: Points, B: Points, weights: Any, sums: Any) -> None:
        """sums += K(A, B) @ weights"""
        self._run(self._measure(A, B), A, B, weights, sums, self._expand, False)

    def diagonal(self, norms: Any) -> Any:
        """K(x, x), from the rows' squared norms."""
        values, nothing = norms[:, None].copy(), cupy.zeros((len(norms), 1), norms.dtype)
        points = Points(None, norms)
        self._run([values, nothing, nothing], points, points, norms, norms, False, True)
        return values[:, 0]

    def _measure(self, A: Points, B: Points) -> list[Any]:
        """The three measures. One that the program never reads is the first again."""
        measured = [A.values.dot(B.values.T)] * 3
        for measure in self._measures - ({DOT, SQUARED} if self._expand else {DOT}):
            out = measured[measure] = cupy.empty_like(measured[DOT])
            _differences[len(out), _THREADS](A.values, B.values.T.copy(), measure == SQUARED, out)
        return measured

    def _run(
        self, measured: list[Any], A: Points, B: Points, weights: Any, sums: Any, expand: bool, keep: bool
    ) -> None:
        blocks = -(-len(measured[DOT]) * _WARP // _THREADS)
        arguments = (self._program, self._one, *measured, A.norms, B.norms, weights, sums)
        _finisher(self._lines, expand, keep)((blocks,), (_THREADS,), arguments)


@_rawkernel  # type: ignore[untyped-decorator]
def _differences(A: Any, B: Any, squared: Any, out: Any) -> None:
    """Distances between the rows of A and the columns of B."""
    row = jit.blockIdx.x
    for column in range(cupy.int32(jit.threadIdx.x), cupy.int32(B.shape[1]), _THREADS):
        total = A[row, 0] - A[row, 0]
        for k in range(cupy.int32(A.shape[1])):
            difference = A[row, k] - B[k, column]
            total += difference * difference if squared else cupy.abs(difference)
        out[row, column] = total


def _with_line(before: Any, line: int, measure: int, function: int, degree: int, last: bool) -> Any:
    """The device function for a program up to `line`. It gives the sum of the finished terms and the open product."""

    @_device_rawkernel  # type: ignore[untyped-decorator]
    def step(program: Any, dot: Any, squared: Any, absolute: Any, one: Any) -> Any:
        value, product = one - one, one
        if line > 0:
            value, product = before(program, dot, squared, absolute, one)
        base = (dot, squared, absolute)[measure] * program[line, SCALE] + program[line, SHIFT]
        if function == EXPONENTIAL:
            product *= cupy.exp2(base)
        elif function == TANH:
            product *= cupy.tanh(base)
        else:
            for _ in range(degree):
                product *= base
        if last:
            value, product = value + product * program[line, WEIGHT], one
        return value, product

    return step


@cache
def _finisher(lines: tuple[tuple[int, int, int, bool], ...], expand: bool, keep: bool) -> Any:
    """A warp for each row: kernel values go over `dot` if `keep`, and otherwise into the row's weighted sum.

    The program's form is compiled in. Its numbers are read as it runs, so that a new gamma compiles nothing.
    """
    kernel_value: Any = None
    for number, line in enumerate(lines):
        kernel_value = _with_line(kernel_value, number, *line)
    has_absolute = any(line[0] == ABSOLUTE for line in lines)

    @_rawkernel  # type: ignore[untyped-decorator]
    def finish(
        program: Any, one: Any, dot: Any, squared: Any, absolute: Any, left: Any, right: Any, weights: Any, sums: Any
    ) -> None:
        row = cupy.int32(jit.blockIdx.x) * (_THREADS // _WARP) + cupy.int32(jit.threadIdx.x >> 5)
        lane = cupy.int32(jit.threadIdx.x & 31)
        if row < cupy.int32(dot.shape[0]):
            total = one - one
            for column in range(lane, cupy.int32(dot.shape[1]), _WARP):
                inner = dot[row, column]
                distance, other = left[row] + right[column] - inner - inner, inner
                if not expand:
                    distance = squared[row, column]
                if has_absolute:
                    other = absolute[row, column]
                value, _ = kernel_value(program, inner, distance, other, one)
                if keep:
                    dot[row, column] = value
                else:
                    total += value * weights[column]
            if not keep:
                for step in range(5):
                    total += jit.shfl_down_sync(0xFFFFFFFF, total, cupy.uint32(16 >> step))
                if lane == 0:
                    sums[row] += total

    return finish
