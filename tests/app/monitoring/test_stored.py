"""Counts and the log in a folder and a bucket, over days of a made-up clock."""

import errno
import json
import os
import shutil
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import svmcore
from svmserve.api.drift_metrics import DriftMetrics
from svmserve.cli import main
from svmserve.errors import Conflict, Invalid, ReadOnly
from svmserve.monitoring import feedback, prediction_log
from svmserve.monitoring.log_files import LogRows
from svmserve.monitoring.monitor import Monitor
from svmserve.monitoring.periods import DAY, HOUR, MINUTE, period
from svmserve.monitoring.prediction_log import PredictionLog
from svmserve.monitoring.recorder import Recorder
from svmserve.records import Comparison
from svmserve.registry import ModelCache, Registry
from svmserve.settings import Settings
from svmserve.storage import open_store
from tests import backends
from tests.app.monitoring.traffic import observed

X = np.random.default_rng(0).normal(size=(200, 2))


@pytest.fixture(scope="module")
def model():
    return svmcore.train(X, np.where(X[:, 0] > 0, "up", "down"), kernel="linear")


@pytest.fixture(scope="module")
def s3():
    with backends.s3() as server:
        yield server


class Site:
    """A registry with the model "m", and a clock that the test moves."""

    def __init__(self, root, model):
        self.settings = Settings(models=f"{root}/models", prediction_log=f"{root}/log", refresh_seconds=0.001)
        self.registry, self.now = Registry(self.settings), time.time()
        self.cache = ModelCache(self.registry)
        self.registry.publish("m", model)

    def monitor(self):
        return Monitor(self.registry, self.cache, lambda: self.now)

    def log(self):
        return PredictionLog(self.registry, self.cache, lambda: self.now)

    def count(self, monitor, rows, version="latest"):
        loaded = self.cache.get("m", version)
        monitor.add(loaded, observed(loaded.model, X[:rows]), rows)

    def answer(self, log, ids, rows=None, version="latest", output="predict"):
        loaded = self.cache.get("m", version)
        request = LogRows("r", loaded.version, time=self.now)
        observed(loaded.model, X[: len(ids)] if rows is None else np.array(rows), request, ids, output)
        return log.add(loaded, request, len(ids))

    def judge(self, ids, targets, since=0):
        return feedback.join(self.settings, "m", ids, targets, since, self.now + 1)

    @property
    def count_files(self):
        return open_store(self.settings.models).objects("m/monitor")

    @property
    def log_files(self):
        return open_store(self.settings.prediction_log).objects("m")


@pytest.fixture
def site(request, tmp_path, model):
    in_bucket = getattr(request, "param", "folder") == "bucket"
    site = Site(request.getfixturevalue("s3").new_bucket() if in_bucket else tmp_path, model)
    yield site
    site.cache.close()


on_both = pytest.mark.parametrize("site", ["folder", "bucket"], indirect=True)


