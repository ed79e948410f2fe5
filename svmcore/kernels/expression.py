"""Kernel expressions such as `0.5*rbf(gamma=2) + poly(degree=2)*linear()`: parsed, never evaluated."""

import ast
import re
from functools import lru_cache
from typing import Any

from svmcore.errors import InputError
from svmcore.kernels.algebra import PARAMETERS, Factor, Kernel

MAX_LENGTH = 4000
_ALPHABET = re.compile(r"[\w\s.,=+*()-]*", re.ASCII)
_REMEDY = f"use one of {', '.join(PARAMETERS)}, or a sum of products such as 0.5*rbf(gamma=2) + linear()"


@lru_cache(maxsize=64)
def parse_kernel(text: str) -> Kernel:
    """The kernel that a name or an expression stands for."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"kernel={text[:40]!r}...: the expression is too long, use at most {MAX_LENGTH} characters")
    try:
        # Python's own parser would warn about `1if`, and accept comments and strings.
        if not _ALPHABET.fullmatch(text) or re.search(r"\d\.?[a-df-z]", text):
            raise SyntaxError
        kernel = _read(ast.parse(" ".join(text.split()), mode="eval").body)
        if not isinstance(kernel, Kernel):
            raise SyntaxError
    except (SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
        raise InputError(f"kernel={text!r} cannot be read: {_REMEDY}") from None
    return kernel


def _read(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=int(value) | float(value)) if not isinstance(value, bool):
            return float(value)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_read(operand)
        case ast.BinOp(op=ast.Add(), left=left, right=right):
            return _read(left) + _read(right)
        case ast.BinOp(op=ast.Mult(), left=left, right=right):
            return _read(left) * _read(right)
        case ast.Name(id=name):
            return Kernel.of(Factor(name))
        case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords):
            values = {str(keyword.arg): _read(keyword.value) for keyword in keywords}
            if len(values) == len(keywords):
                return Kernel.of(Factor(name, **values))
    raise SyntaxError
