"""A strip of floats held in vector registers, as a Numba type.

Numba's loop vectoriser can neither keep a block of sums in registers nor vectorise `exp`. With strips, the hot loops
say what is a vector, once, for float32 and float64 alike, and LLVM picks the instructions for the processor at hand.
Nothing here checks bounds: every array that is read in strips is padded to whole strips.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, config, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from svmcore.arrays import Reals
from svmcore.kernels.jit import compiled

_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Four strips of sums and one of data must fit the register file: 32 x 64 bytes with AVX-512, about 512 bytes otherwise.
STRIP_BYTES = 256 if "+avx512f" in _FEATURES else 64
SQUARE = 8  # the side of what `transpose` turns in registers; a strip has a multiple of it in lanes
_TAG_MASK = 2**11 - 1
MAX_TAG = _TAG_MASK + 1


def lanes_of(dtype: Any) -> int:
    return STRIP_BYTES // int(np.dtype(dtype).itemsize)


@compiled
def aligned(buffer: Reals) -> Reals:
    """All but 16 items of `buffer`, starting on a cache line: a vector that straddles two lines loads slowly."""
    skip = (64 - np.int64(buffer.ctypes.data) % 64) % 64 // buffer.itemsize
    return buffer[skip : skip + len(buffer) - 16]


class Strip(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.bits = dtype.bitwidth
        self.lanes = STRIP_BYTES * 8 // self.bits
        super().__init__(f"Strip({dtype})")

    @property
    def floats(self) -> Any:
        return ir.VectorType(ir.FloatType() if self.bits == 32 else ir.DoubleType(), self.lanes)

    @property
    def integers(self) -> Any:
        return ir.VectorType(ir.IntType(self.bits), self.lanes)


register_model(Strip)(lambda manager, strip: models.PrimitiveModel(manager, strip, strip.floats))


def _broadcast(builder: Any, kind: Any, value: Any) -> Any:
    first = builder.insert_element(kind(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), kind.count)(None))


def _llvm(builder: Any, name: str, strip: Strip, *values: Any) -> Any:
    kind = ir.FunctionType(strip.floats, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{strip.lanes}f{strip.bits}")
    return builder.call(function, values)


def _operands(context: Any, builder: Any, strip: Strip, kinds: Any, values: Any) -> list[Any]:
    """The values as strips: a plain number stands for itself in every lane."""
    return [
        value if kind == strip else _broadcast(builder, strip.floats, context.cast(builder, value, kind, strip.dtype))
        for kind, value in zip(kinds, values, strict=True)
    ]


def _strip_among(*kinds: Any) -> Strip | None:
    return next((kind for kind in kinds if isinstance(kind, Strip)), None)


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> Any:
    strip = cast(Strip, _strip_among(*kinds))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, strip, *_operands(context, builder, strip, signature.args, values))

    return strip(*kinds), generate


def _define_operator(symbol: Any, instruction: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _operands(context, builder, signature.return_type, signature.args, values)
        return getattr(builder, instruction)(*operands)

    type_callable(symbol)(lambda context: lambda left, right: _strip_among(left, right))
    for kinds in ((Strip, Strip), (Strip, types.Number), (types.Number, Strip)):
        lower_builtin(symbol, *kinds)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, offset = signature.args[:2]
    data = context.make_array(array)(context, builder, values[0]).data
    item = builder.gep(data, [context.cast(builder, values[1], offset, types.intp)])
    return builder.bitcast(item, Strip(array.dtype).floats.as_pointer())


def _lanes(_: Any, array: Any) -> Any:
    """How many of the array's items make a strip."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Strip(array.dtype).lanes)


def _load(_: Any, array: Any, offset: Any) -> Any:
    """The strip at `offset` items from the start of a contiguous array."""
    return Strip(array.dtype)(array, offset), lambda *call: call[1].load(_address(*call), align=4)


def _store(_: Any, array: Any, offset: Any, strip: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, offset, Strip(array.dtype)), generate


def _splat(_: Any, array: Any, value: Any) -> Any:
    """`value` in every lane of a strip of the array's precision."""
    strip = Strip(array.dtype)
    return strip(array, value), lambda context, builder, _, values: _operands(
        context, builder, strip, [value], values[1:]
    )[0]


