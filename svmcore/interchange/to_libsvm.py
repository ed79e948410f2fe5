"""Writing a model for svm-predict, with its scaling as a range file for svm-scale."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from svmcore.arrays import Indices
from svmcore.errors import InputError
from svmcore.files import write_whole
from svmcore.interchange.from_libsvm import TYPES
from svmcore.interchange.imported import KERNELS
from svmcore.model import Model
from svmcore.preprocessing import Numeric, Sparse

_NO_FORM = "this model has no LIBSVM form"


@dataclass(frozen=True)
class Exported:
    """`notes` say what to do, and what differs, when LIBSVM's tools score with these files."""

    model_file: Path
    range_file: Path | None
    notes: list[str]


def export_libsvm(model: Model, path: str | os.PathLike[str]) -> Exported:
    """Write `path`, and `path`.range if rows must go through svm-scale first."""
    # LIBSVM has no threshold, but the labeller has it in its intercept.
    path, machine = Path(path), model.labeller if model.report.threshold else model.machine
    assert machine.kernel is not None
    if model.encoder.geometry is not None:
        raise InputError(f"{_NO_FORM}: kernel=auto learnt a geometry for its columns; train it with kernel=rbf")
    factor = machine.kernel.single
    if factor is None or factor.name not in KERNELS:
        raise InputError(f"{_NO_FORM}: its kernel is {machine.kernel}, and LIBSVM has only {', '.join(KERNELS)}")
    if machine.label_rule == "class_sigmoids":
        raise InputError(f"{_NO_FORM}: it is calibrated for each class, and LIBSVM calibrates each pair")
    indices, ranges = _scaling(model)
    labels, notes = _labels(model)

    sign = -1.0 if machine.n_classes == 2 else 1.0
    header: dict[str, Iterable[Any]] = {
        "svm_type": [name for name, ours in TYPES.items() if ours == machine.type],
        "kernel_type": [factor.name.replace("poly", "polynomial")],
        **{name: [value] for name, value in factor.parameters.items()},
        "nr_class": [machine.n_classes or 2],
        "total_sv": [len(machine.support)],
        "rho": (-sign * machine.intercept).tolist(),
    }
    if labels:
        header |= {"label": labels, "nr_sv": machine.n_support.tolist()}
    if machine.platt is not None:
        header |= {"probA": machine.platt[:, 0].tolist(), "probB": machine.platt[:, 1].tolist()}
    lines = [" ".join(map(str, [key, *values])) for key, values in header.items()]
    lines.append("SV")
    vectors = sparse.csr_matrix(machine.vectors)
    for coefficients, (start, end) in zip((sign * machine.dual_coef).T.tolist(), pairwise(vectors.indptr), strict=True):
        entries = sorted(
            zip(indices[vectors.indices[start:end]].tolist(), vectors.data[start:end].tolist(), strict=True)
        )
        lines.append(" ".join([*map(str, coefficients), *(f"{index}:{value}" for index, value in entries)]))

    range_file = None
    if ranges is not None:
        range_file = path.with_name(path.name + ".range")
        write_whole(range_file, [ranges.encode()])
        notes.insert(0, f"scale rows before svm-predict: svm-scale -r {range_file} DATA > SCALED")
    write_whole(path, ["\n".join([*lines, ""]).encode()])
    return Exported(path, range_file, notes)


def _scaling(model: Model) -> tuple[Indices, str | None]:
    """Each encoded feature's LIBSVM index, and the range file's text if the encoder changes anything."""
    encoder = model.encoder
    base = 1 if encoder.schema.index_base is None else encoder.schema.index_base
    first = encoder.features[0]
    numeric = [feature for feature in encoder.features if isinstance(feature, Numeric)]
    if isinstance(first, Sparse):
        columns, center, scale = np.arange(first.size), np.zeros(first.size), np.ones(first.size)
        scale[first.scaled] = first.scale
    elif len(numeric) == len(encoder.features):
        columns, center, scale = (
            np.concatenate([getattr(feature, name) for feature in numeric]) for name in ("columns", "center", "scale")
        )
    else:
        other = next(feature for feature in encoder.features if not isinstance(feature, Numeric))
        what = (
            "has gaps that the model reads"
            if other.kind == "empty"
            else f"is of kind {encoder.columns[other.inputs[0]].kind}"
        )
        raise InputError(f'{_NO_FORM}: column "{encoder.names[other.inputs[0]]}" {what}, and LIBSVM reads only numbers')
    if len(np.unique(columns)) < len(columns):
        raise InputError(f"{_NO_FORM}: it uses a column twice, and svm-scale gives each one once")
    if len(columns) == encoder.n_inputs and not center.any() and (scale == 1).all():
        return columns + base, None
    if base == 0:
        raise InputError(f"{_NO_FORM}: its indices count from 0, and svm-scale's from 1; train with scale=false")
    # svm-scale drops an index whose two ends are equal, as the encoder drops a column that it leaves out.
    low, high = np.zeros((2, encoder.n_inputs))
    low[columns], high[columns] = center, center + scale
    ends = enumerate(zip(low.tolist(), high.tolist(), strict=True), base)
    return columns + base, "x\n0 1\n" + "".join(f"{index} {low} {high}\n" for index, (low, high) in ends)


def _labels(model: Model) -> tuple[list[int], list[str]]:
    """LIBSVM's labels, which are 32-bit integers, and notes on where its answers will differ from ours."""
    classes, machine, notes = model.classes or [], model.machine, []
    if all(not isinstance(label, str | bool) and label == int(label) and abs(label) < 2**31 for label in classes):
        labels = [int(label) for label in classes]
    else:
        labels = list(range(len(classes)))
        notes.append("LIBSVM's labels are integers: " + ", ".join(f"{code} is {classes[code]!r}" for code in labels))
    if model.report.min_prediction is not None:
        notes.append("this model predicts nothing below 0, and svm-predict may")
    if cleaned := [j for j, own in model.encoder.schema.fields.items() if own.no_value or own.bounds]:
        notes.append(f"this model imputes or clips outliers in {len(cleaned)} column(s), and svm-scale does not")
    if threshold := model.report.threshold:
        lost = ", and it has no probabilities" if model.has_probabilities else ""
        notes.append(f"threshold={threshold.rule} is in the file's rho, so its scores are moved by that much{lost}")
    if model.labeller.platt is not None:
        weighted = ", though it labels by probability alone, without the class weights" if machine.class_weight else ""
        notes.append(f"this model labels by probability: run svm-predict -b 1{weighted}")
    elif len(classes) > 2 and machine.label_rule == "top_score":
        notes.append("where votes tie, svm-predict gives the first of the tied classes, and this model the top score")
    return labels, notes
