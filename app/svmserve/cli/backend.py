"""What a command needs from where it works. `Client` does it through a server, and `Offline` on the registry."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from svmcore.model import Model, Output
from svmcore.report import Metrics
from svmserve.monitoring.reports import Feedback, MonitorReport
from svmserve.records import Version
from svmserve.results import Answers, ModelInfo, NewVersion, Trained


class Backend(Protocol):
    def train(
        self, model: str, source: Path, *, promote: bool, force: bool, progress: Callable[[Any], object], **options: Any
    ) -> Trained: ...

    def score_batches(
        self,
        model: str | None,
        file: Path,
        version: str,
        output: Output,
        *,
        scores: bool,
        keep: Sequence[str],
        interval: float | None,
        explain: bool,
        rejects: bool,
        routing_key: str | None,
        **reading: Any,
    ) -> Iterator[Answers]: ...

    def evaluate(
        self, model: str | None, source: Path, *, versions: Sequence[str], target: str | None, **reading: Any
    ) -> dict[int, Metrics]: ...

    def monitor(self, model: str, version: str, *, since: str | None, until: str | None) -> MonitorReport: ...

    def feedback(self, model: str, ids: Any, targets: Any, *, since: str | None, until: str | None) -> Feedback: ...

    def models(self) -> list[ModelInfo]: ...

    def model(self, model: str) -> ModelInfo: ...

    def version(self, model: str, version: str) -> Version: ...

    def promote(self, model: str, version: str, alias: str, *, force: bool) -> ModelInfo: ...

    def canary(self, model: str, version: str, share: float, *, force: bool) -> ModelInfo: ...

    def end_canary(self, model: str) -> ModelInfo: ...

    def rollback(self, model: str) -> ModelInfo: ...

    def delete_alias(self, model: str, alias: str) -> None: ...

    def delete_version(self, model: str, version: str) -> None: ...

    def delete_model(self, model: str) -> None: ...

    def upload(self, model: str, trained: Model, *, promote: bool, force: bool, note: str | None) -> NewVersion: ...

    def download(self, model: str, version: str | int) -> Model: ...
