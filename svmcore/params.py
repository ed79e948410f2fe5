"""The parameters of one fit, checked once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np

from svmcore.arrays import Floats, Indices
from svmcore.errors import InputError
from svmcore.kernels import Kernel
from svmcore.kernels.algebra import is_number

SvmType = Literal["svc", "nu_svc", "svr", "nu_svr", "one_class"]
Loss = Literal["hinge", "squared_hinge"]
StopReason = Literal["converged", "max_time", "max_iter", "rounding"]
CLASSIFIERS = ("svc", "nu_svc")


def check_number(name: str, value: Any, remedy: str, low: float = 0, high: float = 1e300, closed: bool = False) -> None:
    """Require `low < value <= high`, or `low <= value` if `closed`."""
    if not (is_number(value) and (low < value <= high or (closed and value == low))):
        raise InputError(f"{name}={value!r}: use {remedy}")


@dataclass(frozen=True)
class Params:
    """`kernel` is resolved, or None where the data is a precomputed Gram matrix. `cache_size` is in megabytes.

    For svr, "hinge" is the epsilon-insensitive loss and "squared_hinge" is its square. `max_vectors` bounds the
    model's size, by a fit over landmarks where the exact one has more; "auto" does that only where it pays.
    """

    type: SvmType
    kernel: Kernel | None
    C: float = 1.0
    nu: float = 0.5
    epsilon: float = 0.1
    tol: float = 1e-3
    class_weight: tuple[float, ...] | None = None
    probability: bool = False
    seed: int = 0
    max_iter: int = -1
    cache_size: float | None = None
    shrinking: bool = True
    device: str = "cpu"
    loss: Loss = "hinge"
    max_vectors: int | Literal["auto"] | None = None

    def __post_init__(self) -> None:
        if self.type not in get_args(SvmType):
            raise InputError(f"type={self.type!r}: use one of {', '.join(get_args(SvmType))}")
        if self.type == "svc":
            check_number("C", self.C, "a positive number, or inf for the hard margin", high=math.inf)
        else:
            check_number("C", self.C, "a positive, finite number (only svc has a hard margin)")
        check_number("nu", self.nu, "a number above 0 and at most 1", high=1)
        check_number("epsilon", self.epsilon, "a finite number that is not negative", closed=True)
        check_number("tol", self.tol, "a positive, finite number")
        if not isinstance(self.max_iter, Integral) or self.max_iter < -1:
            raise InputError(f"max_iter={self.max_iter!r}: use a whole number of steps, or -1 for the default budget")
        if self.cache_size is not None:
            check_number("cache_size", self.cache_size, "a positive number of megabytes")
        if self.device not in ("cpu", "cuda"):
            raise InputError(f'device={self.device!r}: use "cpu" or "cuda"')
        if self.loss not in get_args(Loss):
            raise InputError(f"loss={self.loss!r}: use {' or '.join(get_args(Loss))}")
        if self.loss != "hinge" and self.type not in ("svc", "svr"):
            raise InputError(f"loss={self.loss} is for svc and svr, and type is {self.type}: leave it out")
        if self.loss != "hinge" and self.device == "cuda":
            raise InputError(f'device="cuda" cannot run loss={self.loss}: use loss=hinge, or device="cpu"')
        if self.max_vectors not in (None, "auto"):
            self._check_max_vectors()
        for name in ("probability", "class_weight"):
            if getattr(self, name) and self.type not in CLASSIFIERS:
                raise InputError(f"{name} is for classifiers, and type is {self.type}: leave it out")

    def _check_max_vectors(self) -> None:
        count = self.max_vectors
        if not isinstance(count, Integral) or isinstance(count, bool) or count < 1:
            raise InputError(f'max_vectors={count!r}: use a positive whole number, or "auto"')
        obstacles = {
            f"is for svc and svr, and type is {self.type}": self.type not in ("svc", "svr"),
            'cannot run on device="cuda"': self.device == "cuda",
            "cannot use a precomputed or callable kernel": self.kernel is None,
            "needs a finite C": math.inf == self.C,
            "needs loss=squared_hinge": self.loss == "hinge",
        }
        for obstacle, found in obstacles.items():
            if found:
                raise InputError(f"max_vectors={count} {obstacle}: change that, or leave max_vectors out")

    @property
    def is_squared(self) -> bool:
        """Whether slack is squared. The hard margin has no slack, so it is the same under either loss."""
        return self.loss == "squared_hinge" and math.inf > self.C


def check_weights(weight: Any, rows: int) -> Floats:
    """Sample weights as an array. They are counts: weight 3 is three copies of the row, and weight 0 is none."""
    if weight is None:
        return np.ones(rows)
    try:
        values = np.full(rows, float(weight)) if np.isscalar(weight) else np.array(weight, np.float64)  # type: ignore[arg-type]
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight: {error}; give one number a row") from None
    if values.shape != (rows,):
        raise InputError(f"sample_weight has shape {values.shape}: give one number for each of the {rows} rows")
    if not (valid := (values >= 0) & (values < math.inf)).all():
        row = int(valid.argmin())
        raise InputError(f"row {row} has sample_weight {values[row]}: use a finite weight that is not negative")
    if not values.any():
        raise InputError("every sample_weight is zero: give some rows a positive weight")
    return values


def class_weights(
    option: Any, classes: Sequence[Any], codes: Indices, weight: Floats | None = None
) -> tuple[float, ...] | None:
    """One weight for each class from None, "balanced" or a mapping from labels."""
    if option is None:
        return None
    if isinstance(option, str) and option == "balanced":
        totals = np.bincount(codes, weight, len(classes))
        return tuple(float(totals.sum() / (np.count_nonzero(totals) * total)) if total else 1.0 for total in totals)
    if not isinstance(option, Mapping):
        raise InputError(f'class_weight={option!r}: use "balanced" or a mapping from labels to weights')
    for label, value in option.items():
        if label not in classes:
            raise InputError(f"class_weight names {label!r}, which is no class: use some of {list(classes)[:20]}")
        check_number(f"class_weight[{label!r}]", value, "a finite weight that is not negative", closed=True)
    return tuple(float(option.get(label, 1.0)) for label in classes)
