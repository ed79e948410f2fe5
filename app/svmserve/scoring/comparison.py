"""Scoring the same requests with the live version and with its canary, and adding up how the answers differ."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from svmcore.errors import InputError
from svmcore.model import Model
from svmcore.spec import REGRESSORS
from svmserve.errors import ServiceError
from svmserve.records import Comparison
from svmserve.registry import ModelCache, Registry
from svmserve.scoring.request import ScoringLimits, ScoringRequest
from svmserve.settings import Settings

Sent = tuple[ScoringRequest, bytes]


def compare(live: Model, canary: Model, requests: Sequence[Sent], limits: ScoringLimits) -> Comparison:
    """Predictions are compared whatever a request asked for, since two versions' scores need not share a scale."""
    total = Comparison()
    numbers = live.report.type in REGRESSORS and canary.report.type in REGRESSORS
    for request, body in requests:
        try:
            old, new = (_predictions(model, request, body, limits) for model in (live, canary))
        except (InputError, ServiceError):
            total.failed += 1
            continue
        if len(old) != len(new):  # one version took a file's first line for its header
            total.failed += 1
            continue
        # With rejects, a row that only one version can read is no error, but it is refused all the same.
        total.failed += any((before is None) != (after is None) for before, after in zip(old, new, strict=True))
        pairs = [pair for pair in zip(old, new, strict=True) if None not in pair]
        total.rows += len(pairs)
        if numbers:
            total.difference += sum(after - before for before, after in pairs)
            total.absolute_difference += sum(abs(after - before) for before, after in pairs)
        else:
            total.disagreeing += sum(before != after for before, after in pairs)
    return total


def compare_stored(
    settings: Settings, name: str, live: int, canary: int, requests: Sequence[Sent], limits: ScoringLimits
) -> Comparison:
    """As `compare`, in a process that loads and keeps the versions itself."""
    models = _models(settings)
    return compare(models.get(name, live).model, models.get(name, canary).model, requests, limits)


@cache
def _models(settings: Settings) -> ModelCache:
    return ModelCache(Registry(settings))


def _predictions(model: Model, request: ScoringRequest, body: bytes, limits: ScoringLimits) -> list[Any]:
    batches = request.inputs(model, body, limits)
    return [answer for rows in batches for answer in model.score(model.encoder.encode(rows)).predictions()]
