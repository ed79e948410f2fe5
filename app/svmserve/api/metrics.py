"""Prometheus metrics. Several workers each keep their counts in a file in PROMETHEUS_MULTIPROC_DIR, and a scrape sums.

The counts are kept here and not in prometheus_client's own counters, which cannot drop a series under several workers.
"""

import os
import secrets
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import msgspec
from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from svmserve.api.logs import Served
from svmserve.errors import ServiceError
from svmserve.jobs import Jobs

# The series of a model's other versions are dropped, so neither memory nor a scrape grows with its history.
VERSIONS_KEPT = 20

_BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)


class _Series(msgspec.Struct, array_like=True):
    """The requests to one route of one version. `buckets` counts those between each two of the bounds."""

    statuses: dict[int, int] = {}
    buckets: list[int] = msgspec.field(default_factory=lambda: [0] * (len(_BOUNDS) + 1))
    seconds: float = 0.0
    rows: int = 0
    unlogged: int = 0

    def add(self, other: "_Series") -> None:
        for status, count in other.statuses.items():
            self.statuses[status] = self.statuses.get(status, 0) + count
        self.buckets = [ours + theirs for ours, theirs in zip(self.buckets, other.buckets, strict=True)]
        self.seconds += other.seconds
        self.rows += other.rows
        self.unlogged += other.unlogged


_Counts = dict[str, dict[int, dict[str, _Series]]]
"""By model, then version from the least recently used, then route. No model is "", and no version 0."""


class RequestCounts:
    """Labels come from the routes and the registry, never from a request, so callers cannot multiply the series."""

    def __init__(self) -> None:
        self._counts: _Counts = {}
        folder = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
        self._file = Path(folder, f"{secrets.token_hex(8)}.counts") if folder else None

    @property
    def shared(self) -> bool:
        return self._file is not None

    def add(self, batch: Sequence[Served]) -> None:
        groups: dict[tuple[str, int, str], list[Served]] = {}
        for served in batch:
            groups.setdefault((served.model or "", served.version or 0, served.route), []).append(served)
        for (model, version, route), group in groups.items():
            versions = self._counts.setdefault(model, {})
            versions[version] = versions.pop(version, {})
            if len(versions) > VERSIONS_KEPT:
                del versions[next(iter(versions))]
            series = versions[version].setdefault(route, _Series())
            for served in group:
                seconds = served.microseconds / 1e6
                series.statuses[served.status] = series.statuses.get(served.status, 0) + 1
                series.buckets[bisect_left(_BOUNDS, seconds)] += 1
                series.seconds += seconds
                series.rows += served.rows or 0
                series.unlogged += served.unlogged or 0
        if batch and self._file:
            # On a full disk the others' scrapes lag, and no request fails.
            with suppress(OSError):
                (draft := self._file.with_suffix(".part")).write_bytes(self.snapshot())
                draft.replace(self._file)

    def snapshot(self) -> bytes:
        return msgspec.msgpack.encode(self._counts)

    def exposition(self, snapshot: bytes, jobs: Jobs, *more: Collector) -> bytes:
        """It may block, so it runs in a thread, on a `snapshot` taken on the event loop."""
        others = [path for path in self._file.parent.glob("*.counts") if path != self._file] if self._file else []
        registry = CollectorRegistry()
        registry.register(_Requests([snapshot, *(path.read_bytes() for path in others)]))
        registry.register(_Queue(jobs))
        for collector in more:
            registry.register(collector)
        return generate_latest(registry)


class _Requests(Collector):
    def __init__(self, snapshots: list[bytes]) -> None:
        self._totals: dict[tuple[str, str, str], _Series] = {}
        for snapshot in snapshots:
            for model, versions in msgspec.msgpack.decode(snapshot, type=_Counts).items():
                for version, routes in versions.items():
                    for route, series in routes.items():
                        self._totals.setdefault((route, model, str(version or "")), _Series()).add(series)

    def collect(self) -> Iterator[Metric]:
        labels = ["route", "model", "version"]
        requests = CounterMetricFamily("svmserve_requests", "Requests answered.", labels=[*labels, "status"])
        durations = HistogramMetricFamily(
            "svmserve_request_duration_seconds", "Time from a request's headers to its answer.", labels=labels
        )
        scored: Counter[tuple[str, ...]] = Counter()
        dropped: Counter[tuple[str, ...]] = Counter()
        for key, series in self._totals.items():
            for status, count in series.statuses.items():
                requests.add_metric([*key, str(status)], count)
            buckets = zip([*map(str, _BOUNDS), "+Inf"], accumulate(series.buckets), strict=True)
            durations.add_metric(key, list(buckets), series.seconds)
            scored[key[1:]] += series.rows
            dropped[key[1:]] += series.unlogged
        rows = CounterMetricFamily("svmserve_rows", "Rows scored.", labels=labels[1:])
        unlogged = CounterMetricFamily("svmserve_unlogged_rows", "Rows the prediction log dropped.", labels=labels[1:])
        for version, count in (+scored).items():
            rows.add_metric(version, count)
            unlogged.add_metric(version, dropped[version])
        yield from (requests, durations, rows, unlogged)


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
