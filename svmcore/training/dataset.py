"""The rows to learn from, with the SVM type that their target calls for."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats, Indices
from svmcore.data import Limits, Table
from svmcore.errors import InputError, LimitError
from svmcore.model.metrics import check_sizes
from svmcore.params import CLASSIFIERS, SvmType
from svmcore.preprocessing import Encoder
from svmcore.report import Label
from svmcore.schema import Schema, check_columns, infer, labelled, refuse_sentinels
from svmcore.spec import METRICS_OF_POSITIVE, REGRESSORS, TrainSpec
from svmcore.splitting import Splitter
from svmcore.training.leakage import Plan
from svmcore.training.trainer import Trainer, label_of

_SURELY_CLASSES = 10
_SURELY_AMOUNTS = 100


@dataclass(frozen=True)
class Dataset:
    """Rows with a target and a positive weight. `y` holds class codes, numbers, or is None for one_class."""

    spec: TrainSpec
    type: SvmType
    type_reason: str
    table: Table
    schema: Schema
    y: NDArray[Any] | None
    weight: Floats
    classes: list[Label] | None
    unlabelled: int
    notes: tuple[str, ...]
    splitter: Splitter = field(default_factory=Splitter)

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def measurable(self) -> int:
        """How many rows can be held out: all but those that are alone in their class."""
        if self.classes is None or self.y is None:
            return len(self)
        return len(self) - int(np.count_nonzero(np.bincount(self.y) == 1))

    @property
    def positive(self) -> Label | None:
        return None if self.spec.positive is None else label_of(self.spec.positive, self.classes or ())

    @property
    def min_prediction(self) -> float | None:
        """Counts, prices and the like are never negative, so neither are their predictions."""
        return 0.0 if self.type in REGRESSORS and self.y is not None and self.y.min() >= 0 else None

    def split_by(self, plan: Plan) -> "Dataset":
        schema = self.schema.without({self.table.find(name): reason for name, reason in plan.left_out.items()})
        return replace(self, schema=schema, splitter=plan.splitter)

    def take(self, rows: Indices) -> "Dataset":
        y = None if self.y is None else self.y[rows]
        return replace(
            self, table=self.table.take(rows), y=y, weight=self.weight[rows], splitter=self.splitter.take(rows)
        )

    def encoded(self) -> tuple[Encoder, Trainer]:
        """An encoder fitted to these rows alone, and a trainer on its encoding of them."""
        spec = self.spec
        encoder = Encoder.fit(
            self.table, self.weight, self.schema, scale=spec.scale, one_class=self.type == "one_class"
        )
        X = encoder.transform(self.table)
        return encoder, Trainer(spec, self.type, X, self.y, self.weight, self.classes, self.splitter, encoder.placed)


def gather(table: Table, y: Any, sample_weight: Any, spec: TrainSpec, limits: Limits) -> Dataset:
    if sample_weight is not None and spec.weight is not None:
        raise InputError(f"both sample_weight and weight={spec.weight!r} are given: keep one")
    weight_source = spec.weight if sample_weight is None else sample_weight
    one_class = spec.type == "one_class"
    check_columns(table, spec.target, spec.weight, needs_target=False, **spec.column_lists)
    # Positions count the user's columns, and the schema sees them without the target and the weights.
    lists = {option: tuple(table.names[table.find(key)] for key in keys) for option, keys in spec.column_lists.items()}
    spec = spec.model_copy(update=lists | {name: _fold_column(table, spec, name) for name in ("group", "time")})
    declared = spec.target is not None and table.column(table.find(spec.target)).declared == "category"
    found = labelled(
        table,
        spec.target,
        y,
        weight_source,
        needs_target=not one_class,
        numeric=spec.type in REGRESSORS,
        categorical=spec.type in CLASSIFIERS,
    )
    check_sizes(found)
    if not declared and spec.type not in CLASSIFIERS:
        refuse_sentinels(found)
    table, labels, notes = found.table, None if one_class else found.y, (*table.notes, *found.notes)
    weight = np.ones(len(table)) if found.weight is None else found.weight
    if not weight.all():
        kept = np.flatnonzero(weight)
        table, labels, weight = table.take(kept), None if labels is None else labels[kept], weight[kept]
    if not len(weight):
        raise InputError("no row has both a target and a positive weight: there is nothing to learn from")
    if weight.mean() < 0.1:
        notes += (
            f"the weights average {weight.mean():.3g}, and weights are counts, so the fit treats the data as "
            f"{weight.sum():.3g} rows and may underfit: scale them to average 1",
        )
    svm_type, reason = (spec.type, "given as an option") if spec.type != "auto" else _choose_type(labels, declared)
    spec.check_type(svm_type)
    classes = None
    if labels is not None and svm_type in CLASSIFIERS:
        classes, labels = _as_codes(labels, limits)
        # Settled on all the rows, so that every fold means the same class.
        spec = spec.model_copy(update={"positive": _positive(spec, classes, labels, weight)})
    elif labels is not None:
        labels = labels.astype(np.float64)
    schema = infer(table, one_class=one_class, **spec.column_lists)
    return Dataset(spec, svm_type, reason, table, schema, labels, weight, classes, found.unlabelled, notes)


def _fold_column(table: Table, spec: TrainSpec, option: str) -> str | None:
    """The name of the column that `group` or `time` gives."""
    if (column := getattr(spec, option)) is None:
        return None
    position = table.find(column)
    for role in ("target", "weight"):
        if (other := getattr(spec, role)) is not None and table.find(other) == position:
            raise InputError(f'column "{table.names[position]}" is both `{role}` and `{option}`: take it out of one')
    return table.names[position]


def _positive(spec: TrainSpec, classes: list[Label], codes: NDArray[Any], weight: Floats) -> str | None:
    """The `positive` option with its default filled in."""
    if (given := spec.positive) is None:
        return str(_rarer(spec, classes, codes, weight)) if len(classes) == 2 else None
    if len(classes) > 2:
        raise InputError(f"positive is for two classes, and there are {len(classes)}: leave it out")
    if label_of(given, classes) not in classes:
        raise InputError(f"positive={given!r} is no class: use one of {classes}")
    return given


def _rarer(spec: TrainSpec, classes: list[Label], codes: NDArray[Any], weight: Floats) -> Label:
    """Of equals, the second. Weights may count rows or may favour a rare class, so the two can disagree."""
    rows, totals = np.bincount(codes), np.bincount(codes, weight)
    code = int(totals[1] <= totals[0])
    aim = "threshold" if spec.threshold is not None else "metric" if spec.metric in METRICS_OF_POSITIVE else None
    if aim and rows[1 - code] < rows[code]:
        raise InputError(
            f"{aim}={getattr(spec, aim)} refers to the rarer class, which is {classes[1 - code]!r} by rows "
            f"but {classes[code]!r} by weight: set positive to the one that you mean"
        )
    return classes[code]


def _choose_type(labels: Any, declared: bool) -> tuple[SvmType, str]:
    if declared and labels.dtype.kind in "iuf":
        return "svc", "the target is declared as categories"
    if labels.dtype.kind not in "iuf":
        return "svc", f"the target holds {'true and false' if labels.dtype.kind == 'b' else 'text'}"
    distinct = np.unique(labels)
    if (distinct != np.round(distinct)).any():
        return "svr", "the target holds fractions"
    reason = f"the target holds {len(distinct)} distinct whole numbers"
    if _SURELY_CLASSES < len(distinct) <= _SURELY_AMOUNTS:
        raise InputError(f"{reason}, which could be classes or amounts: set type to svc or svr")
    return "svc" if len(distinct) <= _SURELY_CLASSES else "svr", reason


def _as_codes(labels: NDArray[Any], limits: Limits) -> tuple[list[Label], Indices]:
    if labels.dtype == object:
        # Sorting only the distinct strings is many times faster than np.unique on them all.
        code_of = {label: code for code, label in enumerate(sorted(set(labels)))}
        classes, codes = list(code_of), np.fromiter(map(code_of.__getitem__, labels), np.intp, len(labels))
    else:
        distinct, codes = np.unique(labels, return_inverse=True)
        classes = distinct.tolist()
    if len(classes) == 1:
        raise InputError(f"every row has the label {classes[0]!r}: give two classes or more, or set type to one_class")
    remedy = "check that target names the right column, or set type to svr if it holds amounts"
    if len(classes) > limits.classes:
        raise LimitError(f"the target has {len(classes):,} classes, and the limit is {limits.classes:,}: {remedy}")
    if len(classes) > max(_SURELY_AMOUNTS, len(labels) / 2):
        raise InputError(f"the target has {len(classes):,} classes in {len(labels):,} rows: {remedy}")
    return classes, codes
