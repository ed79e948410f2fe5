"""The server's routes as methods."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from svmcore.model import Model, Output, Shape
from svmcore.report import Metrics
from svmcore.spec import TrainSpec
from svmserve.client.connection import Connection, JobFailed, ServerError, Unreachable
from svmserve.client.interrupts import postponed_once_sent
from svmserve.client.payloads import ANY_FILE, held, labelled_body, rows_to_score, small_file
from svmserve.jobs.job import Job, JobProgress, Status
from svmserve.results import Answers, ModelInfo, NewVersion, Trained, VersionInfo, label_array

# Half the server's default limit on a body.
CHUNK_BYTES = 16 * 2**20
# A job outlives a restart of its server, so waiting for it does too.
OUTAGE_SECONDS = 120
_SAMPLE_ROWS = 100
_TOO_LARGE = 413


class Client:
    """`key` is the admin key, or for scoring alone the API key. `timeout` is the seconds to wait for one answer.

    Data is anything that `svmcore.train` reads: a file, an array, a sparse matrix, a frame or a list of JSON rows.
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
        progress: Callable[[JobProgress], object] | None = None,
        **options: Any,
    ) -> Trained:
        """Train a new version and wait for it. `options` are the fields of `TrainSpec`. Ctrl-C cancels the job."""
        job, key = None, options.pop("idempotency_key", None)
        try:
            with postponed_once_sent() as request:
                job = self._submit(model, source, y, promote, key, options, request)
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
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Job:
        """Queue a training job, and return as soon as the server has stored it."""
        return self._submit(model, source, y, promote, idempotency_key, options, {})

    def _submit(
        self,
        model: str,
        source: Any,
        y: Any,
        promote: bool,
        key: str | None,
        options: dict[str, Any],
        request: dict[str, Any],
    ) -> Job:
        given = TrainSpec.parse(options).model_dump(mode="json", exclude_unset=True)
        with labelled_body(source, y, given, to_train=True) as body:
            if key:
                body["headers"] = body.get("headers", {}) | {"Idempotency-Key": key.encode()}
            query = {"model": model, "promote": promote}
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

    def predict(self, model: str | None, rows: Any, version: str | int = "live") -> NDArray[Any]:
        predictions = _aloud(self.score(model, rows, version)).predictions
        assert predictions is not None
        return predictions

    def decision_function(
        self, model: str | None, rows: Any, version: str | int = "live", shape: Shape = "ovr"
    ) -> NDArray[np.float64]:
        return np.asarray(_aloud(self.score(model, rows, version, "decision_function", shape)).values)

    def predict_proba(self, model: str | None, rows: Any, version: str | int = "live") -> NDArray[np.float64]:
        return np.asarray(_aloud(self.score(model, rows, version, "predict_proba")).values)

    def score(
        self,
        model: str | None,
        rows: Any,
        version: str | int = "live",
        output: Output = "predict",
        shape: Shape = "ovr",
        header: bool | None = None,
    ) -> Answers:
        """The answers with the version that gave them, its classes and its warnings. Many rows go in several parts."""
        query = {"model": model, "version": version, "shape": shape if output == "decision_function" else None}
        parts = list(self._parts(output, rows, header, query))
        first, predictions, values = parts[0], None, None
        if output != "decision_function":
            predictions = label_array([label for part in parts for label in part["predictions"]])
        if output != "predict":
            field = "probabilities" if output == "predict_proba" else "scores"
            numbers = [row for part in parts for row in part[field]]
            k = len(first["classes"] or ())
            width = k if output == "predict_proba" else 0 if k <= 2 else len(first.get("pairs", range(k)))
            blank = [None] * width if width else None
            values = np.array([blank if row is None else row for row in numbers], np.float64)
        notes = tuple(text for part in parts for text in part.get("warnings", ()))
        return Answers(first["model"], first["version"], predictions, values, first.get("classes"), notes)

    def _parts(self, output: Output, source: Any, header: bool | None, query: dict[str, Any]) -> Iterator[Any]:
        """The server's answers to runs of the rows. All come from the version that gave the first."""

        def read(answer: Any) -> Any:
            query.update(model=answer["model"], version=answer["version"])
            return answer | {"count": len(answer["scores" if output == "decision_function" else "predictions"])}

        def ask(body: bytes, media_type: str, header: bool | None, decimal: str | None = None) -> Any:
            request = {"content": body, "headers": {"Content-Type": media_type}}
            return self._server.json(
                read, "POST", output, query=query | {"header": header, "decimal": decimal}, **request
            )

        source = held(source)
        if content := small_file(source, self._chunk_bytes):
            try:
                yield ask(content, ANY_FILE, header)
                return
            except ServerError as error:
                if error.status != _TOO_LARGE:
                    raise
        rows = rows_to_score(source, header)
        start, size = 0, rows.count
        if size > _SAMPLE_ROWS:
            size = max(1, self._chunk_bytes * _SAMPLE_ROWS // len(rows.body(slice(_SAMPLE_ROWS))))
        while start < rows.count:
            end = min(rows.count, start + size)
            # The server counts rows and lines from the start of what it was sent.
            where = f"in the part that starts at row {start:,}: " if start else ""
            # Only the model can tell some headers from a row, so the first part leaves that to the server.
            unsure = not start and header is None and rows.header is not None
            try:
                answer = ask(
                    rows.body(slice(start, end)), rows.media_type, None if unsure else rows.header, rows.decimal
                )
            except ServerError as error:
                if error.status == _TOO_LARGE and end - start > 1:
                    size = (end - start) // 2
                    continue
                raise type(error)(where + str(error), error.status, error.retry_after) from error.__cause__
            count = answer["count"]
            if unsure and count == end + (1 if rows.header else -1):
                yield from self._parts(output, source, not rows.header, query)
                return
            if count != end - start:
                raise ServerError(f"{where}the server read {count:,} rows of {end - start:,}: remove blank rows", 422)
            notes = (*(() if start else rows.notes), *answer.get("warnings", ()))
            yield answer | {"warnings": [where + text for text in notes]}
            start = end

    def evaluate(
        self,
        model: str | None,
        source: Any,
        y: Any = None,
        *,
        versions: Sequence[str | int] = ("live",),
        target: str | int | None = None,
        header: bool | None = None,
    ) -> dict[int, Metrics]:
        """Each version's metrics on the same labelled rows, by its number."""
        asked = [versions] if isinstance(versions, str) else list(versions)
        with labelled_body(source, y, {"target": target, "header": header}) as body:
            return self._server.json(_by_version, "POST", "evaluate", query={"model": model, "version": asked}, **body)

    def models(self) -> list[ModelInfo]:
        return self._server.json(lambda page: [ModelInfo(**info) for info in page["models"]], "GET", "models")

    def model(self, model: str) -> ModelInfo:
        return self._server.json(ModelInfo.model_validate, "GET", "models", model)

    def version(self, model: str, version: str | int = "live") -> VersionInfo:
        return self._server.json(VersionInfo.model_validate, "GET", "models", model, "versions", version)

    def promote(self, model: str, version: str | int, alias: str = "live") -> ModelInfo:
        """Point an alias at a version. Once this returns, every replica serves it."""
        return self._server.json(
            ModelInfo.model_validate, "PUT", "models", model, "aliases", alias, json={"version": version}
        )

    def rollback(self, model: str) -> ModelInfo:
        return self._server.json(ModelInfo.model_validate, "POST", "models", model, "rollback")

    def delete_alias(self, model: str, alias: str) -> None:
        self._server.send("DELETE", "models", model, "aliases", alias)

    def delete_version(self, model: str, version: str | int) -> None:
        self._server.send("DELETE", "models", model, "versions", version)

    def delete_model(self, model: str) -> None:
        self._server.send("DELETE", "models", model)

    def upload(self, model: str, trained: Model, *, promote: bool = False) -> NewVersion:
        request = {"query": {"promote": promote}, "content": trained.to_bytes(), "headers": {"Content-Type": ANY_FILE}}
        return self._server.json(NewVersion.model_validate, "POST", "models", model, "versions", **request)

    def download(self, model: str, version: str | int = "live") -> Model:
        return Model.from_bytes(self._server.send("GET", "models", model, "versions", version, "file").content)


def _by_version(answer: Any) -> dict[int, Metrics]:
    return {result["version"]: Metrics(**result["metrics"]) for result in answer["results"]}


def _aloud(answers: Answers) -> Answers:
    for text in answers.warnings:
        warnings.warn(text, stacklevel=3)
    return answers
