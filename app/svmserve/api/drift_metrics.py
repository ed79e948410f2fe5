"""The monitor's last hour as Prometheus gauges. They are read from the store, so every replica gives the same."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from svmserve.errors import NotFound, ServiceError
from svmserve.monitoring.monitor import Monitor
from svmserve.monitoring.periods import HOUR
from svmserve.monitoring.reports import MonitorReport
from svmserve.registry import ModelCache

MOST_VERSIONS, MOST_COLUMNS, MOST_CLASSES = 50, 20, 20
# A scrape that would wait longer for the store gets the figures of the one before.
PATIENCE_SECONDS = 2.0

_OF_VERSION = {
    "rows": "Rows scored in the last hour.",
    "drifted_columns": "Input columns that have drifted in the last hour.",
    "predictions_drifted": "Whether the last hour's predictions have drifted.",
    "canary_disagreement": "The share of labels on which live and canary differ; for regressors, the mean distance.",
}
_OF_COLUMN = {
    "drifted": "Whether the column has drifted in the last hour.",
    "statistic": "The column's gap to training, in standard deviations of a share.",
    "missing": "The share of rows with no value.",
    "unseen": "The share of rows with a value that training never saw.",
    "out_of_range": "The share of rows outside the trained range.",
}


class DriftMetrics(Collector):
    """Of the loaded versions that have an alias or are a canary. Names come from the models, never from a request."""

    def __init__(self, monitor: Monitor, cache: ModelCache) -> None:
        self._monitor, self._cache = monitor, cache
        self._thread, self._lock = ThreadPoolExecutor(1, thread_name_prefix="drift"), threading.Lock()
        self._reading: Future[None] | None = None
        self._reports: list[MonitorReport] | None = None

    def collect(self) -> Iterator[Metric]:
        if not self._monitor.on:
            return
        with self._lock:
            if self._reading is None or self._reading.done():
                self._reading = self._thread.submit(self._read)
        wait([self._reading], PATIENCE_SECONDS)
        reports = self._reports
        up = reports is not None and not self._monitor.failure
        yield GaugeMetricFamily("svmserve_monitor_up", "Whether the counts can be read and saved.", up)
        yield from _gauges(reports or [])

    def _read(self) -> None:
        now, reports = time.time(), list[MonitorReport]()
        try:
            for loaded in sorted(self._cache.held(), key=lambda one: (one.name, one.version)):
                with suppress(NotFound):
                    state = self._cache.state(loaded.name)
                    serving = loaded.version in (*state.aliases.values(), state.canary and state.canary.version)
                    if serving and len(reports) < MOST_VERSIONS:
                        report = self._monitor.report_of(loaded, now - HOUR, now, bins=False)
                        reports += [report] if report.rows or report.canary else []
            self._reports = reports
        except ServiceError:
            self._reports = None


def _gauges(reports: list[MonitorReport]) -> Iterator[Metric]:
    def gauges(prefix: str, described: dict[str, str], *labels: str) -> dict[str, GaugeMetricFamily]:
        return {
            name: GaugeMetricFamily(f"svmserve_monitor_{prefix}{name}", text, labels=["model", "version", *labels])
            for name, text in described.items()
        }

    versions, columns = gauges("", _OF_VERSION), gauges("column_", _OF_COLUMN, "column")
    mix = gauges("", {"prediction_share": "The share of the last hour's predictions."}, "label")["prediction_share"]
    for report in reports:
        key, predictions = [report.model, str(report.version)], report.predictions
        versions["rows"].add_metric(key, report.rows)
        if (canary := report.canary) and canary.rows:
            versions["canary_disagreement"].add_metric(key, canary.disagreement or canary.mean_absolute_difference or 0)
        if predictions is None or not report.rows:
            continue
        versions["drifted_columns"].add_metric(key, sum(one.drifted for one in report.columns))
        versions["predictions_drifted"].add_metric(key, predictions.drifted)
        compared = [one for one in report.columns if one.statistic is not None]
        for one in sorted(compared, key=lambda one: (one.drifted, one.statistic), reverse=True)[:MOST_COLUMNS]:
            for name, gauge in columns.items():
                gauge.add_metric([*key, one.name], getattr(one, name))
        for share in sorted(predictions.bins, key=lambda one: -one.traffic)[:MOST_CLASSES]:
            mix.add_metric([*key, share.label], share.traffic)
    yield from (*versions.values(), *columns.values(), mix)
