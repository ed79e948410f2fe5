"""Kernels as values: sums of positive multiples of products of five basic kernels.

Sums, positive multiples and products of Mercer kernels are Mercer kernels, so every expression over them is valid.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np

from svmcore.arrays import Floats, canonical
from svmcore.errors import InputError
from svmcore.kernels.gamma import default_gamma
from svmcore.kernels.program import WEIGHT, line_of

PARAMETERS = {
    "linear": (),
    "poly": ("gamma", "degree", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
    "laplacian": ("gamma",),
}
MAX_FACTORS = 32
MAX_DEGREE = 1000


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def check_parameter(name: str, value: Any) -> float:
    """The value of gamma, degree or coef0 as a plain number."""
    finite = is_number(value) and abs(value) < 1e308
    if name == "degree" and not (finite and 0 <= value <= MAX_DEGREE and value == int(value)):
        raise InputError(f"degree={value!r}: use a whole number from 0 to {MAX_DEGREE}")
    if name == "gamma" and not (finite and value >= 0):
        raise InputError(f"gamma={value!r}: use a finite number that is not negative")
    if not finite:
        raise InputError(f"{name}={value!r}: use a finite number")
    return int(value) if name == "degree" else float(value)


@dataclass(frozen=True)
class Factor:
    """One basic kernel. A parameter that is None takes the estimator's value when the kernel is resolved."""

    name: str
    gamma: float | None = None
    degree: int | None = None
    coef0: float | None = None

    def __post_init__(self) -> None:
        if self.name not in PARAMETERS:
            raise InputError(f"kernel {self.name!r} is unknown: use one of {', '.join(PARAMETERS)}")
        for name, value in self.parameters.items():
            if name not in PARAMETERS[self.name]:
                raise InputError(f"{name}={value!r}: the {self.name} kernel has no such parameter, leave it out")
            object.__setattr__(self, name, check_parameter(name, value))

    @property
    def parameters(self) -> dict[str, Any]:
        values = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def unset(self) -> list[str]:
        return [name for name in PARAMETERS[self.name] if getattr(self, name) is None]

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{name}={value!r}' for name, value in self.parameters.items())})"


@dataclass(frozen=True)
class Term:
    """A positive multiple of a product of basic kernels."""

    weight: float
    factors: tuple[Factor, ...]

    def __post_init__(self) -> None:
        if not 0 < self.weight < math.inf:
            raise InputError(f"a kernel multiplied by {self.weight!r} is no kernel: use a positive, finite multiple")

    def __str__(self) -> str:
        return "*".join([*([repr(self.weight)] if self.weight != 1 else []), *map(str, self.factors)])


@dataclass(frozen=True, repr=False)
class Kernel:
    """A sum of terms. Combine kernels with `+` and `*`, and call one on two matrices for their Gram matrix."""

    terms: tuple[Term, ...]

    def __post_init__(self) -> None:
        if len(self.factors) > MAX_FACTORS:
            raise InputError(f"the kernel multiplies out to {len(self.factors)} parts: use at most {MAX_FACTORS}")

    @classmethod
    def of(cls, factor: Factor) -> "Kernel":
        return cls((Term(1.0, (factor,)),))

    @property
    def factors(self) -> list[Factor]:
        return [factor for term in self.terms for factor in term.factors]

    @property
    def single(self) -> Factor | None:
        """The basic kernel that this is, or None for a composed one."""
        first = self.terms[0]
        return first.factors[0] if len(self.terms) == len(first.factors) == first.weight == 1 else None

    @property
    def is_linear(self) -> bool:
        return self.single is not None and self.single.name == "linear"

    @property
    def is_shift_invariant(self) -> bool:
        return all(factor.name in ("rbf", "laplacian") for factor in self.factors)

    @property
    def uses_gamma(self) -> bool:
        """Whether some part still waits for the estimator's gamma."""
        return any("gamma" in factor.unset for factor in self.factors)

    @property
    def program(self) -> Floats:
        """This kernel, which must be resolved, in the form that the tiles run."""
        return _program_of(self)

    def resolved(self, gamma: float | None = None, degree: int = 3, coef0: float = 0.0) -> "Kernel":
        """This kernel with the given values wherever it states none."""
        values: dict[str, Any] = {"gamma": gamma, "degree": degree, "coef0": coef0}

        def fill(factor: Factor) -> Factor:
            return replace(factor, **{name: values[name] for name in factor.unset})

        return Kernel(tuple(Term(term.weight, tuple(map(fill, term.factors))) for term in self.terms))

    def describe(self) -> dict[str, Any]:
        """The kernel as JSON: its name and parameters, and for a composed kernel those of each part."""
        if self.single is not None:
            return {"name": self.single.name, **self.single.parameters}
        terms = [
            {"weight": term.weight, "factors": [Kernel.of(factor).describe() for factor in term.factors]}
            for term in self.terms
        ]
        return {"name": "composed", "expression": str(self), "terms": terms}

    def __add__(self, other: "Kernel") -> "Kernel":
        return Kernel(self.terms + other.terms) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if not isinstance(other, Kernel | Real):
            return NotImplemented
        others = other.terms if isinstance(other, Kernel) else (Term(float(other), ()),)
        return Kernel(tuple(Term(a.weight * b.weight, a.factors + b.factors) for a in self.terms for b in others))

    __rmul__ = __mul__

    def __call__(self, X: Any, Z: Any = None) -> Floats:
        """K(X, Z). Parameters that the kernel leaves open take the estimators' defaults, with gamma from `Z`."""
        from svmcore.kernels.matrices import gram_matrix  # loads Numba, which reading an expression must not

        X, Z = (canonical(M if hasattr(M, "tocsr") else np.asarray(M)) for M in (X, X if Z is None else Z))
        if X.ndim != 2 or Z.ndim != 2 or X.shape[1] != Z.shape[1]:
            raise InputError(f"a kernel needs two matrices of the same width, not shapes {X.shape} and {Z.shape}")
        return gram_matrix(self.resolved(default_gamma(Z) if self.uses_gamma else None).program, X, Z)

    def __repr__(self) -> str:
        return " + ".join(map(str, self.terms))


@lru_cache(maxsize=256)
def _program_of(kernel: Kernel) -> Floats:
    lines = []
    for term in kernel.terms:
        lines += [[*line_of(f.name, f.gamma or 0.0, f.degree or 0, f.coef0 or 0.0), 0.0] for f in term.factors]
        lines[-1][WEIGHT] = term.weight
    return np.array(lines, np.float64)


def linear() -> Kernel:
    """x.z"""
    return Kernel.of(Factor("linear"))


def poly(gamma: float | None = None, degree: int | None = None, coef0: float | None = None) -> Kernel:
    """(gamma x.z + coef0) ** degree"""
    return Kernel.of(Factor("poly", gamma, degree, coef0))


def rbf(gamma: float | None = None) -> Kernel:
    """exp(-gamma sum (x - z) ** 2)"""
    return Kernel.of(Factor("rbf", gamma))


def sigmoid(gamma: float | None = None, coef0: float | None = None) -> Kernel:
    """tanh(gamma x.z + coef0), which is not a Mercer kernel for most parameters."""
    return Kernel.of(Factor("sigmoid", gamma, coef0=coef0))


def laplacian(gamma: float | None = None) -> Kernel:
    """exp(-gamma sum |x - z|)"""
    return Kernel.of(Factor("laplacian", gamma))
