"""Reading a LIBSVM model file, and the range file of the svm-scale run that went before it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from svmcore.arrays import Floats, Indices, Matrix
from svmcore.data import DEFAULT_LIMITS
from svmcore.dialect import DETECT
from svmcore.errors import InputError, ModelFileError
from svmcore.interchange.imported import foreign_kernel, foreign_machine, imported_model
from svmcore.model import Model
from svmcore.params import CLASSIFIERS
from svmcore.preprocessing import Encoder, Numeric, Sparse
from svmcore.readers.libsvm import libsvm_table
from svmcore.readers.request import Expected, Request
from svmcore.schema import Schema
from svmcore.spec import REGRESSORS

TYPES = {"c_svc": "svc", "nu_svc": "nu_svc", "epsilon_svr": "svr", "nu_svr": "nu_svr", "one_class": "one_class"}
_FILLED = 0.9


@dataclass(frozen=True)
class _Ranges:
    """svm-scale's maps, as (x - center) / scale. It drops every index that is not listed."""

    indices: Indices
    center: Floats
    scale: Floats
    last_index: int
    target: tuple[float, float] | None


def read_libsvm(path: Path, range_file: Path | None) -> Model:
    ranges = None if range_file is None else _read_ranges(range_file)
    try:
        return _read_model(path.read_text("utf-8-sig"), ranges)
    except InputError as error:
        raise ModelFileError(f"{path}: {error}") from None
    except KeyError as error:
        raise ModelFileError(f"{path}: the LIBSVM model has no {error} line: copy the whole file again") from None
    except (ValueError, IndexError, OverflowError) as error:
        raise ModelFileError(f"{path}: the LIBSVM model is malformed ({error}): copy it again") from None


def _read_model(text: str, ranges: _Ranges | None) -> Model:
    top, *rest = re.split(r"(?m)^SV[ \t]*(?:\n|\Z)", text, maxsplit=1)
    if not rest:
        raise KeyError("SV")
    header = {words[0]: words[1:] for words in map(str.split, top.splitlines()) if words}

    def numbers(key: str) -> Floats:
        return np.array(header[key], np.float64)

    if (svm_type := TYPES.get(header["svm_type"][0])) is None:
        raise ModelFileError(f"svm_type {header['svm_type'][0]} cannot be carried over: only {', '.join(TYPES)} can")
    name = header["kernel_type"][0].replace("polynomial", "poly")
    gamma = numbers("gamma")[0] if name in ("poly", "rbf", "sigmoid") else 1.0
    coef0 = numbers("coef0")[0] if name in ("poly", "sigmoid") else 0.0
    kernel = foreign_kernel(name, gamma, int(header["degree"][0]) if name == "poly" else 1, coef0)

    total, k = int(header["total_sv"][0]), int(header["nr_class"][0])
    dual_coef, vectors, base = _read_vectors(rest[0], top.count("\n") + 1, total, max(1, k - 1))
    encoder, vectors = _encoder(vectors, base, ranges)
    intercept, n_support, rule = -numbers("rho"), np.array([total]), "votes"
    classes: list[Any] | None = None
    platt, notes = None, []
    if svm_type in CLASSIFIERS:
        classes, n_support = list(map(int, header["label"])), np.array(header["nr_sv"], np.intp)
        platt = np.column_stack([numbers("probA"), numbers("probB")]) if "probA" in header else None
        if k < 2:
            raise ModelFileError("it was trained on one class only, so it always gives the same label: train again")
        # A positive score means LIBSVM's first label, and our second class.
        if k == 2 and classes[0] < classes[1]:
            dual_coef, intercept = -dual_coef, -intercept
        elif k == 2:
            order = np.roll(np.arange(total), -n_support[0])
            classes, n_support, vectors, dual_coef = classes[::-1], n_support[::-1], vectors[order], dual_coef[:, order]
            platt = None if platt is None else platt * [1, -1]
            rule = "top_score"  # a score of exactly 0 still goes to LIBSVM's second label
    elif "probA" in header or "prob_density_marks" in header:
        notes.append(f"LIBSVM's probability estimate for {header['svm_type'][0]} is not kept: it changes no prediction")
    if ranges is not None and ranges.target is not None:
        if svm_type not in REGRESSORS:
            raise ModelFileError("the range file scales the target, which only suits regression: scale without -y")
        center, scale = ranges.target
        dual_coef, intercept = dual_coef * scale, intercept * scale + center
    machine = foreign_machine(
        type=svm_type,
        kernel=kernel,
        vectors=vectors,
        support=np.arange(total),
        n_support=n_support,
        dual_coef=dual_coef,
        intercept=intercept,
        platt=platt,
        label_rule=rule,
        warnings=tuple(notes),
    )
    return imported_model("libsvm", encoder, machine, classes, {})


