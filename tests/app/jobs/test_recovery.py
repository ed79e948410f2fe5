"""Processes that stop or die, on SQLite."""

import os
import signal
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from tests.app.jobs.cluster import ENDLESS, descendant, noise_csv, running, small_csv
from tests.servers import Server, eventually


@pytest.mark.slow
def test_five_clean_restarts_cost_a_job_nothing(site):
    job = site.submit()
    for restart in range(1, 6):
        worker = site.worker(worker_timeout=600)
        child = worker.child()
        scratch = Path(child.environ()["TMPDIR"])
        child.suspend()
        eventually(lambda log=worker.log, n=restart: log.read_text().count("job started") == n)
        assert worker.stop() == 0
        assert not running(child)
        assert not scratch.exists()
        assert site.jobs.stats().workers == 0
        assert site.jobs.get(job.id).progress.stage == "interrupted, waiting for a worker"
    site.worker(worker_timeout=600)
    assert site.ended(job).version == 1


@pytest.mark.slow
def test_a_frozen_worker_loses_its_job_and_cannot_publish_it_again(site):
    frozen, job = site.worker(), site.submit()
    child = frozen.child()
    child.suspend()
    eventually(lambda: site.jobs.get(job.id).status == "running")

    def frozen_outside_a_transaction():
        """SQLite has one write lock, and no one could take over from a process frozen while holding it."""
        frozen.process.send_signal(signal.SIGSTOP)
        eventually(lambda: psutil.Process(frozen.process.pid).status() == psutil.STATUS_STOPPED)
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(site.settings.sqlite_path, timeout=0.2)) as db:
            return db.execute("BEGIN IMMEDIATE")
        frozen.process.send_signal(signal.SIGCONT)
        return None

    eventually(frozen_outside_a_transaction)
    try:
        successor = site.worker()
        first = site.ended(job)
        successor.stop()
    finally:
        child.resume()
        frozen.process.send_signal(signal.SIGCONT)
    assert site.ended(site.submit()).version == 2
    assert (first.version, site.jobs.get(job.id)) == (1, first)


@pytest.mark.parametrize(
    "victim",
    ["server", *(pytest.param(f"svmserve.jobs.{name}", marks=pytest.mark.slow) for name in ("worker", "child"))],
)
def test_kill_9_with_one_job_running_and_two_queued_loses_none(tmp_path, victim):
    server = Server(tmp_path, worker_timeout=2, job_priority="normal").start()

    def submit(data, **options):
        response = server.http.post("/train?model=m", data=options, files={"file": ("data.csv", data)})
        assert response.status_code == 202, response.text
        return response.json()["id"]

    try:
        ids = [submit(noise_csv(), max_time=2, **ENDLESS), *(submit(small_csv(), target="y") for _ in range(2))]
        eventually(lambda: "fit" in server.http.get(f"/jobs/{ids[0]}").json()["progress"]["stage"], 180)
        process = psutil.Process(server.process.pid) if victim == "server" else descendant(server.process.pid, victim)
        scratch = descendant(server.process.pid, "svmserve.jobs.child").environ()["TMPDIR"]
        family = [process, *process.children(recursive=True)]
        process.kill()
        eventually(lambda: not any(map(running, family)), 20, "the orphans to exit")
        if victim == "server":
            server.kill()
            server.start()
        jobs = [server.http.get(f"/jobs/{job_id}?wait=60").json() for job_id in ids]
        assert [job["status"] for job in jobs] == ["succeeded"] * 3
        assert sorted(job["version"] for job in jobs) == [1, 2, 3]
        assert len(os.listdir(tmp_path / "models/m/files")) == 3
        assert not [path for path in (tmp_path / "var/uploads").rglob("*") if path.is_file()]
        assert not os.path.exists(scratch)
        family = server.descendants()
    finally:
        server.stop()
    assert not any(map(running, family))


def test_a_job_that_a_live_worker_claimed_but_never_heard_of_is_run(site):
    job = site.submit()
    with closing(sqlite3.connect(site.settings.sqlite_path, timeout=30, isolation_level=None)) as database:
        database.execute("UPDATE workflow_status SET status = 'CANCELLED'")
        site.worker()
        eventually(lambda: site.jobs.stats().workers)
        database.execute(
            "UPDATE workflow_status SET status = 'PENDING', executor_id = (SELECT id FROM svmserve_workers)"
        )
    assert site.ended(job).version == 1
