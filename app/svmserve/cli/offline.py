"""The client's methods, done on the registry itself with no server."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from svmcore.control import Progress
from svmcore.data import Table
from svmcore.errors import FitWarning
from svmcore.model import Model, Output
from svmcore.report import Metrics
from svmserve.errors import Damaged, ServiceError
from svmserve.registry import LIVE, ModelCache, ModelState, Registry, Version, check_name
from svmserve.results import Answers, ModelInfo, NewVersion, Trained, label_array
from svmserve.settings import Settings


class Offline:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._registry = settings, Registry(settings)
        self._cache = ModelCache(self._registry)

    def train(
        self, model: str, source: Path, *, promote: bool, progress: Callable[[Progress], object], **options: Any
    ) -> Trained:
        from svmcore.training import train

        check_name(model)
        with warnings.catch_warnings(action="ignore", category=FitWarning):  # the report holds the same text
            trained = train(source, progress=progress, limits=self._settings.limits(), **options)
        try:
            new = self.upload(model, trained, promote=promote)
        except ServiceError as error:
            # The fit may have taken hours.
            trained.save(kept := Path(mkdtemp(prefix="svmserve-"), f"{model}.safetensors"))
            raise type(error)(f"{error}. The model is kept for svmserve upload in {kept}") from error
        return Trained(**dict(new), report=trained.report)

    def read(self, model: str | None, file: Path | Table, version: str | int, header: bool | None) -> Table:
        return self._cache.get(model, version).model.encoder.read(file, header=header, limits=self._settings.limits())

    def score(
        self, model: str | None, rows: Path | Table, version: str | int, output: Output, *, header: bool | None
    ) -> Answers:
        loaded = self._cache.get(model, version)
        scored = loaded.model.score(self.read(loaded.name, rows, loaded.version, header), output)
        if scored.values is not None:
            scored.values[list(scored.empty)] = np.nan
        predictions = scored.predicted
        if predictions is not None and scored.empty:
            predictions = label_array(scored.predictions())
        elif predictions is not None and scored.classes:
            predictions = label_array(scored.classes)[predictions]
        return Answers(loaded.name, loaded.version, predictions, scored.values, scored.classes, scored.warnings)

    def evaluate(
        self, model: str | None, source: Path, *, versions: Sequence[str], target: str | None, header: bool | None
    ) -> dict[int, Metrics]:
        chosen = [self._cache.get(model, version) for version in versions]
        limits = self._settings.limits()
        rows = source if source.is_file() or len(chosen) == 1 else source.read_bytes()  # a pipe gives its rows once
        return {one.version: one.model.evaluate(rows, target=target, header=header, limits=limits) for one in chosen}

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

    def promote(self, model: str, version: str, alias: str) -> ModelInfo:
        return _info(self._registry.set_alias(model, alias, version))

    def rollback(self, model: str) -> ModelInfo:
        return _info(self._registry.rollback(model))

    def delete_alias(self, model: str, alias: str) -> None:
        self._registry.delete_alias(model, alias)

    def delete_version(self, model: str, version: str) -> None:
        self._registry.delete_version(model, version)

    def delete_model(self, model: str) -> None:
        self._registry.delete_model(model)

    def upload(self, model: str, trained: Model, *, promote: bool) -> NewVersion:
        published = self._registry.publish(model, trained, promote=promote)
        return NewVersion(model=model, version=published.version, live=published.live)

    def download(self, model: str, version: str | int = LIVE) -> Model:
        return self._registry.load(model, version)

    def close(self) -> None:
        self._cache.close()


def _info(state: ModelState) -> ModelInfo:
    versions = list(state.versions.values())
    return ModelInfo(name=state.name, versions=versions, aliases=state.aliases, history=state.history)
