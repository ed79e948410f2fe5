"""From a user's data to a model: read, encode, search, fit, validate, and give an account of it."""

import os
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from svmcore.control import Control, Progress
from svmcore.data import DEFAULT_LIMITS, Limits
from svmcore.errors import FitWarning, InputError
from svmcore.model import Model
from svmcore.prediction import Machine
from svmcore.preprocessing import Encoder
from svmcore.report import Report, Tuning, Validation, machine_facts
from svmcore.shapley import Reference
from svmcore.spec import REGRESSORS, TrainSpec
from svmcore.training.dataset import Dataset, gather
from svmcore.training.fingerprint import fingerprint
from svmcore.training.held_out import HeldOut
from svmcore.training.importance import Rises, shares_of
from svmcore.training.inheritance import inherit
from svmcore.training.intervals import fit_spread
from svmcore.training.leakage import plan_split
from svmcore.training.profiling import profile_of
from svmcore.training.streaming import Counts, fit_large_file, read_or_sample
from svmcore.training.thresholds import check_threshold, choose_threshold, decided
from svmcore.training.trainer import Fit, Trainer
from svmcore.training.tuning import ParameterGrid, tune
from svmcore.training.validation import FEWEST_ROWS, OutOfTime, Splits, hold_out, measured

# The search's share of max_time. The final fit has more rows and no warm start, so it is planned for half the rest.
_SEARCH_SHARE = 0.5


def train(
    source: Any,
    y: Any = None,
    *,
    sample_weight: Any = None,
    progress: Callable[[Progress], object] | None = None,
    name: str | None = None,
    limits: Limits = DEFAULT_LIMITS,
    n_jobs: int | None = None,
    like: Model | str | os.PathLike[str] | None = None,
    **options: Any,
) -> Model:
    """Train on a file, an array, a sparse matrix, a frame or a list of JSON rows.

    The target is `y`, the `target` column or a LIBSVM file's labels; `options` are the fields of `TrainSpec`.
    `name` is the file's own name where `source` is a stored copy. `progress` may raise to abort the job.
    `like` is a model, or its file, whose options are inherited where none is given.
    """
    apart = {"has_y": y is not None, "has_weights": sample_weight is not None}
    spec = TrainSpec.parse(options) if like is None else inherit(like, options, source, **apart)
    control = Control(spec.max_time, progress and _in_order(progress), n_jobs)
    (reading := control.part("read", 0, 0)).report(0)
    table, large = read_or_sample(source, y is not None or sample_weight is not None, spec, name, limits, reading)
    dataset = gather(table, y, sample_weight, spec, limits)
    plan = plan_split(dataset.table, dataset.schema, dataset.y, dataset.weight, dataset.spec)
    dataset = dataset.split_by(plan)
    encoder, trainer = dataset.encoded()
    notes = [*(table.notes if large else dataset.notes), *dataset.schema.notes(), *plan.warnings]

    tuned = spec.tune and _can_tune(trainer, dataset, notes)
    splits = _splits(dataset, tuned, notes) if spec.validation else None
    check_threshold(dataset, splits is not None)
    searched, fitted = _milestones(tuned, splits, large.rows / len(table) if large else 1)
    tuning = None
    if tuned:
        seen = splits.fitted(0).encoded()[1] if splits and splits.single else trainer
        tuning = _tune(seen, control.part("tune", 0.02, searched), notes)

    started = time.monotonic()
    if large:
        fit, counts = fit_large_file(large, dataset, encoder, trainer, tuning, control.part("fit", searched, fitted))
        notes += counts.notes
    else:
        fit = trainer.fit(tuning, control.part("fit", searched, fitted))
        support = dataset.table.rows[fit.machine.support].astype(np.intp)
        fit = replace(fit, machine=replace(fit.machine, support=support))
        counts = Counts(len(dataset), dataset.unlabelled, dataset.min_prediction)
    seconds = (time.monotonic() - started) * len(dataset) / counts.rows
    machine, encoder = fit.machine, encoder.with_geometry(fit.geometry)
    notes += _fit_notes(fit, dataset)
    part = control.part("validate", fitted, 1)
    periods, rises = _hold_out(splits, tuning, (encoder, machine), seconds, part, notes) if splits else ([], [])
    threshold = choose_threshold(dataset, machine, periods[0] if periods else None)
    periods = [decided(period, threshold) for period in periods]
    validation = measured(periods, splits.method, machine, threshold) if splits and periods else None
    notes += _validation_notes(validation) if validation else []
    if large and validation:
        validation = validation.model_copy(update={"method": f"{validation.method} of a sample of {len(table):,} rows"})

    report = Report(
        type_reason=dataset.type_reason,
        target=None if spec.target is None else table.names[table.find(spec.target)],
        classes=dataset.classes,
        positive=dataset.positive,
        threshold=threshold,
        min_prediction=counts.min_prediction,
        rows=counts.rows,
        rows_without_target=counts.unlabelled,
        dialect=table.dialect,
        columns=dataset.schema.describe(),
        left_out={column.name: column.reason for column in encoder.left_out},
        parameters=fit.parameters,
        split=plan.split,
        validation=validation,
        importance=shares_of(rises, encoder),
        tuning=fit.tuning,
        warnings=list(dict.fromkeys(notes)),
        data_hash=fingerprint(source, table, y, sample_weight),
        **machine_facts(machine),
    )
    reference = Reference.of(encoder, trainer.X, dataset.weight)
    spread = fit_spread(periods, encoder, machine) if periods and dataset.type in REGRESSORS else None
    profile = profile_of(dataset, encoder, machine, threshold, periods[0] if periods else None)
    control.part("done", 1, 1).report(1)
    if not report.converged:
        warnings.warn("; ".join(machine.warnings), FitWarning, stacklevel=2)
    return Model(spec, report, encoder, machine, reference=reference, spread=spread, profile=profile)


