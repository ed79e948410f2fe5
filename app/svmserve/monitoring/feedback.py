"""True labels joined to the prediction log. It has no transport in it, so it can run in a subprocess."""

import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.data import Column, Table
from svmcore.data.cells import level_text
from svmcore.dialect import DETECT
from svmcore.errors import InputError
from svmcore.model.evaluation import as_codes
from svmcore.model.metrics import Predictions, check_sizes, measure
from svmcore.report import Metrics
from svmcore.schema import labelled, refuse_sentinels
from svmserve.errors import Conflict, Damaged, Invalid, Unavailable
from svmserve.monitoring import prediction_log
from svmserve.monitoring.ids import as_ids
from svmserve.monitoring.log_files import Labels, LogFile
from svmserve.monitoring.periods import Moment, period
from svmserve.monitoring.reports import Feedback, VersionMetrics
from svmserve.settings import MIB, Settings
from svmserve.storage import open_store

_COLUMNS = ["time", "id", "prediction", "scores", "probabilities"]
_MOST_UNKNOWN = 20
_MOST_LISTINGS = 5
_MOST_WAITING_BYTES = 16 * MIB
_NEVER = -1


def plan(settings: Settings, since: Moment, until: Moment) -> tuple[float, float, float]:
    """The period to join, and the seconds until every process has logged what it answered in it."""
    if settings.prediction_log is None:
        raise Conflict(
            "there is no prediction log to join labels to: set SVMSERVE_PREDICTION_LOG to a folder or bucket, "
            "and send ids with the rows that are scored"
        )
    start, end = period(since, until, now := time.time(), now)
    return start, min(end, now), max(0.0, min(end, now) + 1.5 * prediction_log.WRITE_SECONDS - now)


def join(settings: Settings, model: str, ids: Any, targets: Any, since: float, until: float) -> Feedback:
    """Each version's metrics on its latest answer in the period for each id."""
    import pyarrow as pa

    if not isinstance(targets, list) or not targets:
        raise Invalid(f"targets is {targets!r:.80}: send a list with the true label or number of each id")
    if isinstance(ids, list) and len(ids) != len(targets):
        raise Invalid(f"there are {len(ids):,} ids but {len(targets):,} targets: give a target for each id, or null")
    places = _places(as_ids(ids, len(targets)), targets)
    wanted, rows = pa.array(list(places), pa.string()), np.array(list(places.values()), np.intp)
    answers: dict[tuple[int, Labels], _Answers] = {}
    warnings = []
    assert settings.prediction_log is not None
    for file, path in _files(settings.prediction_log, model, since, until):
        try:
            for labels, batch in _batches(path):
                if (key := (file.version, labels)) not in answers:
                    answers[key] = _Answers(wanted, labels, since, until)
                answers[key].add(batch)
        except FileNotFoundError:
            pass  # it was joined into a file that the next listing has
        except (Damaged, pa.ArrowException, OSError, LookupError) as error:
            reason = error if isinstance(error, Damaged) else "it is damaged"
            warnings.append(f"the log's file {file.key(model)} is left out, because {reason}")
    results, refusals, matched = [], [], np.zeros(len(rows), np.bool_)
    for (version, _), own in sorted(answers.items(), key=lambda item: item[0][0]):
        matched |= (found := own.answered())
        if found.any():
            try:
                results.append(VersionMetrics(version=version, metrics=own.measured(targets, rows)))
            except InputError as error:
                refusals.append(f"version {version} cannot be measured: {error}")
    # An earlier version with other labels, or a canary that answered one odd row, must not hide the rest.
    if refusals and not results:
        raise Invalid(refusals[-1])
    warnings[:0] = refusals[-3:]
    unknown = list(islice((one for one, known in zip(places, matched, strict=True) if not known), _MOST_UNKNOWN))
    if unknown:
        warnings[5:] = [
            f"{len(rows) - matched.sum():,} of {len(rows):,} ids have no answer in the log: they were not sent with "
            f"their rows, or were answered outside the period or over {settings.prediction_log_days:g} days ago"
        ]
    return Feedback(
        model=model, labels=len(rows), matched=matched.sum(), unknown=unknown, results=results, warnings=warnings[:6]
    )


def _places(ids: list[str | None], targets: list[Any]) -> dict[str, int]:
    """Each id that has a target, and where in the lists it first stands."""
    places: dict[str, int] = {}
    for at, (one, target) in enumerate(zip(ids, targets, strict=True)):
        if isinstance(target, (list, dict)):
            raise Invalid(f"target {at} is {target!r:.80}: send a label or a number")
        if not (text := level_text(target)):
            continue
        if one is None:
            raise Invalid(f"id {at} is empty: give each target the id that its row was scored with")
        if (first := places.setdefault(one, at)) != at and level_text(targets[first]) != text:
            raise Invalid(f"the id {one!r:.80} has the targets {targets[first]!r:.80} and {target!r:.80}: keep one")
    if not places:
        raise Invalid("no id has a target: send the true label or number of each")
    return places