def _read_vectors(text: str, lines_before: int, total: int, coefficients: int) -> tuple[Floats, Matrix, int]:
    """The coefficients, the vectors and the index that their first column has."""
    rows = [line.split(None, coefficients) for line in text.splitlines() if line.strip()]
    if len(rows) != total or (rows and not text.endswith(("\n", " "))):
        raise ModelFileError(f"it promises {total:,} support vectors and does not end with the last: copy it again")
    if not rows:
        return np.empty((coefficients, 0)), sparse.csr_matrix((0, 1)), 1
    # With a label in place of the coefficients these are lines of a data file, and keep their line numbers.
    lines = "\n" * lines_before + "".join(f"0 {''.join(row[coefficients:])}\n" for row in rows)
    table = libsvm_table(lines.encode(), 1, None, Request(DETECT, Expected(), DEFAULT_LIMITS))
    assert table is not None and table.dialect.index_base is not None
    return np.array([row[:coefficients] for row in rows], np.float64).T, table.matrix, table.dialect.index_base


def _encoder(vectors: Matrix, base: int, ranges: _Ranges | None) -> tuple[Encoder, Matrix]:
    """The encoder, and the vectors as it would give them."""
    count, width = vectors.shape
    if ranges is None and vectors.nnz <= _FILLED * count * width:
        # A sparse model does not show how many features its data has, and LIBSVM counts those past the last here.
        vectors.resize(count, width + 1)
        return Encoder(
            Schema(width, index_base=base), [Sparse(width, np.empty(0, np.int64), np.empty(0), True)]
        ), vectors
    ranges = ranges or _Ranges(np.arange(width) + base, np.zeros(width), np.ones(width), width - 1 + base, None)
    columns, inputs = ranges.indices - base, ranges.last_index + 1 - base
    if columns.min() < 0 or len(np.setdiff1d(vectors.indices, columns)):
        raise ModelFileError("its vectors use an index that the range file lacks: give the one it was trained with")
    vectors.resize(count, inputs)
    if len(columns) == inputs and not ranges.center.any() and vectors.nnz <= _FILLED * count * inputs:
        return Encoder(Schema(inputs, index_base=base), [Sparse(inputs, columns, ranges.scale)]), vectors
    dense = vectors[:, columns].toarray()
    fill = ranges.center + ranges.scale * dense.sum(axis=0) / max(1, count)
    return Encoder(Schema(inputs, index_base=base), [Numeric(columns, fill, ranges.center, ranges.scale)]), dense


def _read_ranges(path: Path) -> _Ranges:
    try:
        words = path.read_text("utf-8-sig").split()
        target = None
        if words[0] == "y":
            target, words = _affine(*map(float, words[1:5])), words[5:]
        if words[0] != "x":
            raise ValueError
        listed = np.array(words[3:], np.float64).reshape(-1, 3)
        last = int(listed[:, 0].max())
        indices, low, high = listed[listed[:, 1] != listed[:, 2]].T
        center, scale = _affine(float(words[1]), float(words[2]), low, high)
        if not (len(indices) and np.isfinite(listed).all() and (np.diff(indices) > 0).all()):
            raise ValueError
    except (ValueError, IndexError, TypeError, ZeroDivisionError):
        raise ModelFileError(f"{path} is not a whole range file: write one with svm-scale -s") from None
    DEFAULT_LIMITS.check_shape(1, last, sparse=True)
    return _Ranges(indices.astype(np.int64), center, scale, last, target)


def _affine(lower: float, upper: float, low: Any, high: Any) -> tuple[Any, Any]:
    """The center and scale that take [low, high] to [lower, upper]."""
    if not lower < upper:
        raise ValueError
    scale = (high - low) / (upper - lower)
    return low - lower * scale, scale