def _in_order(progress: Callable[[Progress], object]) -> Callable[[Progress], None]:
    """Parallel fits report from their own threads: pass that on one call at a time, never going backwards."""
    lock, furthest = threading.Lock(), 0.0

    def report(state: Progress) -> None:
        nonlocal furthest
        with lock:
            furthest = max(furthest, state.fraction)
            progress(Progress(state.stage, furthest))

    return report


def _milestones(tuned: bool, splits: Splits | None, fit: float) -> tuple[float, float]:
    """The shares of the job done after the search and after the final fit, which has `fit` times their rows."""
    search = 8.0 if tuned else 0.0
    validation = 0.0 if splits is None else 0.6 * splits.count * (1 + search * splits.nested)
    total = search + fit + validation
    return 0.02 + 0.98 * search / total, 0.02 + 0.98 * (search + fit) / total


def _enough_rows(step: str, dataset: Dataset, notes: list[str]) -> bool:
    if (rows := dataset.measurable) < FEWEST_ROWS:
        notes.append(f"{step} was skipped: it needs {FEWEST_ROWS} rows that can be held out, and there are {rows}")
    return rows >= FEWEST_ROWS


def _splits(dataset: Dataset, tuned: bool, notes: list[str]) -> Splits | None:
    if not _enough_rows("validation", dataset, notes):
        return None
    if not (splits := Splits(dataset, tuned)).count:
        notes.append("validation was skipped: whichever group or time is held out, too little is left to learn from")
    return splits if splits.count else None


def _can_tune(trainer: Trainer, dataset: Dataset, notes: list[str]) -> bool:
    if not ParameterGrid(trainer).options:
        notes.append("tune had nothing to search: every option that it would choose was given")
        return False
    return _enough_rows("tune", dataset, notes)


def _tune(trainer: Trainer, control: Control, notes: list[str]) -> Tuning:
    left = control.remaining()
    tuning = tune(trainer, control.part(None, 0, 1, _SEARCH_SHARE * left), reserve=(1 - _SEARCH_SHARE) * left / 2)
    if not tuning.complete:
        outcome = "the best so far is used" if tuning.best else "the defaults are used"
        notes.append(f"max_time ended the search early, and {outcome}: raise max_time for a full search")
    elif not tuning.best:
        notes.append("no candidate of the search could be fitted, so the defaults are used")
    return tuning


def _hold_out(
    splits: Splits,
    tuning: Tuning | None,
    final: tuple[Encoder, Machine],
    fit_seconds: float,
    control: Control,
    notes: list[str],
) -> tuple[list[HeldOut], list[Rises | None]]:
    try:
        if control.remaining() < fit_seconds / 2:
            raise OutOfTime
        return hold_out(splits, tuning, final, control)
    except OutOfTime:
        notes.append("validation was dropped to keep within max_time: raise max_time to have it")
    except InputError as error:
        notes.append(f"validation was skipped, because a fit without the held-out rows failed: {error}")
    return [], []


def _validation_notes(validation: Validation) -> list[str]:
    notes = list(validation.warnings)
    if unmeasured := [one.label for one in validation.per_class or () if one.recall is None]:
        notes.append(f"validation does not cover the classes {unmeasured[:5]}: they have too few rows")
    return notes


def _fit_notes(fit: Fit, dataset: Dataset) -> list[str]:
    machine = fit.machine
    notes, share = list(machine.warnings), len(machine.support) / len(dataset)
    if fit.cut_short:
        notes.append("max_time ended the learning of the kernel early: raise max_time for a better model")
    # The nu types set the share themselves, and under the squared loss a large one is usual.
    if (
        share > 0.9
        and fit.parameters.loss == "hinge"
        and len(dataset) >= FEWEST_ROWS
        and machine.type in ("svc", "svr")
    ):
        remedy = "" if dataset.spec.tune else ": try tune"
        notes.append(
            f"{share:.0%} of the rows are support vectors, so the model may be memorising or underfitting{remedy}"
        )
    return notes