def _files(location: str, model: str, since: float, until: float) -> Iterator[tuple[LogFile, Path]]:
    """Each file of the period, until a listing has no new one of which the one before could have lost the parts."""
    store, seen = open_store(location), set[LogFile]()
    for attempt in range(_MOST_LISTINGS):
        listed = {one for one in LogFile.listed(store.objects(model)) if one.end >= since and one.start <= until}
        if not (new := listed - seen) and attempt:
            return
        seen |= new
        for file in sorted(new):
            with TemporaryDirectory(prefix="svmserve-") as scratch:
                if path := store.local_path(file.key(model), Path(scratch)):
                    yield file, path
    raise Unavailable("the prediction log kept changing while it was read: try again")


def _batches(path: Path) -> Iterator[tuple[Labels, Any]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        labels = Labels.from_schema(file.schema_arrow)
        schema = pa.schema(map(labels.schema().field, _COLUMNS))
        # A batch has at most about a million scores.
        size = max(1024, 2**20 // len(labels.classes or "1"))
        yield from ((labels, batch.cast(schema)) for batch in file.iter_batches(size, columns=_COLUMNS))


class _Answers:
    """One version's latest answer in the period for each of the ids `wanted`. Reading a row twice changes nothing."""

    def __init__(self, wanted: Any, labels: Labels, since: float, until: float) -> None:
        self._wanted, self._labels, self._period = wanted, labels, (since, until)
        self._times, self._predicted = np.full(len(wanted), _NEVER), np.zeros(len(wanted))
        self._numbers: dict[str, NDArray[Any]] = {}
        self._waiting: list[Any] = []
        self._waiting_rows = self._waiting_bytes = 0

    def add(self, batch: Any) -> None:
        """Each look-up hashes all the ids anew, so it waits for as many rows: a log has many small files."""
        batch = batch.filter(batch["id"].is_valid())
        if len(batch):
            self._waiting.append(batch)
            self._waiting_rows += len(batch)
            self._waiting_bytes += batch.nbytes
        if self._waiting_rows >= len(self._wanted) or self._waiting_bytes > _MOST_WAITING_BYTES:
            self._look_up()

    def answered(self) -> NDArray[np.bool_]:
        """After the last `add`."""
        if self._waiting:
            self._look_up()
        return np.asarray(self._times != _NEVER)

    def _look_up(self) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc

        batch, labels, (since, until) = pa.concat_batches(self._waiting), self._labels, self._period
        self._waiting, self._waiting_rows, self._waiting_bytes = [], 0, 0
        places = pc.index_in(batch["id"], self._wanted).fill_null(-1).to_numpy()
        times, answered = batch["time"].cast(pa.int64()).to_numpy(), np.asarray(batch["prediction"].is_valid())
        rows = np.flatnonzero((places >= 0) & answered & (times >= since * 1e6) & (times <= until * 1e6))
        rows = rows[np.argsort(times[rows], kind="stable")[::-1]]
        rows = rows[np.unique(places[rows], return_index=True)[1]]
        rows = rows[times[rows] >= self._times[places[rows]]]
        batch, at = batch.take(rows), places[rows]
        predicted = batch["prediction"]
        self._times[at] = times[rows]
        self._predicted[at] = pc.index_in(predicted, pa.array(labels.classes)) if labels.classes else predicted
        k = len(labels.classes or ())
        for name, width in (("scores", int(k == 2)), ("probabilities", k)):
            given = np.asarray(batch[name].is_valid())
            if name in self._numbers:
                self._numbers[name][at] = np.nan
            if width and given.any():
                if name not in self._numbers:
                    self._numbers[name] = np.full((len(self._times), width), np.nan)
                self._numbers[name][at[given]] = np.asarray(batch[name].flatten()).reshape(-1, width)

    def measured(self, targets: list[Any], places: NDArray[Any]) -> Metrics:
        """`places` says where each id's target stands in `targets`."""
        labels = self._labels
        known, classes = np.flatnonzero(self.answered()), labels.classes and list(labels.classes)
        table = Table([Column.of_numbers(np.arange(len(targets)))], dialect=DETECT.found(missing=labels.missing))
        found = labelled(table.take(places[known]), y=targets, classes=classes, numeric=not classes)
        check_sizes(found)
        if not classes:
            refuse_sentinels(found)
        assert found.y is not None
        known = known[np.isin(places[known], found.table.rows)]
        # Scores and probabilities are judged only if every answer had them.
        scores, chances = (
            None if (own := self._numbers.get(name)) is None or np.isnan(own[known]).any() else own[known]
            for name in ("scores", "probabilities")
        )
        predicted, truth, notes = self._predicted[known], found.y, list(found.notes)
        if classes:
            truth, classes, unseen = as_codes(truth, classes)
            predicted, notes = predicted.astype(np.intp), notes + unseen
        answers = Predictions(predicted, None if scores is None else scores[:, 0], chances)
        metrics = measure(answers, truth, np.ones(len(known)), classes or None, labels.positive)
        return metrics.model_copy(update={"warnings": [*notes, *metrics.warnings]})
