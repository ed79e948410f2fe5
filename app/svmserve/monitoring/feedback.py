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
from svmcore.errors import InputError
from svmcore.model.evaluation import as_codes
from svmcore.model.metrics import Predictions, check_sizes, measure
from svmcore.report import Metrics
from svmcore.schema import labelled
from svmserve.errors import Conflict, Damaged, Invalid, Unavailable
from svmserve.monitoring import prediction_log
from svmserve.monitoring.ids import as_ids
from svmserve.monitoring.log_files import Labels, LogFile
from svmserve.monitoring.periods import Moment, period
from svmserve.monitoring.reports import Feedback, VersionMetrics
from svmserve.settings import Settings
from svmserve.storage import open_store

_COLUMNS = ["time", "id", "prediction", "scores", "probabilities"]
_MOST_UNKNOWN = 20
_MOST_LISTINGS = 5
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
    places = _places(as_ids(ids, len(targets)), targets)
    wanted, rows = pa.array(list(places), pa.string()), np.array(list(places.values()), np.intp)
    answers: dict[tuple[int, Labels], _Answers] = {}
    warnings = []
    assert settings.prediction_log is not None
    for file, path in _files(settings.prediction_log, model, since, until):
        try:
            for labels, batch in _batches(path):
                own = answers.setdefault((file.version, labels), _Answers(len(rows)))
                own.add(batch, wanted, labels, since, until)
        except FileNotFoundError:
            pass  # it was joined into a file that the next listing has
        except (Damaged, pa.ArrowException, OSError, LookupError) as error:
            reason = error if isinstance(error, Damaged) else "it is damaged"
            warnings.append(f"the log's file {file.key(model)} is left out, because {reason}")
    results, matched = [], np.zeros(len(rows), np.bool_)
    for (version, labels), own in sorted(answers.items(), key=lambda item: item[0][0]):
        matched |= (found := own.times != _NEVER)
        if found.any():
            try:
                results.append(VersionMetrics(version=version, metrics=own.measured(labels, targets, rows)))
            except InputError as error:
                raise Invalid(f"version {version}: {error}") from None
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
        if one is None:
            raise Invalid(f"id {at} is empty: give each target the id that its row was scored with")
        if (text := level_text(target)) and level_text(targets[first := places.setdefault(one, at)]) != text:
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
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        labels = Labels.from_schema(file.schema_arrow)
        # A batch has at most about a million scores.
        size = max(1024, 2**20 // len(labels.classes or "1"))
        yield from ((labels, batch) for batch in file.iter_batches(size, columns=_COLUMNS))


class _Answers:
    """One version's latest answer for each of so many ids. Reading a row twice changes nothing."""

    def __init__(self, count: int) -> None:
        self.times, self._predicted = np.full(count, _NEVER), np.zeros(count)
        self._numbers: dict[str, NDArray[Any]] = {}

    def add(self, batch: Any, wanted: Any, labels: Labels, since: float, until: float) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc

        places = pc.index_in(batch["id"], wanted).fill_null(-1).to_numpy()
        times, answered = batch["time"].cast(pa.int64()).to_numpy(), np.asarray(batch["prediction"].is_valid())
        rows = np.flatnonzero((places >= 0) & answered & (times >= since * 1e6) & (times <= until * 1e6))
        rows = rows[np.argsort(times[rows], kind="stable")[::-1]]
        rows = rows[np.unique(places[rows], return_index=True)[1]]
        rows = rows[times[rows] >= self.times[places[rows]]]
        batch, at = batch.take(rows), places[rows]
        predicted = batch["prediction"]
        self.times[at] = times[rows]
        self._predicted[at] = pc.index_in(predicted, pa.array(labels.classes)) if labels.classes else predicted
        k = len(labels.classes or ())
        for name, width in (("scores", int(k == 2)), ("probabilities", k)):
            given = np.asarray(batch[name].is_valid())
            if name in self._numbers:
                self._numbers[name][at] = np.nan
            if width and given.any():
                if name not in self._numbers:
                    self._numbers[name] = np.full((len(self.times), width), np.nan)
                self._numbers[name][at[given]] = np.asarray(batch[name].flatten()).reshape(-1, width)

    def measured(self, labels: Labels, targets: list[Any], places: NDArray[Any]) -> Metrics:
        """`places` says where each id's target stands in `targets`."""
        known, classes = np.flatnonzero(self.times != _NEVER), labels.classes and list(labels.classes)
        table = Table([Column.of_numbers(np.arange(len(targets)))]).take(places[known])
        found = labelled(table, y=targets, classes=classes, numeric=not classes)
        check_sizes(found)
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
