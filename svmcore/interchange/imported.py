"""A Model around another library's fitted arrays."""

from dataclasses import replace
from typing import Any

import numpy as np

from svmcore.errors import ModelFileError
from svmcore.kernels import Kernel, parse_kernel
from svmcore.model import Model
from svmcore.prediction import Machine
from svmcore.prediction.multiclass import pair_coefficients
from svmcore.preprocessing import Encoder
from svmcore.report import Label, Parameters, Report, machine_facts
from svmcore.spec import TrainSpec

KERNELS = ("linear", "poly", "rbf", "sigmoid")


def foreign_kernel(name: Any, gamma: float, degree: int, coef0: float) -> Kernel:
    if name not in KERNELS:
        shown = name if isinstance(name, str) else "a Python function"
        raise ModelFileError(f"its kernel is {shown}, which cannot be carried over: only {', '.join(KERNELS)} can")
    return parse_kernel(name).resolved(gamma=gamma, degree=degree, coef0=coef0)


def foreign_machine(**arrays: Any) -> Machine:
    """From the fields of a Machine that the other library has, checked before compiled code sees them."""
    count, pairs = len(arrays["support"]), len(arrays["intercept"])
    unchecked = Machine(at_bound=np.zeros(count, bool), margin=np.full(pairs, np.nan), **arrays)
    machine = Machine.from_parts(*unchecked.to_parts())
    return replace(machine, margin=_margins(machine)) if machine.n_classes and count else machine


def imported_model(
    source: str, encoder: Encoder, machine: Machine, classes: list[Label] | None, settings: dict[str, Any]
) -> Model:
    """`settings` are those of C, nu and epsilon that are known."""
    assert machine.kernel is not None
    kernel, factor = str(machine.kernel), machine.kernel.single
    report = Report.model_validate(
        {
            "source": source,
            "type_reason": "that of the imported model",
            "classes": classes,
            "left_out": {column.name: column.reason for column in encoder.left_out},
            "parameters": Parameters(kernel=kernel, gamma=factor.gamma if factor else None, **settings),
            "warnings": machine.warnings,
            **machine_facts(machine),
        }
    )
    options = {"type": machine.type, "kernel": kernel, "probability": machine.platt is not None, "validation": False}
    return Model.from_bytes(Model(TrainSpec.parse(options | settings), report, encoder, machine).to_bytes())


def _margins(machine: Machine) -> Any:
    """1 / |w| for each pair, from |w|**2 = sum of a_i (f(x_i) - b)."""
    scores = machine.decision(machine.vectors, "ovo").reshape(len(machine.support), -1) - machine.intercept
    values, pairs, vectors = pair_coefficients(machine.dual_coef, machine.n_support)
    squares = np.bincount(pairs, values * scores[vectors, pairs], len(machine.intercept))
    return np.where(squares > 0, squares, np.nan) ** -0.5