def refuse_writes(monkeypatch):
    def link(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(os, "link", link)


@on_both
def test_replicas_are_summed_and_a_killed_one_loses_only_what_it_had_not_saved(site):
    first, second = site.monitor(), site.monitor()
    for monitor, rows in ((first, 1), (second, 20), (first, 100), (first, 3)):
        site.count(monitor, rows)
        monitor.save()
    site.count(second, 50)
    site.now += 1
    assert [one.report("m").rows for one in (first, second, site.monitor())] == [124, 174, 124]


def test_counts_and_a_log_of_format_1_are_read(tmp_path):
    shutil.copytree(Path(__file__).with_name("format1"), tmp_path, dirs_exist_ok=True)
    settings, now = Settings(models=f"{tmp_path}/models", prediction_log=f"{tmp_path}/log"), 1_800_000_060
    with closing(ModelCache(registry := Registry(settings))) as cache:
        report = Monitor(registry, cache, lambda: now).report("m")
    assert (report.rows, report.predictions.rows, report.drifted, report.warnings) == (30, 30, False, [])
    assert report.canary.disagreement == 2 / 8
    metrics = feedback.join(settings, "m", ["a", "b", "c"], ["up", "down", "down"], 0, now).results[0].metrics
    assert (metrics.rows, metrics.accuracy) == (3, pytest.approx(2 / 3))


def test_days_of_counts_become_few_files_with_the_same_sum_and_go_with_the_retention(site):
    monitors = site.monitor(), site.monitor()
    for _ in range(steps := 4 * DAY // (50 * MINUTE)):
        for monitor in monitors:
            site.count(monitor, 5)
            monitor.save()
        site.now += 50 * MINUTE
        monitors[0].tidy()
    monitors[1].tidy()
    report = site.monitor().report("m", since="5d")
    assert report.rows == report.predictions.rows == 10 * steps
    assert len(site.count_files) <= 2 + 72 + 6
    assert report.timeline[0].seconds == DAY
    site.now += 92 * DAY
    monitors[1].tidy()
    assert not site.count_files


def test_a_read_only_registry_is_reported_and_the_counts_wait_for_it(site, monkeypatch):
    monitor = site.monitor()
    site.count(monitor, 7)
    with monkeypatch.context() as patch:
        refuse_writes(patch)
        (saving := monitor.chores[0]).start()
        saving.stop()
        saving.join(30)
    site.now += 1
    report = monitor.report("m")
    assert report.rows == 7
    assert "read-only" in report.warnings[0]
    assert "SVMSERVE_MONITORING_STORE" in report.warnings[0]
    assert next(DriftMetrics(monitor, site.cache).collect()).samples[0].value == 0
    monitor.save()
    assert site.monitor().report("m").rows == 7


def test_a_damaged_file_is_named_and_the_rest_is_reported(site, tmp_path):
    for rows in (3, 40):
        site.count(monitor := site.monitor(), rows)
        monitor.save()
        site.answer(log := site.log(), [f"{rows}"])
        log.write()
        for path in [*tmp_path.glob("models/m/monitor/*"), *tmp_path.glob("log/m/*")] if rows == 3 else ():
            path.write_bytes(path.read_bytes()[:30])
    report, judged = site.monitor().report("m"), site.judge([3, 40], ["up", "up"])
    assert (report.rows, judged.unknown) == (40, ["3"])
    assert all("damaged" in one.warnings[0] for one in (report, judged))


@on_both
def test_a_deleted_model_leaves_no_counts_and_no_log_and_its_successor_keeps_its_own(site, model):
    monitor, log, late = site.monitor(), site.log(), site.log()
    site.count(monitor, 5)
    site.answer(log, ["old"])
    site.answer(late, ["waiting"])
    monitor.save()
    log.write()
    site.registry.delete_model("m")
    Recorder(site.registry, site.cache).forget_deleted("m")
    assert not site.count_files | site.log_files
    site.registry.publish("m", model)
    site.answer(log, ["new"])
    log.write()
    late.write()
    assert site.judge(["old", "waiting", "new"], ["up"] * 3).unknown == ["old", "waiting"]


def test_servers_clear_up_after_a_deletion_made_elsewhere_but_not_after_a_missing_registry(site, model, tmp_path):
    monitor, log = site.monitor(), site.log()
    site.registry.publish("m", model)
    for version in (1, 2):
        site.count(monitor, 5, version)
        site.answer(log, ["a"], version=version)
    monitor.save()
    log.write()

    def left():
        monitor.tidy()
        log.expire()
        return len(site.count_files), len(site.log_files)

    (tmp_path / "models/m/log").rename(tmp_path / "away")
    assert left() == (2, 2)
    (tmp_path / "away").rename(tmp_path / "models/m/log")
    site.registry.delete_version("m", 2)
    assert left() == (1, 2)
    site.registry.delete_model("m")
    assert left() == (0, 0)


@on_both
def test_the_log_joins_its_small_files_and_drops_those_past_the_retention(site):
    log = site.log()
    for n in range(18):
        site.answer(log, [str(n)])
        log.write()
    assert len(site.log_files) == 3
    site.now += 29 * DAY
    site.answer(log, ["18"])
    log.write()
    log.expire()
    assert site.judge(list(range(19)), ["up"] * 19).matched == 19
    site.now += DAY + HOUR
    log.expire()
    assert site.judge(list(range(19)), ["up"] * 19).matched == 1


def test_an_outage_drops_only_what_has_no_room_and_counts_it(site, monkeypatch, tmp_path):
    monkeypatch.setattr(prediction_log, "MOST_BYTES", 10_000)
    recorder, loaded = Recorder(site.registry, site.cache), site.cache.get("m", 1)
    with monkeypatch.context() as patch:
        refuse_writes(patch)
        for n in range(10):
            seen = observed(loaded.model, X[:10], LogRows(str(n), 1), [f"{n}-{row}" for row in range(10)])
            recorder.record(loaded, seen, 10)
            with pytest.raises(ReadOnly):
                recorder.log.write()
    recorder.log.write()
    ids, report = pq.read_table(tmp_path / "log" / "m")["id"].to_pylist(), recorder.monitor.report("m")
    assert 0 < len(ids) == len(set(ids)) < 100
    assert (report.rows, report.unlogged) == (100, 100 - len(ids))


def test_feedback_takes_the_latest_answer_in_the_period_and_scores_only_if_all_had_them(site):
    log, start = site.log(), site.now
    site.answer(log, ["a", "b", "c"], [[3, 0], [-3, 0], [3, 0]], output="decision_function")
    log.write()
    assert site.judge(["a", "b", "c"], ["up", "down", "up"]).results[0].metrics.roc_auc == 1
    site.now += HOUR
    site.answer(log, ["a"], [[-3, 0]])
    log.write()
    metrics = site.judge(["a", "b", "c", "d"], ["up", "down", "up", None]).results[0].metrics
    assert (metrics.rows, metrics.accuracy, metrics.roc_auc) == (3, pytest.approx(2 / 3), None)
    assert site.judge(["a", "b"], ["up", "down"], since=start + MINUTE).unknown == ["b"]


def test_feedback_on_a_regressor_measures_its_errors(site):
    site.registry.publish("m", regressor := svmcore.train(X, X[:, 0], kernel="linear", validation=False))
    site.answer(log := site.log(), ["a", "b"])
    log.write()
    targets = (regressor.predict(X[:2]) + np.array([1, -3])).tolist()
    assert site.judge(["a", "b"], targets).results[0].metrics.mae == pytest.approx(2)


def test_a_mark_for_no_value_is_never_measured_as_a_target(site):
    ids, log = list(map(str, range(200))), site.log()
    for missing in (None, "-200"):
        site.registry.publish("m", svmcore.train(X, X[:, 0], kernel="linear", validation=False, missing=missing))
        site.answer(log, ids)
    log.write()
    found = site.judge(ids, [-200] * 10 + X[10:, 0].tolist())
    assert [(one.version, one.metrics.rows, one.metrics.mae < 0.2) for one in found.results] == [(3, 190, True)]
    assert "version 2 cannot be measured" in found.warnings[0] and "the target is -200" in found.warnings[0]


def test_feedback_is_refused_only_if_no_version_can_be_measured(site):
    site.answer(log := site.log(), ["a", "b"], [[3, 0], [-3, 0]])
    log.write()
    with pytest.raises(Invalid, match="version 1 cannot be measured: none of the labels"):
        site.judge(["a", "b"], [1, 0])
    site.registry.publish("m", svmcore.train(X, (X[:, 0] > 0).astype(int), kernel="linear", validation=False))
    site.answer(log, ["a", "b"], [[3, 0], [-3, 0]])
    log.write()
    assert [(one.version, one.metrics.accuracy) for one in site.judge(["a", "b"], [1, 0]).results] == [(2, 1)]


def test_the_command_reads_labels_as_the_model_did(site, tmp_path, monkeypatch, capsys):
    labels = np.array(["1.1", "1.10", "N/A"])[np.digitize(X[:, 0], [-0.5, 0.5])]
    model = svmcore.train(X, labels, kernel="linear", validation=False, missing=[""])
    site.registry.publish("m", model, promote=True, force=True)
    site.answer(log := site.log(), list(map(str, range(200))))
    log.write()
    monkeypatch.setenv("SVMSERVE_MODELS", site.settings.models)
    monkeypatch.setenv("SVMSERVE_PREDICTION_LOG", site.settings.prediction_log)
    monkeypatch.setattr(prediction_log, "WRITE_SECONDS", 0)
    for rows in (np.arange(200), np.flatnonzero(labels != "N/A")):
        (file := tmp_path / "labels.csv").write_text("id,y\n" + "".join(f"{n},{labels[n]}\n" for n in rows))
        with pytest.raises(SystemExit, match="0"):
            main(["feedback", str(file), "-m", "m", "--ids", "id", "--target", "y", "--json"])
        metrics = json.loads(capsys.readouterr().out)["results"][0]["metrics"]
        assert metrics["rows"] == len(rows)
        assert metrics["accuracy"] == pytest.approx((model.predict(X) == labels)[rows].mean())


def test_the_command_tells_of_requests_that_a_shadow_refused_or_missed(site, monkeypatch, capsys):
    (monitor := site.monitor()).compared("m", 1, 2, Comparison(failed=3, dropped=4))
    monitor.save()
    monkeypatch.setenv("SVMSERVE_MODELS", site.settings.models)
    with pytest.raises(SystemExit, match="0"):
        main(["monitor", "-m", "m"])
    said = capsys.readouterr().err
    assert "refused 3 request" in said and "4 request(s) were too large" in said


@pytest.mark.parametrize("since", ["1970-01-01T03:00+02:00", "1970-01-01T03:00:00 02:00", "1970-01-01 01:00"])
def test_an_offset_survives_being_typed_in_a_url(since):
    assert period(since, None, DAY, DAY) == (HOUR, DAY)


@pytest.mark.parametrize(
    ("ids", "targets", "reason"),
    [
        ([1, "1"], ["up", "down"], "keep one"),
        ([1], ["up", "down"], "1 ids but 2 targets"),
        ([None], ["up"], "id 0 is empty"),
        ([10**300], ["up"], "up to 256 characters"),
        ([1, None], [None, None], "no id has a target"),
        ([1], [["up"]], "send a label"),
    ],
)
def test_feedback_refuses(ids, targets, reason):
    with pytest.raises(Invalid, match=reason):
        feedback.join(Settings(prediction_log="log"), "m", ids, targets, 0, 1)


def test_feedback_names_the_setting_that_it_needs():
    with pytest.raises(Conflict, match="SVMSERVE_PREDICTION_LOG"):
        feedback.plan(Settings(), None, None)


def test_many_columns_and_classes_make_a_bounded_number_of_series(site):
    wide = np.random.default_rng(0).normal(size=(300, 60))
    site.registry.publish("m", svmcore.train(wide, np.arange(300) % 25, type="svc", kernel="linear", validation=False))
    loaded, monitor = site.cache.get("m", 2), site.monitor()
    site.registry.set_alias("m", "wide", 2)
    monitor.add(loaded, observed(loaded.model, wide + 2 * (np.arange(60) == 59)), 300)
    series = [sample for family in DriftMetrics(monitor, site.cache).collect() for sample in family.samples]
    assert len(series) == 1 + 3 + 5 * 20 + 20
    assert [one.labels["column"] for one in series if one.name.endswith("column_drifted") and one.value] == ["59"]
