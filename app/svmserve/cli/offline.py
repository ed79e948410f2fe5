"""The client's methods, done on the registry itself with no server."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import randbytes
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any

from svmcore.errors import FitWarning
from svmcore.model import Model, Output
from svmcore.report import Metrics
from svmserve.errors import Damaged, ServiceError
from svmserve.monitoring.reports import Feedback, MonitorReport
from svmserve.records import routing_key_bytes
from svmserve.registry import LIVE, ModelCache, ModelState, Registry, Version, check_name, routed
from svmserve.results import Answers, ModelInfo, NewVersion, Trained
from svmserve.settings import Settings

if TYPE_CHECKING:
    from svmserve.monitoring.recorder import Recorder


class Offline:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._registry = settings, Registry(settings)
        self._cache = ModelCache(self._registry)

    def train(
        self, model: str, source: Path, *, promote: bool, force: bool, progress: Callable[[Any], object], **options: Any
    ) -> Trained:
        from svmcore.training import train

        check_name(model)
        if (like := options.get("like")) is not None:
            options["like"] = self._registry.load(model, like)
        with warnings.catch_warnings(action="ignore", category=FitWarning):  # the report holds the same text
            trained = train(source, progress=progress, limits=self._settings.limits(), **options)
        try:
            new = self.upload(model, trained, promote=promote, force=force)
        except ServiceError as error:
            # The fit may have taken hours.
            trained.save(kept := Path(mkdtemp(prefix="svmserve-"), f"{model}.safetensors"))
            raise type(error)(f"{error}. The model is kept for svmserve upload in {kept}") from error
        return Trained(**dict(new), report=trained.report)

    def score_batches(
        self,
        model: str | None,
        file: Path,
        version: str | int = LIVE,
        output: Output = "predict",
        *,
        routing_key: str | None = None,
        **parameters: Any,
    ) -> Iterator[Answers]:
        from svmserve.scoring import RowsRequest, ScoringLimits
        from svmserve.scoring.parameters import Predict, PredictProba
        from svmserve.scoring.rows import ANY_FILE, LINES

        given = {name: value for name, value in parameters.items() if value is not None}
        request = RowsRequest.of((PredictProba if output == "predict_proba" else Predict).parse(given), ANY_FILE, LINES)
        request = replace(request, file_name=str(file))
        key = randbytes(8) if routing_key is None else routing_key_bytes(routing_key)
        loaded, limits = self._cache.get(model, version, partial(routed, key=key)), self._settings.limits()
        return request.answers(loaded, file, ScoringLimits(limits, limits, self._settings.max_outputs), None)

    def evaluate(
        self,
        model: str | None,
        source: Path,
        *,
        versions: Sequence[str | int] = (LIVE,),
        target: str | int | None = None,
        **reading: Any,
    ) -> dict[int, Metrics]:
        chosen = [self._cache.get(model, version) for version in versions]
        limits = self._settings.limits()
        rows = source if source.is_file() or len(chosen) == 1 else source.read_bytes()  # a pipe gives its rows once
        return {one.version: one.model.evaluate(rows, target=target, limits=limits, **reading) for one in chosen}

    def monitor(self, model: str, version: str, *, since: str | None, until: str | None) -> MonitorReport:
        return self._recorder().monitor.report(model, version, since, until)

    def feedback(self, model: str, ids: Any, targets: Any, *, since: str | None, until: str | None) -> Feedback:
        from svmserve.monitoring import feedback

        self._registry.state(model)
        start, end, wait = feedback.plan(self._settings, since, until)
        time.sleep(wait)
        return feedback.join(self._settings, model, ids, targets, start, end)

    def _recorder(self) -> "Recorder":
        from svmserve.monitoring.recorder import Recorder

        return Recorder(self._registry, self._cache)

    def models(self) -> list[ModelInfo]:
        found = []
        for name in self._registry.names():
            try:
                found.append(self.model(name).model_copy(update={"history": []}))
            except Damaged as error:
                found.append(ModelInfo(name=name, error=str(error)))
        return found

    def model(self, model: str) -> ModelInfo:
        return _info(self._registry.state(model))

    def version(self, model: str, version: str) -> Version:
        return self._registry.state(model).resolve(version)

    def promote(self, model: str, version: str, alias: str, *, force: bool) -> ModelInfo:
        return _info(self._registry.set_alias(model, alias, version, force=force))

    def canary(self, model: str, version: str, share: float, *, force: bool) -> ModelInfo:
        return _info(self._registry.set_canary(model, version, share, force=force))

    def end_canary(self, model: str) -> ModelInfo:
        return _info(self._registry.end_canary(model))

    def rollback(self, model: str) -> ModelInfo:
        return _info(self._registry.rollback(model))

    def delete_alias(self, model: str, alias: str) -> None:
        self._registry.delete_alias(model, alias)

    def delete_version(self, model: str, version: str) -> None:
        self._registry.delete_version(model, version)
        self._recorder().forget_deleted(model)

    def delete_model(self, model: str) -> None:
        self._registry.delete_model(model)
        self._recorder().forget_deleted(model)

    def upload(self, model: str, trained: Model, *, promote: bool, force: bool, note: str | None = None) -> NewVersion:
        published = self._registry.publish(model, trained, promote=promote, force=force, note=note)
        return NewVersion(
            model=model, version=published.version, live=published.live, warnings=list(published.warnings)
        )

    def download(self, model: str, version: str | int = LIVE) -> Model:
        return self._registry.load(model, version)

    def close(self) -> None:
        self._cache.close()


def _info(state: ModelState) -> ModelInfo:
    versions = list(state.versions.values())
    return ModelInfo(
        name=state.name, versions=versions, aliases=state.aliases, canary=state.canary, history=state.history
    )