def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c"""
    return _lanewise(lambda builder, strip, *values: _llvm(builder, "fmuladd", strip, *values), a, b, c)


def _magnitude(_: Any, a: Any) -> Any:
    return _lanewise(lambda builder, strip, value: _llvm(builder, "fabs", strip, value), a)


def _emit_larger(builder: Any, _: Strip, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


def _larger(_: Any, a: Any, b: Any) -> Any:
    """The larger in each lane; `a` where either is NaN."""
    return _lanewise(_emit_larger, a, b)


def _smaller(_: Any, a: Any, b: Any) -> Any:
    """The smaller in each lane; `a` where either is NaN."""
    return _lanewise(lambda builder, _, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a), a, b)


def _emit_exp2(builder: Any, strip: Strip, x: Any) -> Any:
    # Adding `shifter` rounds x to a whole number n, in the low bits. Taylor's series gives 2**r for the rest.
    mantissa, bias, degree, floor = (23, 127, 6, -80.0) if strip.bits == 32 else (52, 1023, 12, -800.0)

    def constant(value: float) -> Any:
        return strip.floats([value] * strip.lanes)

    shifter = constant(1.5 * 2.0**mantissa + bias)
    x = _emit_larger(builder, strip, x, constant(floor))  # far above the slow subnormal numbers
    shifted = builder.fadd(x, shifter)
    r = builder.fsub(x, builder.fsub(shifted, shifter))
    series = constant(math.log(2) ** degree / math.factorial(degree))
    for power in reversed(range(degree)):
        series = _llvm(builder, "fmuladd", strip, series, r, constant(math.log(2) ** power / math.factorial(power)))
    scale = builder.shl(builder.bitcast(shifted, strip.integers), strip.integers([mantissa] * strip.lanes))
    return builder.fmul(series, builder.bitcast(scale, strip.floats))


def _exp2(_: Any, x: Any) -> Any:
    """2 ** x for x up to 127, to the last bit or two. Results under 2**-80 (float64: 2**-800) are raised to that."""
    return _lanewise(_emit_exp2, x)


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while (half := vector.type.count // 2) > 0:
        picks = [ir.VectorType(ir.IntType(32), half)(list(range(start, start + half))) for start in (0, half)]
        vector = combine(*(builder.shuffle_vector(vector, vector, pick) for pick in picks))
    return builder.extract_element(vector, ir.IntType(32)(0))


def _total(_: Any, strip: Any) -> Any:
    """The sum of the lanes, always in the same order."""
    return strip.dtype(strip), lambda _, builder, __, values: _fold(builder, values[0], builder.fadd)


def _tagged(_: Any, strip: Any, offset: Any) -> Any:
    """Finite values with their positions, under `MAX_TAG`, in their lowest bits: one maximum then finds both."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        integers = strip.integers
        start = _broadcast(
            builder, integers, context.cast(builder, values[1], offset, types.Integer(f"int{strip.bits}"))
        )
        kept = builder.and_(builder.bitcast(values[0], integers), integers([~_TAG_MASK] * strip.lanes))
        return builder.bitcast(builder.or_(kept, builder.or_(start, integers(list(range(strip.lanes))))), strip.floats)

    return strip(strip, offset), generate


def _top_tag(_: Any, strip: Any) -> Any:
    """The position held by the largest of the tagged values."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        top = _fold(builder, values[0], lambda a, b: _emit_larger(builder, strip, a, b))
        bits = builder.trunc(builder.bitcast(top, ir.IntType(strip.bits)), ir.IntType(16))
        return builder.zext(builder.and_(bits, ir.IntType(16)(_TAG_MASK)), ir.IntType(64))

    return types.int64(strip), generate


def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line at `offset`, which may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, word = (
            builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t),
            ir.IntType(32),
        )
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(2), word(1)])  # to read, into L2, data

    return types.void(array, offset), generate


def _transpose(_: Any, source: Any, starts: Any, column: Any, target: Any, offset: Any, stride: Any) -> Any:
    """target[offset + j stride + i] = source[starts[i] + column + j], for i and j under `SQUARE`, in flat arrays."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        line, integer = ir.VectorType(context.get_data_type(source.dtype), SQUARE), ir.IntType(64)

        def item(number: int, at: Any) -> Any:
            return builder.gep(context.make_array(signature.args[number])(context, builder, values[number]).data, [at])

        places = [builder.add(builder.load(item(1, integer(i))), values[2]) for i in range(SQUARE)]
        lines = [builder.load(builder.bitcast(item(0, place), line.as_pointer()), align=4) for place in places]
        half = SQUARE // 2
        zips = [[start + i // 2 + i % 2 * SQUARE for i in range(SQUARE)] for start in (0, half)]
        picks = [ir.VectorType(ir.IntType(32), SQUARE)(pick) for pick in zips]
        for _ in range(SQUARE.bit_length() - 1):  # perfect shuffles
            lines = [builder.shuffle_vector(lines[i], lines[i + half], pick) for i in range(half) for pick in picks]
        for j, value in enumerate(lines):
            place = builder.add(values[4], builder.mul(values[5], integer(j)))
            builder.store(value, builder.bitcast(item(3, place), line.as_pointer()), align=4)

    signature = types.void(source, starts, types.int64, target, types.int64, types.int64)
    return (signature, generate) if source.dtype == target.dtype else None


prefetch, transpose = map(intrinsic, (_prefetch, _transpose))
lanes, load, store, splat = map(intrinsic, (_lanes, _load, _store, _splat))
fma, magnitude, larger, smaller, exp2 = map(intrinsic, (_fma, _magnitude, _larger, _smaller, _exp2))
total, tagged, top_tag = map(intrinsic, (_total, _tagged, _top_tag))
