"""The server's routes as methods."""

import json
import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Integral
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from svmcore.data import ReadOptions
from svmcore.explanation import Explanation
from svmcore.readers.sources import is_file
from svmcore.report import Metrics
from svmcore.spec import Output, Overrides, Shape, TrainSpec
from svmserve.client.connection import Connection, JobFailed, ServerError, Unreachable
from svmserve.client.interrupts import postponed_once_sent
from svmserve.client.payloads import ANY_FILE, Payload, labelled_body, opened, rows_to_score, true_labels
from svmserve.errors import Invalid
from svmserve.monitoring.periods import Moment
from svmserve.monitoring.reports import Feedback, MonitorReport
from svmserve.records import ROUTING_KEY, Job, JobProgress, Status, check_share, routing_key_bytes
from svmserve.results import Answers, ModelInfo, NewVersion, Trained, VersionInfo, decoded_answers

if TYPE_CHECKING:  # a model brings Numba with it
    from svmcore.model import Model

# Half the server's default limit on a body.
CHUNK_BYTES = 16 * 2**20
# A job outlives a restart of its server, so waiting for it does too.
OUTAGE_SECONDS = 120
_SAMPLE_ROWS = 100
_TOO_LARGE = 413


class Client:
    """`key` is the admin key, or for scoring alone the API key. `timeout` is the seconds to wait for one answer.

    Data is anything that `svmcore.train` reads: a file, an array, a sparse matrix, a frame or a list of JSON rows.
    `reading` stands for the fields of `ReadOptions`, such as `decimal=","`. Whatever scores also takes a
    `routing_key`, such as a customer's number, which keeps that caller on one side of a canary.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        key: str | None = None,
        *,
        timeout: float | None = 600,
        chunk_bytes: int = CHUNK_BYTES,
    ) -> None:
        self._server = Connection(url, key, timeout)
        self._chunk_bytes = chunk_bytes

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._server.close()

    def train(
        self,
        model: str,
        source: Any,
        y: Any = None,
        *,
        promote: bool = False,
        force: bool = False,
        progress: Callable[[JobProgress], object] | None = None,
        **options: Any,
    ) -> Trained:
        """Train a new version and wait for it. Ctrl-C cancels the job.

        `options` are the fields of `TrainSpec`, and `like`: a version, such as "live", whose options are inherited.
        """
        job, key = None, options.pop("idempotency_key", None)
        try:
            with postponed_once_sent() as request:
                job = self._submit(model, source, y, _promotion(promote, force), key, options, request)
            job = self.wait(job.id, progress=progress)
        except KeyboardInterrupt:
            if job is not None:
                self._abandon(job.id)
            raise
        return Trained.model_validate(job, from_attributes=True)

    def _abandon(self, job: str) -> None:
        try:
            if (version := self.cancel(job).version) is not None:
                warnings.warn(f"too late to cancel: job {job} had published version {version}", stacklevel=3)
        except ServerError as error:
            warnings.warn(
                f"job {job} may still run and publish, since it could not be cancelled: {error}", stacklevel=3
            )

    def submit(
        self,
        model: str,
        source: Any,
        y: Any = None,
        *,
        promote: bool = False,
        force: bool = False,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Job:
        """Queue a training job, and return as soon as the server has stored it."""
        return self._submit(model, source, y, _promotion(promote, force), idempotency_key, options, {})

    def _submit(
        self,
        model: str,
        source: Any,
        y: Any,
        promotion: dict[str, Any],
        key: str | None,
        options: dict[str, Any],
        request: dict[str, Any],
    ) -> Job:
        if (like := options.pop("like", None)) is None:
            given = TrainSpec.parse(options).model_dump(mode="json", exclude_unset=True)
        elif isinstance(like, (str, Integral)):
            given = Overrides.parse_given(options)
        else:
            raise Invalid(f'like={like!r:.80} is no version: give a number or an alias, such as "live"')
        with labelled_body(source, y, given, to_train=True) as body:
            if key:
                body["headers"] = body.get("headers", {}) | {"Idempotency-Key": key.encode()}
            query = {"model": model, "like": like, **promotion}
            job = self._server.json(Job.model_validate, "POST", "train", query=query, **body, **request)
        for text in job.warnings:
            warnings.warn(text, stacklevel=3)
        return job

    def wait(
        self, job: str, *, progress: Callable[[JobProgress], object] | None = None, timeout: float = math.inf
    ) -> Job:
        """The job once it has succeeded. Raises JobFailed, or TimeoutError and leaves the job running."""
        answered = started = time.monotonic()
        while True:
            left = max(0.0, started + timeout - time.monotonic())
            try:
                found = self.job(job, wait=min(left, 0.25 if progress else 20))
            except ServerError as error:
                if error.status < 500:
                    raise
                if not left or time.monotonic() > answered + OUTAGE_SECONDS:
                    raise Unreachable(f"job {job} may still run, but cannot be followed: {error}") from error
                time.sleep(min(left, 0.5))
                continue
            answered = time.monotonic()
            if progress:
                progress(found.progress)
            if found.status == "succeeded":
                return found
            if found.ended:
                raise JobFailed(found)
            if not left:
                raise TimeoutError(f"job {job} is still {found.status} after {timeout:g} s: wait again, or cancel it")

    def job(self, job: str, wait: float = 0) -> Job:
        return self._server.json(
            Job.model_validate, "GET", "jobs", job, query={"wait": wait}, timeout=self._server.poll_timeout(wait)
        )

    def jobs(
        self, model: str | None = None, status: Status | None = None, offset: int = 0, limit: int = 50
    ) -> list[Job]:
        """Newest first."""
        query = {"model": model, "status": status, "offset": offset, "limit": limit}
        return self._server.json(lambda page: [Job(**job) for job in page["jobs"]], "GET", "jobs", query=query)

    def cancel(self, job: str) -> Job:
        return self._server.json(Job.model_validate, "POST", "jobs", job, "cancel")

    def predict(self, model: str | None, rows: Any, version: str | int = "live", **reading: Any) -> NDArray[Any]:
        return np.asarray(_aloud(self.score(model, rows, version, **reading)).predictions)

    def decision_function(
        self, model: str | None, rows: Any, version: str | int = "live", shape: Shape = "ovr", **reading: Any
    ) -> NDArray[np.float64]:
        return np.asarray(_aloud(self.score(model, rows, version, "decision_function", shape, **reading)).values)

    def predict_proba(
        self, model: str | None, rows: Any, version: str | int = "live", **reading: Any
    ) -> NDArray[np.float64]:
        return np.asarray(_aloud(self.score(model, rows, version, "predict_proba", **reading)).values)

    def predict_interval(
        self, model: str | None, rows: Any, interval: float = 0.9, version: str | int = "live", **reading: Any
    ) -> NDArray[np.float64]:
        """A low and a high for each row, between which that share of true values fall. For regressors."""
        return np.asarray(_aloud(self.score(model, rows, version, interval=interval, **reading)).intervals)

    def explain(self, model: str | None, rows: Any, version: str | int = "live", **reading: Any) -> Explanation:
        """How much each column added to each row's score, as Shapley values."""
        return cast(Explanation, _aloud(self.score(model, rows, version, explain=True, **reading)).explanation)

    def score(
        self,
        model: str | None,
        rows: Any,
        version: str | int = "live",
        output: Output = "predict",
        shape: Shape = "ovr",
        header: bool | None = None,
        *,
        interval: float | None = None,
        explain: bool = False,
        rejects: bool = False,
        routing_key: str | int | None = None,
        ids: Any = None,
        **reading: Any,
    ) -> Answers:
        """The answers with the version that gave them, its classes and its warnings.

        With `rejects`, a bad row is no error: it has no answer, and is listed with its reason.
        `ids` name the rows in the server's prediction log: one for each row, or the name of a column.
        """
        query = {"model": model, "version": version, "interval": interval, "explain": explain or None}
        query |= {"shape": shape if output == "decision_function" else None, "rejects": rejects or None}
        if reading or header is not None:
            query |= _reading_query(reading | {"header": header})
        query["ids"], listed = (ids, None) if isinstance(ids, str) else (None, ids)
        if not is_file(rows):
            return decoded_answers(list(self._parts(output, rows_to_score(rows, listed), query, _routing(routing_key))))
        if listed is not None:
            raise Invalid("a file holds its own ids: name their column in ids, or pass a frame or an array")
        return decoded_answers(list(self._file_parts(output, rows, query, _routing(routing_key))))

    def score_batches(
        self,
        model: str | None,
        file: Any,
        version: str | int = "live",
        output: Output = "predict",
        *,
        scores: bool = False,
        keep: Sequence[str] = (),
        interval: float | None = None,
        explain: bool = False,
        rejects: bool = False,
        routing_key: str | int | None = None,
        ids: str | None = None,
        **reading: Any,
    ) -> Iterator[Answers]:
        """A file's answers a batch at a time, so that neither it nor they need fit in memory."""
        asked = {"scores": scores or None, "keep": list(keep) or None, "interval": interval, "explain": explain or None}
        query = {"model": model, "version": version, "ids": ids, "rejects": rejects or None, **asked}
        return (
            decoded_answers([part])
            for part in self._file_parts(output, file, query | _reading_query(reading), _routing(routing_key))
        )

    def _file_parts(self, output: Output, file: Any, query: dict[str, Any], headers: dict[Any, Any]) -> Iterator[Any]:
        """The file goes as it is, since only the model can tell how it is to be read."""
        with opened(file) as content:
            headers = headers | {"Content-Type": ANY_FILE, "Accept": "application/x-ndjson"}
            request = {"content": content, "headers": headers}
            yield from self._server.json_lines(partial(_checked, output), "POST", output, query=query, **request)

    def _parts(self, output: Output, rows: Payload, query: dict[str, Any], headers: dict[Any, Any]) -> Iterator[Any]:
        """The server's answers to runs of rows that are in memory. All come from the version that gave the first."""
        query["ids"] = rows.ids_column or query["ids"]
        start, size, notes = 0, rows.count, []
        if size > _SAMPLE_ROWS:
            size = max(1, self._chunk_bytes * _SAMPLE_ROWS // len(rows.body(slice(_SAMPLE_ROWS))))
        while start < rows.count:
            end = min(rows.count, start + size)
            # The server counts rows from the start of what it was sent.
            where = f"in the part that starts at row {start:,}: " if start else ""
            request = {"content": rows.body(slice(start, end)), "headers": headers | {"Content-Type": rows.media_type}}
            try:
                answer = self._server.json(partial(_checked, output), "POST", output, query=query, **request)
            except ServerError as error:
                if error.status == _TOO_LARGE and end - start > 1:
                    size = (end - start) // 2
                    continue
                raise type(error)(where + str(error), error.status, error.retry_after) from error.__cause__
            query.update(model=answer["model"], version=answer["version"])
            notes += [where + text for text in answer.get("warnings", ())]
            for one in answer.get("rejects", ()):
                one.update(row=start + one["row"], reason=where + one["reason"])
                if rows.ids_column:  # the last column is the client's own, and none of the caller's cells
                    one["cells"].pop()
            if rows.ids_column and "input_columns" in answer:
                answer["input_columns"].pop()
            yield answer | {"warnings": notes}
            start = end

    def evaluate(
        self,
        model: str | None,
        source: Any,
        y: Any = None,
        *,
        versions: Sequence[str | int] = ("live",),
        target: str | int | None = None,
        **reading: Any,
    ) -> dict[int, Metrics]:
        """Each version's metrics on the same labelled rows, by its number."""
        asked = [versions] if isinstance(versions, str) else list(versions)
        with labelled_body(source, y, {"target": target, **_stated(reading)}) as body:
            return self._server.json(_by_version, "POST", "evaluate", query={"model": model, "version": asked}, **body)

    def monitor(
        self, model: str, version: str | int = "live", *, since: Moment = None, until: Moment = None
    ) -> MonitorReport:
        """A version's traffic against its training data, by default for the last day. A time may be an age: "7d"."""
        query = {"version": version, "since": since, "until": until}
        return self._server.json(MonitorReport.model_validate, "GET", "models", model, "monitor", query=query)

    def feedback(self, model: str, ids: Any, targets: Any, *, since: Moment = None, until: Moment = None) -> Feedback:
        """Each version's metrics on what it answered for these ids, by the server's prediction log."""
        request = {"query": {"since": since, "until": until}, **true_labels(ids, targets)}
        return self._server.json(Feedback.model_validate, "POST", "models", model, "feedback", **request)

    def models(self) -> list[ModelInfo]:
        return self._server.json(lambda page: [ModelInfo(**info) for info in page["models"]], "GET", "models")

    def model(self, model: str) -> ModelInfo:
        return self._server.json(ModelInfo.model_validate, "GET", "models", model)

    def version(self, model: str, version: str | int = "live") -> VersionInfo:
        return self._server.json(VersionInfo.model_validate, "GET", "models", model, "versions", version)

    def promote(self, model: str, version: str | int, alias: str = "live", *, force: bool = False) -> ModelInfo:
        """Point an alias at a version. Once this returns, every replica serves it."""
        request = {"query": {"force": force or None}, "json": {"version": version}}
        return self._server.json(ModelInfo.model_validate, "PUT", "models", model, "aliases", alias, **request)

    def canary(self, model: str, version: str | int, share: float, *, force: bool = False) -> ModelInfo:
        """Let a version answer `share` of the requests for live. With 0 it is a shadow: compared, never answering."""
        request = {"query": {"force": force or None}, "json": {"version": version, "share": check_share(share)}}
        return self._server.json(ModelInfo.model_validate, "PUT", "models", model, "canary", **request)

    def end_canary(self, model: str) -> ModelInfo:
        return self._server.json(ModelInfo.model_validate, "DELETE", "models", model, "canary")

    def rollback(self, model: str) -> ModelInfo:
        return self._server.json(ModelInfo.model_validate, "POST", "models", model, "rollback")

    def delete_alias(self, model: str, alias: str) -> None:
        self._server.send("DELETE", "models", model, "aliases", alias)

    def delete_version(self, model: str, version: str | int) -> None:
        self._server.send("DELETE", "models", model, "versions", version)

    def delete_model(self, model: str) -> None:
        self._server.send("DELETE", "models", model)

    def upload(
        self, model: str, trained: "Model", *, promote: bool = False, force: bool = False, note: str | None = None
    ) -> NewVersion:
        request = {
            "query": _promotion(promote, force) | {"note": note},
            "content": trained.to_bytes(),
            "headers": {"Content-Type": ANY_FILE},
        }
        return self._server.json(NewVersion.model_validate, "POST", "models", model, "versions", **request)

    def download(self, model: str, version: str | int = "live") -> "Model":
        from svmcore.model import Model

        return Model.from_bytes(self._server.send("GET", "models", model, "versions", version, "file").content)


def _promotion(promote: bool, force: bool) -> dict[str, Any]:
    return {"promote": promote, "force": force or None}


def _routing(key: str | int | None) -> dict[bytes, bytes]:
    return {} if key is None else {ROUTING_KEY: routing_key_bytes(key)}


def _stated(reading: dict[str, Any]) -> dict[str, Any]:
    return ReadOptions.parse(reading).model_dump(mode="json", exclude_none=True)


def _reading_query(reading: dict[str, Any]) -> dict[str, Any]:
    return {name: json.dumps(value) if isinstance(value, list) else value for name, value in _stated(reading).items()}


def _checked(output: Output, answer: Any) -> Any:
    """Raises unless this is an answer of ours."""
    itemgetter("model", "version", "scores" if output == "decision_function" else "predictions")(answer)
    return answer


def _by_version(answer: Any) -> dict[int, Metrics]:
    return {result["version"]: Metrics(**result["metrics"]) for result in answer["results"]}


def _aloud(answers: Answers) -> Answers:
    for text in answers.warnings:
        warnings.warn(text, stacklevel=3)
    return answers
