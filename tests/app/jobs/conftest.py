from contextlib import contextmanager

import pytest

from svmcore.spec import TrainSpec
from svmserve.jobs import Jobs
from svmserve.registry import Registry
from svmserve.settings import Settings
from tests.app.jobs.cluster import ENDLESS, Worker, noise_csv, small_csv
from tests.servers import eventually


class Site:
    """A queue and a registry in one folder, and the workers started on them."""

    def __init__(self, folder, **settings):
        self.folder, self.workers = folder, []
        self.values = {
            "models": str(folder / "models"),
            "uploads": str(folder / "uploads"),
            "database_url": f"sqlite:///{folder}/jobs.sqlite",
            "job_priority": "normal",
            "refresh_seconds": 0.01,
            **settings,
        }
        self.settings = Settings(**self.values)
        self.registry = Registry(self.settings)
        self.jobs = Jobs(self.settings, self.registry)

    def worker(self, **settings):
        self.workers.append(Worker(self.folder, **self.values | settings).start())
        return self.workers[-1]

    def submit(self, model="m", data=None, key=None, file_name="data.csv", promote=False, **options):
        path = self.folder / "request"
        path.write_bytes(data or small_csv())
        spec = TrainSpec(**({"target": "y"} if file_name else {}) | options)
        return self.jobs.submit(
            model, path, spec, file_name=file_name, promote=promote, force=promote, idempotency_key=key
        )

    def long_fit(self, model="m", max_time=600):
        """A job that has begun to fit."""
        job = self.submit(model, noise_csv(), max_time=max_time, **ENDLESS)
        eventually(lambda: "fit" in self.jobs.get(job.id).progress.stage, 180, "the fit to begin")
        return job

    def ended(self, job):
        eventually(lambda: self.jobs.get(job.id).ended, 180, "the job to end")
        return self.jobs.get(job.id)

    def uploads(self):
        return sorted(path.name for path in self.folder.glob("uploads/*"))


@pytest.fixture(scope="session")
def open_site(tmp_path_factory):
    @contextmanager
    def open_site(**settings):
        site = Site(tmp_path_factory.mktemp("site"), **settings)
        try:
            yield site
        finally:
            for worker in site.workers:
                worker.stop()
            site.jobs.close()

    return open_site


@pytest.fixture
def site(open_site):
    with open_site(worker_timeout=2) as site:
        yield site
