"""Prometheus metrics. Several workers count into files under PROMETHEUS_MULTIPROC_DIR, which a scrape sums."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from svmserve.api.logs import Served
from svmserve.errors import ServiceError
from svmserve.jobs import Jobs

_REQUEST_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)

disable_created_metrics()  # type: ignore[no-untyped-call]
_process = CollectorRegistry()
_requests = Counter(
    "svmserve_requests", "Requests answered.", ["route", "model", "version", "status"], registry=_process
)
_seconds = Histogram(
    "svmserve_request_duration_seconds",
    "Time from a request's headers to its answer.",
    ["route", "model", "version"],
    buckets=_REQUEST_BUCKETS,
    registry=_process,
)
_rows = Counter("svmserve_rows", "Rows scored.", ["model", "version"], registry=_process)


def count_requests(batch: Sequence[Served]) -> None:
    """Labels come from the routes and the registry, never from a request, so callers cannot multiply the series."""
    groups: dict[tuple[Any, ...], list[Served]] = {}
    for served in batch:
        groups.setdefault((served.route, served.model, served.version, served.status), []).append(served)
    for (route, name, number, status), group in groups.items():
        model, version = name or "", number or ""
        _requests.labels(route, model, version, status).inc(len(group))
        observe = _seconds.labels(route, model, version).observe
        for served in group:
            observe(served.microseconds / 1e6)
        if rows := sum(served.rows or 0 for served in group):
            _rows.labels(model, version).inc(rows)


def several_workers() -> bool:
    return "PROMETHEUS_MULTIPROC_DIR" in os.environ


def exposition(jobs: Jobs) -> bytes:
    registry = CollectorRegistry()
    if several_workers():
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(_process)
    registry.register(_Queue(jobs))
    return generate_latest(registry)


class _Queue(Collector):
    """Read from the database at each scrape, so every replica reports the same figures."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    def collect(self) -> Iterator[Metric]:
        try:
            stats = self._jobs.stats()
        except ServiceError:
            stats = None
        yield GaugeMetricFamily("svmserve_queue_up", "Whether the job database answers.", stats is not None)
        if stats is None:
            return
        yield GaugeMetricFamily("svmserve_queue_depth", "Jobs waiting for a worker.", stats.queued)
        yield GaugeMetricFamily("svmserve_training_workers", "Training workers alive.", stats.workers)
        yield GaugeMetricFamily("svmserve_jobs_running", "Jobs that a worker holds.", stats.running)
        jobs = CounterMetricFamily("svmserve_jobs", "Jobs ended.", labels=["status"])
        durations = HistogramMetricFamily(
            "svmserve_job_duration_seconds", "Time from a job's submission to its end.", labels=["status"]
        )
        for status, tally in stats.ended.items():
            jobs.add_metric([status], tally.count)
            durations.add_metric([status], list(tally.within.items()), tally.seconds)
        yield jobs
        yield durations
