"""JSON rows of numbers straight into an array, with no Python object for each number and without the GIL.

It reads only what it can read exactly, and declines the rest, which a general parser then reads or explains.
"""

from fractions import Fraction
from typing import Any

import numpy as np

from svmcore.arrays import Floats
from svmcore.kernels.jit import compiled, inner

_OPEN, _CLOSE, _COMMA, _MINUS, _PLUS, _POINT, _ZERO, _NINE, _E, _SPACE = b"[],-+.09e "
_BLANKS = sum(1 << byte for byte in b" \t\r\n")
_LOWER_CASE = 0x20
_DECLINED = -1

# Up to these, the digits and the power of ten are both exact, so one operation rounds correctly (Clinger 1990).
_EXACT_DIGITS, _EXACT_POWER = 2**53, 22
# Each power of ten as the sum of two floats, in a range where no product below overflows or turns subnormal.
_MAX_POWER = 250
_TENS = [Fraction(10) ** power for power in range(-_MAX_POWER, _MAX_POWER + 1)]
_HIGH = np.array([float(ten) for ten in _TENS])
_LOW = np.array([float(ten - Fraction(float(ten))) for ten in _TENS])


def read_matrix(text: bytes, width: int, start: int = 0) -> tuple[Floats, int] | None:
    """The list of lists of `width` numbers at `text[start]`, and where it ends."""
    # A number takes two bytes with its comma. Pages that stay unwritten cost nothing.
    rows = np.empty((len(text) // (2 * width), width))
    count, end = _read_rows(np.frombuffer(text, np.uint8), start, rows)
    return None if count == _DECLINED else (rows[:count], end)


@compiled
def _read_rows(text: Any, at: int, rows: Any) -> tuple[int, int]:
    capacity, width = rows.shape
    at = _past_space(text, at)
    if _byte(text, at) != _OPEN:
        return _DECLINED, at
    for row in range(capacity):
        at = _past_space(text, at + 1)
        if _byte(text, at) != _OPEN:
            break
        for column in range(width):
            value, at = _number(text, _past_space(text, at + 1))
            if at == _DECLINED:
                return _DECLINED, at
            rows[row, column] = value
            at = _past_space(text, at)
            if _byte(text, at) != (_COMMA if column + 1 < width else _CLOSE):
                return _DECLINED, at
        at = _past_space(text, at + 1)
        if _byte(text, at) == _CLOSE:
            return row + 1, at + 1
        if _byte(text, at) != _COMMA:
            break
    return _DECLINED, at


@inner
def _byte(text: Any, at: int) -> Any:
    return np.int64(text[np.uint64(at)]) if at < len(text) else 0


@inner
def _past_space(text: Any, at: int) -> int:
    byte = _byte(text, at)
    while byte <= _SPACE and (_BLANKS >> byte) & 1:
        at += 1
        byte = _byte(text, at)
    return at


@inner
def _digits(text: Any, at: int, value: int) -> tuple[int, int]:
    """`value` with the digits at `at` appended. It stops at 18 of them, and no caller accepts a digit after it."""
    byte = _byte(text, at)
    while byte >= _ZERO and byte <= _NINE and value < 10**17:
        value = 10 * value + (byte - _ZERO)
        at += 1
        byte = _byte(text, at)
    return value, at


@inner
def _number(text: Any, at: int) -> tuple[float, int]:
    negative = _byte(text, at) == _MINUS
    first = at + negative
    digits, at = (0, first + 1) if _byte(text, first) == _ZERO else _digits(text, first, 0)
    power, complete = 0, at > first
    if _byte(text, at) == _POINT:
        first = at + 1
        digits, at = _digits(text, first, digits)
        power, complete = first - at, complete and at > first
    if _byte(text, at) | _LOWER_CASE == _E:
        sign = _byte(text, at + 1)
        first = at + 1 + ((sign == _MINUS) | (sign == _PLUS))
        exponent, at = _digits(text, first, 0)
        power, complete = power + (-exponent if sign == _MINUS else exponent), complete and at > first
    if not complete or abs(power) > _MAX_POWER:
        return 0.0, _DECLINED
    if digits <= _EXACT_DIGITS and abs(power) <= _EXACT_POWER:
        value = digits / _HIGH[_MAX_POWER - power] if power <= 0 else digits * _HIGH[_MAX_POWER + power]
    else:
        value, certain = _scaled(digits, power)
        if not certain:
            return 0.0, _DECLINED
    return -value if negative else value, at


@inner
def _scaled(digits: int, power: int) -> tuple[float, bool]:
    """digits * 10**power to about 104 bits (Dekker 1971), rounded; and whether its error cannot change the rounding."""
    a, b = float(digits), _HIGH[_MAX_POWER + power]
    product = a * b
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    rest = ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2
    rest += a * _LOW[_MAX_POWER + power] + (digits - int(a)) * b
    doubt = product * 2.0**-96
    return product + rest, product + (rest - doubt) == product + (rest + doubt)


@inner
def _halves(x: float) -> tuple[float, float]:
    spread = (2.0**27 + 1) * x
    high = spread - (spread - x)
    return high, x - high
