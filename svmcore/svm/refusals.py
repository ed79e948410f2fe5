"""Fits that cannot give a model of any use, told in the user's terms."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from svmcore.arrays import Floats, Indices
from svmcore.errors import InputError
from svmcore.params import Params
from svmcore.prediction.calibration import MIN_ROWS
from svmcore.solver.problem import CONVERGED, MARGIN_FLOOR, MAX_ITER, NO_MARGIN, OVERFLOW, ROUNDING

Labels = Sequence[Any] | None


def check_classes(params: Params, codes: Any, weight: Floats, labels: Labels) -> None:
    """What can be seen before solving."""
    totals = np.bincount(codes, weight, len(params.class_weight or ())) * (params.class_weight or 1)
    present = totals.nonzero()[0].tolist()
    if len(present) < 2:
        only = f"1 class, {_names(present, labels)}" if present else "no class"
        raise InputError(f"the rows with a positive weight hold {only}: a classifier needs two classes or more")
    if params.probability:
        rows = np.bincount(codes, np.maximum(weight, weight > 0))
        if rows[rarest := min(present, key=lambda code: rows[code])] < MIN_ROWS:
            raise InputError(
                f"probability=True: class {_names([rarest], labels)} has too few rows to calibrate "
                f"({rows[rarest]:g}): give each class at least {MIN_ROWS}, or leave probability off"
            )
    if params.type == "nu_svc":
        # Each class of a pair must be able to carry half of nu.
        by_size = sorted(present, key=lambda code: totals[code])
        worst = sorted([by_size[0], by_size[-1]])
        limit = 2 * totals[worst].min() / totals[worst].sum() * (1 + 1e-12)
        if params.nu > limit:
            sizes = " and ".join(f"{totals[code]:g}" for code in worst)
            digits = 10.0 ** (2 - math.floor(math.log10(limit)))
            raise InputError(
                f"nu={params.nu} is infeasible for classes {_names(worst, labels)} ({sizes} rows): "
                f"use nu <= {math.floor(limit * digits) / digits:g}"
            )


def check_outcomes(params: Params, outcomes: Indices, classes: Indices, labels: Labels) -> None:
    """What only solving shows."""
    for pair in (outcomes != CONVERGED).nonzero()[0]:
        outcome = outcomes[pair]
        if outcome == OVERFLOW and params.is_squared:
            raise InputError(
                "the fit overflows float64: loss=squared_hinge needs a Mercer kernel, which sigmoid is not, and "
                "features of moderate size; use another kernel, or scale the features"
            )
        if outcome == OVERFLOW:
            raise InputError("kernel values overflow float64: scale the features, or lower gamma, degree or C")
        if params.type == "one_class" and outcome == NO_MARGIN:
            raise InputError(
                f"kernel={params.kernel}: the rows surround the origin, so no one-class boundary can part them from "
                "it: use the rbf or laplacian kernel"
            )
        lost = outcome in (NO_MARGIN, ROUNDING)
        if math.inf == params.C and (lost or (outcome == MAX_ITER and params.max_iter < 0)):
            names = _names(classes[pair], labels)
            raise InputError(
                f"C=inf: no hard margin found, use a finite C. Classes {names} overlap, or are "
                f"closer than {MARGIN_FLOOR:g} of the data's radius, which scaling the features may mend"
            )
        if params.type == "nu_svc" and lost:
            raise InputError(
                f"nu={params.nu} leaves no margin between classes {_names(classes[pair], labels)} that can be told "
                f"from zero (under {MARGIN_FLOOR:g} of the data's radius): they overlap more than that, so raise nu"
            )


def _names(codes: Iterable[int], labels: Labels) -> str:
    names = [code if labels is None else labels[code] for code in codes]
    return " and ".join(f'"{name}"' if isinstance(name, str) else str(name) for name in names)
