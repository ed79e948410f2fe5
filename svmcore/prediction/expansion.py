"""What a fit leaves: f(x) = sum a K(., x) + b as plain arrays in scikit-learn's layout, and its stored form."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices, Matrix, is_dense, plain
from svmcore.errors import InputError, ModelFileError
from svmcore.kernels import Kernel, parse_kernel
from svmcore.params import CLASSIFIERS, StopReason, SvmType

MAX_FEATURES = 2**28


LabelRule = Literal["top_score", "votes", "class_sigmoids"]


@dataclass(frozen=True)
class Certificate:
    """The float64 audit of a fit: the worst KKT gap of its pairs of classes, and the sums of their objectives.

    No model has a primal objective under `dual`, and this one has `primal`, so it is within `duality_gap` of the best.
    The gaps are infinite if max_time left no time to measure them. `stop_reason` is None only in a format 1 file.
    A fit that is not `exact` was over landmarks: its figures are of that problem, and `kkt_gap` is its duality gap as
    a share of its primal.
    """

    converged: bool
    kkt_gap: float
    primal: float
    dual: float
    duality_gap: float
    steps: int
    stop_reason: StopReason | None = None
    exact: bool = True


@dataclass(frozen=True, eq=False)
class Expansion:
    """`kernel` is None where rows are given as kernel values against the training rows.

    `platt` has A and B for each pair: P(first class) = 1 / (1 + exp(A s + B)), where s favours the first class.
    Under the rule `class_sigmoids` it has them for each class and its "ovr" score, as scikit-learn calibrates.
    `steps` (for each pair), a regression's `tube` (its half-width) and the `device` that scores large batches are
    known from the fit, and are not saved.
    """

    type: SvmType
    kernel: Kernel | None
    vectors: Matrix
    support: Indices
    n_support: Indices
    dual_coef: Floats
    intercept: Floats
    at_bound: NDArray[np.bool_]
    margin: Floats
    platt: Floats | None = None
    class_weight: tuple[float, ...] | None = None
    label_rule: LabelRule = "top_score"
    certificate: Certificate | None = None
    warnings: tuple[str, ...] = ()
    steps: tuple[int, ...] = ()
    tube: float = 0.0
    device: str = "cpu"

    @cached_property
    def n_features(self) -> int:
        return int(self.vectors.shape[1])

    def to_parts(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """As JSON and named arrays."""
        return _take_apart(self)

    @classmethod
    def from_parts(cls, meta: Any, arrays: dict[str, NDArray[Any]]) -> Self:
        """The inverse of `to_parts`. Compiled code checks no bounds, so the parts are checked whole."""
        return cls(**_checked_fields(meta, arrays))


class _Meta(msgspec.Struct, forbid_unknown_fields=True):
    type: SvmType
    kernel: str
    n_features: Annotated[int, msgspec.Meta(ge=1, le=MAX_FEATURES)]
    class_weight: tuple[Annotated[float, msgspec.Meta(ge=0, le=1e300)], ...] | None
    label_rule: LabelRule
    certificate: Certificate | None
    warnings: tuple[str, ...]


def _take_apart(machine: Expansion) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    if machine.kernel is None:
        raise InputError("a precomputed or callable kernel cannot be saved in a model file: use a kernel expression")
    certificate = None
    if machine.certificate is not None:
        # JSON has no infinity, which is the primal objective of a hard margin that was stopped short.
        certificate = {
            name: str(value) if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in asdict(machine.certificate).items()
        }
    meta = {
        "type": machine.type,
        "kernel": str(machine.kernel),
        "n_features": machine.n_features,
        "class_weight": machine.class_weight and list(machine.class_weight),
        "label_rule": machine.label_rule,
        "certificate": certificate,
        "warnings": list(machine.warnings),
    }
    arrays = {name: plain(getattr(machine, name)) for name in ("dual_coef", "intercept", "margin")}
    arrays |= {name: plain(getattr(machine, name), np.int64) for name in ("support", "n_support")}
    arrays["at_bound"] = plain(machine.at_bound, np.bool_)
    if machine.platt is not None:
        arrays["platt"] = plain(machine.platt)
    vectors = machine.vectors
    if is_dense(vectors):
        return meta, arrays | {"vectors": plain(vectors)}
    vectors = vectors.sorted_indices()
    indptr, indices = plain(vectors.indptr, np.int64), plain(vectors.indices, np.int32)
    return meta, arrays | {"indptr": indptr, "indices": indices, "values": plain(vectors.data)}


def _checked_fields(stored: Any, arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
    try:
        meta = msgspec.convert(stored, _Meta, strict=False)
        kernel = parse_kernel(meta.kernel)
    except (msgspec.ValidationError, InputError) as error:
        raise _damaged(str(error)) from None

    def take(name: str, dtype: Any, *shape: int | None, finite: bool = True) -> NDArray[Any]:
        array = arrays.get(name)
        if array is None or array.dtype != dtype or array.ndim != len(shape):
            raise _damaged(f"{name} is missing or of the wrong kind")
        if any(wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)):
            raise _damaged(f"{name} has shape {array.shape}, which does not fit the rest")
        if finite and not (np.isfinite(array).all() if array.dtype.kind == "f" else (array >= 0).all()):
            raise _damaged(f"{name} holds a value that is out of range")
        return plain(array, dtype)

    n_support, support = take("n_support", np.int64, None), take("support", np.int64, None)
    groups, count, classifier = len(n_support), len(support), meta.type in CLASSIFIERS
    pairs = max(1, math.comb(groups, 2))
    by_class = meta.label_rule == "class_sigmoids"
    checks = {
        "the kernel leaves a parameter open": any(factor.unset for factor in kernel.factors),
        "n_support does not fit the type": groups < 2 if classifier else groups != 1,
        "n_support does not add up to the support vectors": sum(n_support.tolist()) != count,
        "class_weight does not fit the classes": meta.class_weight is not None and len(meta.class_weight) != groups,
        "only a classifier has probabilities": "platt" in arrays and not classifier,
    }
    for fault, found in checks.items():
        if found:
            raise _damaged(fault)
    if "vectors" in arrays:
        vectors = take("vectors", np.float64, count, meta.n_features)
    else:
        indices = take("indices", np.int32, None)
        parts = take("values", np.float64, len(indices)), indices, take("indptr", np.int64, count + 1)
        vectors = _sparse_vectors(*parts, meta.n_features)
    return {
        "type": meta.type,
        "kernel": kernel,
        "vectors": vectors,
        "support": support,
        "n_support": n_support,
        "dual_coef": take("dual_coef", np.float64, max(1, groups - 1), count),
        "intercept": take("intercept", np.float64, pairs),
        "at_bound": take("at_bound", np.bool_, count),
        "margin": take("margin", np.float64, pairs, finite=False),
        "platt": take("platt", np.float64, groups if by_class else pairs, 2) if by_class or "platt" in arrays else None,
        "class_weight": meta.class_weight,
        "label_rule": meta.label_rule,
        "certificate": meta.certificate,
        "warnings": meta.warnings,
    }


def _sparse_vectors(values: NDArray[Any], indices: NDArray[Any], indptr: NDArray[Any], width: int) -> Matrix:
    import scipy.sparse

    if indptr[0] != 0 or indptr[-1] != len(indices) or (np.diff(indptr) < 0).any() or (indices >= width).any():
        raise _damaged("the sparse support vectors point outside their arrays")
    vectors = scipy.sparse.csr_matrix((values, indices, indptr), (len(indptr) - 1, width))
    if not vectors.has_canonical_format:
        raise _damaged("a sparse support vector lists its columns out of order")
    return vectors


def _damaged(fault: str) -> ModelFileError:
    return ModelFileError(f"the model's machine is damaged ({fault}): export or train the model again")
