from datetime import UTC, datetime
from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families

from svmserve.api.logs import Served
from svmserve.api.metrics import VERSIONS_KEPT, RequestCounts
from svmserve.jobs import QueueStats

NO_JOBS = SimpleNamespace(stats=lambda: QueueStats(0, 0, 0, {}))


def served(version, microseconds=300):
    return Served(datetime.now(UTC), "info", "request", "id", "POST", "/predict", 200, microseconds, "m", version, 2)


def samples(counts, name):
    families = text_string_to_metric_families(counts.exposition(counts.snapshot(), NO_JOBS).decode())
    return [sample for family in families for sample in family.samples if sample.name == name]


def test_old_versions_lose_their_series_and_one_in_use_keeps_its_count():
    counts = RequestCounts()
    for version in range(2, 1201):
        counts.add([served(1), served(version)])
    rows = {sample.labels["version"]: sample.value for sample in samples(counts, "svmserve_rows_total")}
    assert (len(rows), rows["1"], rows["1200"]) == (VERSIONS_KEPT, 2 * 1199, 2)


def test_a_bucket_holds_the_requests_that_took_at_most_its_bound():
    counts = RequestCounts()
    counts.add([served(1, microseconds) for microseconds in (100, 101, 1000, 61_000_000)])
    found = samples(counts, "svmserve_request_duration_seconds_bucket")
    buckets = {sample.labels["le"]: sample.value for sample in found}
    assert [buckets[bound] for bound in ("0.0001", "0.00025", "0.001", "60.0", "+Inf")] == [1, 2, 3, 3, 4]
