"""Jobs on one real worker, which the tests share."""

import json
import resource
import sqlite3
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from tests.app.jobs.cluster import ENDLESS, noise_csv, running, small_csv
from tests.servers import eventually


@pytest.fixture(scope="module")
def site(open_site):
    with open_site(job_grace_seconds=4, max_rows=6000) as site:
        # A user's own package of this name must not be the one that the child imports.
        (site.folder / "svmserve").mkdir()
        (site.folder / "svmserve/__init__.py").write_text("raise SystemExit('the wrong package')")
        site.worker()
        yield site


def test_jobs_for_one_model_publish_distinct_versions_in_order(site):
    jobs = [site.submit("order", small_csv(label), promote=label == "b") for label in "abc"]
    ended = [site.ended(job) for job in jobs]
    assert [(job.status, job.version, job.live) for job in ended] == [
        ("succeeded", 1, True),
        ("succeeded", 2, True),
        ("succeeded", 3, False),
    ]
    assert [site.registry.load("order", job.version).predict([[0.0]])[0] for job in ended] == list("abc")
    assert (ended[0].report.rows, ended[0].progress.fraction) == (40, 1)
    assert [version.job for version in site.registry.state("order").versions.values()] == [job.id for job in jobs]
    assert site.jobs.cancel(jobs[0].id) == site.jobs.cancel(jobs[0].id) == ended[0]
    assert site.uploads() == []


def test_json_rows_keep_their_label_types_and_an_infinite_cost(site):
    body = json.dumps({"instances": [[0.5], [1.5], [4.5], [6.5]], "targets": [2**53, 2**53, 2**53 + 1, 2**53 + 1]})
    job = site.ended(site.submit("json", body.encode(), file_name=None, C="inf", kernel="linear"))
    assert (job.report.classes, job.report.parameters.C) == ([2**53, 2**53 + 1], "inf")


def test_bad_data_fails_with_its_cause_which_stays_out_of_the_log(site):
    job = site.ended(site.submit("bad", small_csv() + b"12secretkg,yes\n"))
    assert (job.status, job.version) == ("failed", None)
    assert "12secretkg" in job.error
    assert "bad" not in site.registry.names()
    assert site.uploads() == []
    worker = site.workers[0]
    assert [line["message"] for line in worker.lines() if line.get("job") == job.id] == ["job started", "job failed"]
    assert "secret" not in worker.log.read_text()


def test_the_limit_on_rows_holds_in_the_child(site):
    job = site.ended(site.submit("long", b"x,y\n" + b"0.5,a\n1.5,b\n" * 3001))
    assert "6000" in job.error.replace(",", "")


def test_a_full_disk_fails_the_job_clearly_and_leaves_the_registry_whole(site):
    site.ended(site.submit("full"))
    before, child = sorted((site.folder / "models").rglob("*")), site.workers[0].child()
    limits = child.rlimit(resource.RLIMIT_FSIZE)
    child.rlimit(resource.RLIMIT_FSIZE, (1500, limits[1]))
    try:
        job = site.ended(site.submit("full", promote=True))
    finally:
        child.rlimit(resource.RLIMIT_FSIZE, limits)
    assert "no room on the disk" in job.error
    assert sorted((site.folder / "models").rglob("*")) == before
    assert site.ended(site.submit("full")).version == 2


def test_a_cancellation_that_reached_only_the_registry_still_wins(site):
    child = site.workers[0].child()
    child.suspend()
    job = site.submit("raced")
    site.registry.revoke("raced", job.id)
    child.resume()
    assert site.ended(job).status == "cancelled"
    assert "raced" not in site.registry.names()


def test_a_job_that_published_before_it_was_interrupted_cannot_be_cancelled_or_publish_again(site):
    model = site.registry.load("again", site.ended(site.submit("again")).version)
    child = site.workers[0].child()
    child.suspend()
    job = site.submit("again")
    site.registry.publish("again", model, job=job.id, ticket=job.id)
    assert site.jobs.cancel(job.id).status == "running"
    child.resume()
    assert (site.ended(job).version, site.ended(job).report) == (2, model.report)
    assert list(site.registry.state("again").versions) == [1, 2]


def test_max_time_gives_a_usable_version_that_does_not_go_live(site):
    job = site.ended(site.submit("short", noise_csv(), max_time=1, **ENDLESS))
    assert (job.status, job.live, job.report.converged) == ("succeeded", False, False)


def test_cancelling_a_running_job_ends_its_process_and_publishes_nothing(site):
    job, child = site.long_fit("cancelled"), site.workers[0].child()
    assert site.jobs.stats().running == site.jobs.stats().workers == 1
    assert child.nice() == psutil.Process().nice(), "a fit has a fair share of a busy machine"
    first = site.jobs.cancel(job.id)
    eventually(lambda: not running(child), 5, "the fit to end")
    assert site.ended(site.submit("next")).status == "succeeded"
    assert (first.status, site.jobs.cancel(job.id)) == ("cancelled", first)
    assert "cancelled" not in site.registry.names()
    assert [line for line in site.workers[0].lines() if job.id in str(line) and line["level"] != "info"] == []
    assert "DBOSAwaitedWorkflowCancelledError" not in site.workers[0].log.read_text()
    assert site.uploads() == []


def test_a_child_that_hangs_is_stopped_at_the_time_limit(site):
    job, child = site.long_fit("hung", max_time=2), site.workers[0].child()
    child.suspend()
    assert "past its time limit of 2 s" in site.ended(job).error
    assert not running(child)


def test_three_crashes_fail_a_job_and_two_do_not(site):
    worker = site.workers[0]

    def crash(times):
        child = worker.child()
        child.suspend()
        job = site.submit("crashing")
        eventually(lambda: site.jobs.get(job.id).status == "running")
        # A child killed before it is given the job is replaced with no crash counted, so go by the log.
        while sum(line.get("job") == job.id and line["level"] == "warning" for line in worker.lines()) < times:
            child.kill()
            eventually(lambda old=child: worker.child() != old)
            child = worker.child()
            child.suspend()
        child.resume()
        return site.ended(job)

    for times, status in ((3, "failed"), (2, "succeeded")):
        job = crash(times)
        assert job.status == status
        assert times == 2 or "gave up after 3 crashes; the last time, the fitting process was killed" in job.error
    assert list(site.registry.state("crashing").versions) == [1]


def test_a_job_over_its_memory_limit_fails(open_site):
    with open_site(job_memory_bytes="30MiB") as site:
        site.worker()
        assert "more than its 30 MiB of memory" in site.ended(site.submit()).error


def test_a_format_1_job_that_was_left_in_the_queue_runs(open_site):
    fixture = Path(__file__).with_name("format1")
    with open_site() as site:
        with closing(sqlite3.connect(site.settings.sqlite_path)) as database:
            database.executescript((fixture / "jobs.sql").read_text())
        (upload,) = fixture.glob("*.upload")
        (site.folder / "uploads").mkdir()
        (site.folder / "uploads" / upload.name).write_bytes(upload.read_bytes())
        (queued,) = site.jobs.list(status="queued")
        site.worker()
        job = site.ended(queued)
        assert (job.model, job.version, job.report.parameters.C) == ("old", 1, 3)
        assert site.registry.load("old").predict([[0.0]])[0] == "yes"
