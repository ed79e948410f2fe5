"""The queue with no worker, on both databases."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from svmcore.spec import TrainSpec
from svmserve.errors import Invalid, Misconfigured, NotFound, QueueFull, Unavailable
from svmserve.jobs.database import Database
from svmserve.jobs.worker import sweep
from tests import backends
from tests.app.jobs.cluster import small_csv
from tests.servers import free_port


@pytest.fixture(scope="module")
def postgres():
    with backends.postgres() as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, open_site):
    where = {"database_url": request.getfixturevalue("postgres").new_database()} if request.param != "sqlite" else {}
    with open_site(max_queue=5, **where) as site:
        yield site


def test_jobs_are_listed_newest_first_in_pages_until_the_queue_is_full(site):
    ids = [site.submit(model).id for model in ("a", "A", "a", "a_", "a")]
    with pytest.raises(QueueFull, match="5 jobs are waiting"):
        site.submit()
    assert len(site.uploads()) == site.jobs.stats().queued == 5
    assert [job.id for offset in (0, 2, 4, 6) for job in site.jobs.list(offset=offset, limit=2)] == ids[::-1]
    site.jobs.cancel(ids[2])
    assert [job.id for job in site.jobs.list("a", "queued")] == [ids[4], ids[0]]
    assert "no training worker is alive" in site.submit().warnings[0]
    listed = site.jobs.list("a")
    assert [len(job.warnings) for job in listed] == [1, 0, 1]
    assert listed == [site.jobs.get(job.id) for job in listed]


def test_an_idempotency_key_stands_for_one_request(site):
    path = site.folder / "same.csv"
    path.write_bytes(small_csv())

    def submit(_):
        return site.jobs.submit("m", path, TrainSpec(target="y"), file_name="data.csv", idempotency_key="k").id

    with ThreadPoolExecutor(4) as threads:
        (job_id,) = set(threads.map(submit, range(4)))
    for change in ({"model": "n"}, {"data": small_csv("no")}, {"C": 2}, {"promote": True}):
        with pytest.raises(Invalid, match="Idempotency-Key was used for another request"):
            site.submit(key="k", **change)
    assert len(site.uploads()) == 1
    for _ in range(4):
        site.submit()
    assert site.submit(key="k").id == job_id


def test_cancelling_a_queued_job_twice_gives_one_state_and_no_model(site):
    job = site.submit()
    first = site.jobs.cancel(job.id)
    assert first.status == "cancelled"
    assert site.jobs.cancel(job.id) == first
    assert (site.uploads(), site.registry.names()) == ([], [])
    assert site.jobs.stats().ended["cancelled"].count == 1


def test_the_sweep_forgets_old_jobs_and_stray_uploads_but_nothing_that_waits(site):
    waiting, cancelled = site.submit(), site.jobs.cancel(site.submit().id)
    (site.folder / "uploads/notes.txt").touch()
    needed = site.uploads()
    (site.folder / f"uploads/{'0' * 32}.upload").touch()
    with closing(Database(site.settings)) as database:
        sweep(site.settings, database, older_than=3600)
        assert (len(site.jobs.list()), len(site.uploads())) == (2, 3)
        time.sleep(0.01)
        sweep(site.settings.model_copy(update={"job_retention_days": 1e-9}), database, older_than=0)
    assert ([job.id for job in site.jobs.list()], site.uploads()) == ([waiting.id], needed)
    with pytest.raises(NotFound, match="kept for 30 days"):
        site.jobs.get(cancelled.id)


def test_each_ended_job_counts_once_and_for_good(site, monkeypatch):
    def cancelled():
        return site.jobs.stats().ended["cancelled"].count

    def die(_):
        raise KeyboardInterrupt

    for _ in range(3):
        site.jobs.cancel(site.submit().id)
    time.sleep(1.01)  # an old SQLite stamps whole seconds
    with closing(Database(site.settings)) as database:
        with monkeypatch.context() as patch:
            patch.setattr(database._client, "delete_workflows", die)
            with pytest.raises(KeyboardInterrupt):
                database.prune(1)
        assert (len(site.jobs.list()), cancelled()) == (3, 3)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(database.prune, [1] * 4))
    assert (site.jobs.list(), cancelled()) == ([], 3)
    site.jobs.cancel(site.submit().id)
    assert cancelled() == 4


def test_reads_and_refusals_create_no_database(open_site):
    with open_site() as site:
        assert (site.jobs.list(), site.jobs.stats().workers) == ([], 0)
        with pytest.raises(NotFound):
            site.jobs.cancel("0" * 32)
        with pytest.raises(Invalid, match="limit of 3600 seconds"):
            site.submit(max_time=3601)
        with pytest.raises(Invalid, match="not a model name"):
            site.submit("../x")
        assert [path.name for path in site.folder.iterdir()] == ["request"]


def test_a_database_that_is_down_refuses_the_job_and_keeps_its_password(open_site):
    with open_site(database_url=f"postgresql://user:hunter2@127.0.0.1:{free_port()}/jobs") as site:
        with pytest.raises(Unavailable, match="job database") as refusal:
            site.submit()
        assert "hunter2" not in str(refusal.value)
        assert site.uploads() == []


def test_a_server_that_only_scores_imports_no_database_library():
    code = "import sys, svmserve.jobs, svmserve.registry; "
    code += "print([m for m in ('dbos', 'sqlalchemy', 'sklearn') if m in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_database_file_that_was_removed_is_named_as_the_cause(open_site):
    with open_site() as site:
        site.submit()
        for path in site.folder.glob("jobs.sqlite*"):
            path.unlink()
        for action in (site.submit, site.jobs.list):
            with pytest.raises(Misconfigured, match=r"jobs\.sqlite was removed.*restart"):
                action()
