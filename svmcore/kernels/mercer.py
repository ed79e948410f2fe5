"""Mercer's condition on a sample: a valid kernel's Gram matrix is symmetric and has no negative eigenvalue."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from svmcore.arrays import as_dense
from svmcore.errors import InputError
from svmcore.kernels.expression import parse_kernel

MAX_ROWS = 5000


@dataclass(frozen=True)
class MercerCheck:
    """`passed` allows for rounding. A pass speaks for these rows only; a failure disproves the kernel."""

    smallest_eigenvalue: float
    symmetric: bool
    passed: bool


def mercer_check(kernel: str | Callable[[Any, Any], Any], X: Any) -> MercerCheck:
    """Check a kernel, an expression or a callable on the rows `X`; with "precomputed", `X` is the Gram matrix."""
    if np.shape(X)[0] > MAX_ROWS:
        raise InputError(f"the Mercer check was given {np.shape(X)[0]} rows: pass a sample of at most {MAX_ROWS}")
    if kernel != "precomputed":
        X = (parse_kernel(kernel) if isinstance(kernel, str) else kernel)(X, X)
    gram = np.asarray(as_dense(X) if hasattr(X, "toarray") else X, np.float64)
    if gram.ndim != 2 or gram.shape[0] != gram.shape[1] or not gram.size or not np.isfinite(gram).all():
        raise InputError(f"the Gram matrix of shape {gram.shape} must be square and finite")
    eigenvalues = np.linalg.eigvalsh((gram + gram.T) / 2)
    rounding = 8 * len(gram) * np.finfo(np.float64).eps * np.abs(eigenvalues).max()
    symmetric = bool(np.abs(gram - gram.T).max() <= rounding)
    return MercerCheck(float(eigenvalues[0]), symmetric, symmetric and bool(eigenvalues[0] >= -rounding))
