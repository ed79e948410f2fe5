"""A finished model's metrics on new labelled rows."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Indices
from svmcore.data import Table
from svmcore.errors import InputError
from svmcore.model.metrics import Predictions, check_sizes, measure
from svmcore.prediction import Machine
from svmcore.preprocessing import Encoder
from svmcore.report import Label, Metrics, Report
from svmcore.schema import Labelled, Schema, labelled, refuse_sentinels
from svmcore.spec import REGRESSORS, TrainSpec


def labelled_as_trained(
    table: Table, y: Any, target: str | int | None, schema: Schema, spec: TrainSpec, report: Report
) -> Labelled:
    """The rows with their targets and weights, which by default are where and as they were in training."""
    one_class, by_name = report.type == "one_class", table.named and schema.named
    as_in_training = table.width == schema.width + len(schema.taken)
    if target is None and y is None and table.labels is None and not one_class:
        target = report.target
        if not by_name and target is not None:
            if not as_in_training:
                raise InputError(f"the data has {table.width} columns and none is known to hold the labels: set target")
            target = schema.taken[0] if spec.weight is None else spec.target
    by_name = by_name and not str(spec.weight).lstrip("-").isdigit()
    weighted = table.position(str(spec.weight)) is not None if by_name else as_in_training
    own, trained = table.dialect, copy.copy(table)
    marks = [report.dialect and report.dialect.decimal, *(field.decimal for field in schema.fields.values())]
    trained.dialect = own.found(
        decimal=own.decimal or ("," if "," in marks else None),
        missing=spec.missing if own.missing is None else own.missing,
    )
    regression = report.type in REGRESSORS
    weight = spec.weight if weighted else None
    found = labelled(trained, target, y, weight, needs_target=not one_class, classes=report.classes, numeric=regression)
    check_sizes(found)
    if regression:
        refuse_sentinels(found)
    found.table.dialect = own
    return found


def evaluate(found: Labelled, encoder: Encoder, machine: Machine, labeller: Machine, report: Report) -> Metrics:
    encoded, one_class = encoder.encode(found.table), report.type == "one_class"
    notes = [*found.notes, *encoded.warnings]
    weight = np.ones(len(found.table)) if found.weight is None else found.weight.copy()
    weight[list(encoded.empty)] = 0
    rows = np.flatnonzero(weight)
    if not len(rows):
        raise InputError("no row has a target, a value and a positive weight: there is nothing to evaluate")
    truth, classes = None if one_class or found.y is None else found.y[rows], report.classes
    if truth is not None and classes is not None:
        truth, classes, unseen = as_codes(truth, classes)
        notes += unseen
    predictions = Predictions.of(machine, encoded.X[rows], report.min_prediction)
    if labeller is not machine:
        predictions = replace(predictions, predicted=labeller.predict(encoded.X[rows]))
    metrics = measure(predictions, truth, weight[rows], classes, report.positive, threshold=report.threshold)
    return metrics.model_copy(update={"warnings": [*notes, *metrics.warnings]})


def as_codes(labels: NDArray[Any], classes: list[Label]) -> tuple[Indices, list[Label], list[str]]:
    """Codes for `labels`, the classes followed by the labels that are none of them, and a warning of those."""
    code_of = {label: code for code, label in enumerate(classes)}
    codes = np.array([code_of.setdefault(label, len(code_of)) for label in labels.tolist()], np.intp)
    if codes.min() >= len(classes):
        raise InputError(
            f"none of the labels, such as {labels.tolist()[0]!r}, is one of the model's classes {classes[:10]}: "
            "check that target names the right column"
        )
    strangers, unseen = (codes >= len(classes)).sum(), list(code_of)[len(classes) :]
    notes = [f"{strangers:,} rows count as errors: the model has no class {unseen[:5]}"] if unseen else []
    return codes, list(code_of), notes
