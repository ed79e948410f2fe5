"""A finished model's metrics on new labelled rows."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Indices
from svmcore.data import Limits, labelled
from svmcore.errors import InputError
from svmcore.model.metrics import Predictions, check_sizes, measure
from svmcore.report import Label, Metrics
from svmcore.spec import REGRESSORS

if TYPE_CHECKING:
    from svmcore.model.trained import Model


def evaluate(
    model: "Model", source: Any, y: Any, target: str | int | None, header: bool | None, name: str | None, limits: Limits
) -> Metrics:
    spec, one_class = model.spec, model.report.type == "one_class"
    table = model.encoder.read(source, header=header, name=name, limits=limits)
    as_in_training = table.width == model.encoder.n_inputs + len(model.encoder.taken)
    if target is None and y is None and table.labels is None and not one_class:
        target = model.report.target
        if not (table.named and model.encoder.named) and target is not None:
            if not as_in_training:
                raise InputError(f"the data has {table.width} columns and none is known to hold the labels: set target")
            target = model.encoder.taken[0] if spec.weight is None else spec.target
    by_name = table.named and model.encoder.named and not str(spec.weight).lstrip("-").isdigit()
    weighted = table.position(str(spec.weight)) is not None if by_name else as_in_training
    found = labelled(
        table,
        target,
        y,
        spec.weight if weighted else None,
        needs_target=not one_class,
        classes=model.classes,
        numeric=model.report.type in REGRESSORS,
    )
    check_sizes(found)
    encoded = model.encoder.encode(found.table)
    notes = [*found.notes, *encoded.warnings]
    weight = np.ones(len(found.table)) if found.weight is None else found.weight.copy()
    weight[list(encoded.empty)] = 0
    rows = np.flatnonzero(weight)
    if not len(rows):
        raise InputError("no row has a target, a value and a positive weight: there is nothing to evaluate")
    truth, classes = None if one_class or found.y is None else found.y[rows], model.classes
    if truth is not None and classes is not None:
        known = len(classes)
        truth, classes = _as_codes(truth, classes)
        if unseen := classes[known:]:
            notes.append(f"{(truth >= known).sum():,} rows count as errors: the model has no class {unseen[:5]}")
    predictions = Predictions.of(model.machine, encoded.X[rows])
    if model.labeller is not model.machine:
        predictions = replace(predictions, predicted=model.labeller.predict(encoded.X[rows]))
    metrics = measure(predictions, truth, weight[rows], classes)
    return metrics.model_copy(update={"warnings": [*notes, *metrics.warnings]})


def _as_codes(labels: NDArray[Any], classes: list[Label]) -> tuple[Indices, list[Label]]:
    """Codes for `labels`, and the classes followed by the labels that are none of them."""
    code_of = {label: code for code, label in enumerate(classes)}
    codes = np.array([code_of.setdefault(label, len(code_of)) for label in labels.tolist()], np.intp)
    if codes.min() >= len(classes):
        raise InputError(
            f"none of the labels, such as {labels.tolist()[0]!r}, is one of the model's classes {classes[:10]}: "
            "check that target names the right column"
        )
    return codes, list(code_of)
