"""Two API replicas and two workers on PostgreSQL and S3, under seeded faults."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import httpx
import psutil
import pytest

from svmserve.jobs.database import Database
from svmserve.jobs.worker import sweep
from svmserve.registry import Registry
from svmserve.settings import Settings
from svmserve.storage import open_store
from tests import backends
from tests.app.jobs.cluster import Worker, running, small_csv
from tests.servers import Server, eventually

JOBS = 50
MODELS = ("a", "b", "c")


class Deployment:
    def __init__(self, folder, database, s3, stack):
        self.database, self.s3, bucket = database, s3, s3.new_bucket()
        values = {
            "models": f"{bucket}/models",
            "uploads": f"{bucket}/uploads",
            "database_url": database.new_database(),
            "worker_timeout": 3,
            "refresh_seconds": 0.3,
            "job_priority": "normal",
        }
        self.settings = Settings(**values)
        self.workers = [Worker(folder, **values).start() for _ in range(2)]
        for worker in self.workers:
            stack.callback(worker.stop)
        self.servers = []
        for _ in range(2):
            self.servers.append(Server(folder, trainer=False, **values).start())
            stack.callback(self.servers[-1].stop)
        self.http = stack.enter_context(httpx.Client(timeout=60, trust_env=False, verify=False))
        self.killed = []

    def insist(self, method, path, first=0, **request):
        """Ask the replicas in turn until one gives an answer, as a client behind a load balancer would."""

        def ask():
            for server in self.servers[first:] + self.servers[:first]:
                with suppress(httpx.TransportError):
                    response = self.http.request(method, server.url + path, **request)
                    if response.status_code != 503:
                        assert response.is_success, response.text
                        return response.json()
            time.sleep(0.2)
            return None

        return eventually(ask, 90, f"an answer from {path}")

    def submit(self, number):
        return self.insist(
            "POST",
            f"/train?model={MODELS[number % 3]}&promote=true&force=true",
            first=number % 2,
            headers={"Idempotency-Key": f"job {number}"},
            data={"target": "y", "validation": "false"},
            files={"file": ("data.csv", small_csv(f"job {number}"))},
        )["id"]

    def predict(self, server, model):
        response = self.http.post(f"{server.url}/predict?model={model}", json={"instances": [[0.0]]})
        assert response.status_code == 200, response.text
        return model, response.json()["version"], response.json()["predictions"][0]

    def kill_server(self, which):
        self.servers[which].kill()
        self.servers[which].start()

    def kill_worker(self, which):
        self.killed.append(self.workers[which].child())
        self.workers[which].kill()
        self.workers[which].start()

    def kill_child(self, which):
        with suppress(psutil.NoSuchProcess):
            self.workers[which].child().kill()

    def crash_database(self, _):
        self.database.crash()
        try:
            for server in self.servers:
                self.predict(server, "a")
                assert self.http.get(f"{server.url}/jobs").status_code == 503
                assert self.http.get(f"{server.url}/ready").status_code == 200
            time.sleep(self.settings.worker_timeout)
        finally:
            self.database.start()

    def stop_bucket(self, _):
        self.s3.stop()
        try:
            time.sleep(2 * self.settings.trust_seconds)
            for server in self.servers:
                self.predict(server, "a")
                assert self.http.post(f"{server.url}/models/a/rollback").status_code == 503
        finally:
            self.s3.start()


@pytest.fixture
def deployment(tmp_path):
    with backends.postgres() as database, backends.s3() as s3, ExitStack() as stack:
        yield Deployment(tmp_path, database, s3, stack)


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", [0])
def test_no_job_is_lost_or_published_twice_and_scoring_goes_on(deployment, seed):
    chance, done, answers = random.Random(seed), threading.Event(), set()
    faults = [deployment.kill_server] * 2 + [deployment.kill_worker] * 3 + [deployment.kill_child] * 3
    faults += [deployment.crash_database, deployment.stop_bucket]
    chance.shuffle(faults)

    def finish(job_id):
        return eventually(lambda: (job := deployment.insist("GET", f"/jobs/{job_id}?wait=5"))["finished"] and job, 240)

    def keep_scoring():
        while not done.wait(0.05):
            for server in deployment.servers:
                # A replica that is being killed drops the connection, but one that answers must answer well.
                with suppress(httpx.TransportError):
                    answers.add(deployment.predict(server, "a"))

    ids = [deployment.submit(0)]
    assert finish(ids[0])["live"]
    with ThreadPoolExecutor(2) as threads:
        scoring = threads.submit(keep_scoring)
        try:
            for turn, fault in enumerate(faults):
                eventually(lambda: all(deployment.predict(server, "a") for server in deployment.servers))
                batch = [
                    threads.submit(deployment.submit, n) for n in range(1, JOBS) if n * len(faults) // JOBS == turn
                ]
                # Once one job of the batch is through, the fault meets the others in flight.
                finish(batch[0].result())
                time.sleep(chance.uniform(0, 0.3))
                fault(chance.randrange(2))
                ids += [submission.result() for submission in batch]
            jobs = [finish(job_id) for job_id in ids]
        finally:
            done.set()
        scoring.result()

    assert sorted(job["id"] for job in deployment.insist("GET", "/jobs?limit=100")["jobs"]) == sorted(ids)
    assert len(set(ids)) == JOBS
    failed = [job["error"] for job in jobs if job["status"] != "succeeded"]
    assert all("gave up after 3 crashes" in error for error in failed) and len(failed) <= 2, failed

    registry = Registry(deployment.settings)
    published = {(model, n): v.job for model in MODELS for n, v in registry.state(model).versions.items()}
    assert published == {(job["model"], job["version"]): job["id"] for job in jobs if job["version"]}
    assert max(Counter(published.values()).values()) == 1
    right = {(model, n, f"job {ids.index(job_id)}") for (model, n), job_id in published.items()}
    assert {(model, n, registry.load(model, n).predict([[0.0]])[0]) for model, n in published} == right
    assert len(answers) > 3 and answers <= right

    assert not any(map(running, deployment.killed))
    with closing(Database(deployment.settings)) as database:
        sweep(deployment.settings, database, older_than=0)
    assert open_store(deployment.settings.uploads).objects() == {}
    store = open_store(deployment.settings.models)
    assert sum(len(store.objects(f"{model}/files")) for model in MODELS) == len(published)
    recovered = [line for line in deployment.workers[0].lines() if line["message"] == "job queued again"]
    assert recovered, "no kill met a running job, so recovery was not tested"
