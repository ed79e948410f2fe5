"""The service on SeaweedFS, PostgreSQL, PgBouncer and nginx: `make test-infrastructure`."""

import os
import shutil
import socket
import ssl
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import pairwise
from pathlib import Path

import httpx
import psycopg
import pytest

from svmserve.errors import Misconfigured, ReadOnly
from svmserve.jobs import Jobs
from svmserve.registry import ModelCache, Registry
from svmserve.settings import Settings
from svmserve.storage import open_store
from tests import backends
from tests.app.api.samples import log_lines, naming_model, refusal
from tests.app.jobs.cluster import small_csv
from tests.servers import eventually, free_port, serve

TRAINING = {"data": {"target": "y"}, "files": {"file": ("data.csv", small_csv())}}


def program(name):
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    assert found, f"{name} is not installed: see the Makefile's test-infrastructure"
    return found


@contextmanager
def listening(command, port, **options):
    def answers():
        assert process.poll() is None, f"{command[0]} ended"
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(command, **options) as process:
        try:
            eventually(answers)
            yield
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def s3():
    program("weed")
    with backends.s3() as server:
        yield server


@pytest.fixture(scope="module")
def database():
    with backends.postgres() as cluster:
        yield cluster


def list_jobs(url):
    settings = Settings(database_url=url)
    with closing(Jobs(settings, Registry(settings))) as jobs:
        return jobs.list()


@pytest.mark.parametrize(
    ("variable", "value", "error", "words"),
    [
        ("AWS_ACCESS_KEY_ID", "nobody", Misconfigured, "InvalidAccessKeyId.*AWS_ACCESS_KEY_ID"),
        ("AWS_SECRET_ACCESS_KEY", "wrong", Misconfigured, "SignatureDoesNotMatch.*AWS_SECRET_ACCESS_KEY"),
        ("AWS_ACCESS_KEY_ID", "reader", ReadOnly, "may not write"),
    ],
)
def test_a_refusal_by_s3_gives_its_cause_and_remedy(s3, monkeypatch, variable, value, error, words):
    location = s3.new_bucket()
    monkeypatch.setenv(variable, value)
    for write in (open_store(location).create, open_store(location).put):
        with pytest.raises(error, match=words):
            write("a", b"data")


def test_a_model_that_takes_over_twenty_seconds_to_reach_s3_is_published_whole(s3, monkeypatch):
    registry = Registry(Settings(models=s3.new_bucket(), refresh_seconds=0.01))
    monkeypatch.setattr(s3, "tamper", lambda piece: time.sleep(22 * (piece[:4] == b"PUT " and b"/files/" in piece)))
    assert registry.publish("m", naming_model(1)).live
    assert registry.load("m").to_bytes() == naming_model(1).to_bytes()


def test_many_models_are_read_at_once_and_their_history_is_not(s3, monkeypatch):
    settings = Settings(models=s3.new_bucket(), refresh_seconds=0.001)
    registry, model, asked = Registry(settings), naming_model(1), []

    def make(number):
        for _ in range(41 if number == 0 else 9):
            registry.publish(f"m{number}", model)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(make, range(21)))
    restarted = Registry(settings.model_copy(update={"refresh_seconds": 60}))
    monkeypatch.setattr(s3, "tamper", lambda piece: asked.append(time.monotonic()) or time.sleep(0.05))
    with closing(ModelCache(restarted)) as cache:
        assert cache.warm() == {}
    # For each model: its listing, checkpoint and last two records; two reads to see that nothing is new; its file.
    assert len(asked) <= 1 + 21 * 7
    assert sum(later - earlier < 0.05 for earlier, later in pairwise(sorted(asked))) > len(asked) / 2
    asked.clear()
    assert len(restarted.states()) == 21
    assert len(asked) == 1 + 21 * 2


def test_a_refusal_by_postgresql_gives_its_cause_and_remedy(database):
    url = database.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE ROLE guest LOGIN")
    for wrong, words in [
        (database.url("nowhere"), 'database "nowhere" does not exist.*create it'),
        (url.replace("test@", "nobody:hunter2@"), 'role "nobody" does not exist.*create it'),
        (url.replace("test@", "guest@"), "permission denied for schema public.*grant"),
        (f"{url}?no_such_option=hunter2", "cannot be read"),
    ]:
        with pytest.raises(Misconfigured, match=words) as refused:
            list_jobs(wrong)
        assert "hunter2" not in str(refused.value)


def test_a_url_may_name_a_host_that_is_down_before_one_that_is_up(database, tmp_path):
    url = database.new_database().replace("@", f"@127.0.0.1:{free_port()},")
    with serve(tmp_path, database_url=url) as server:
        assert server.http.post("/train?model=m&wait=120", **TRAINING).json()["status"] == "succeeded"


def test_jobs_run_through_pgbouncer_in_transaction_mode(database, s3, tmp_path):
    name, port, bucket = database.new_database().rpartition("/")[2], free_port(), s3.new_bucket()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        Path(folder, "users").write_text('"test" ""\n')
        # Taking the sessions in turn makes every reliance on one of them fail soon.
        Path(folder, "pool.ini").write_text(
            f"[databases]\n{name} = host=127.0.0.1 port={database.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = {folder}/users\n"
            "pool_mode = transaction\ndefault_pool_size = 6\nmin_pool_size = 4\nserver_round_robin = 1\n"
        )
        settings = {"models": f"{bucket}/models", "uploads": f"{bucket}/uploads", "refresh_seconds": 0.05}
        with (
            listening([program("pgbouncer"), "-q", f"{folder}/pool.ini"], port, user=database.options["user"]),
            serve(tmp_path, database_url=f"postgresql://test@127.0.0.1:{port}/{name}", **settings) as server,
            ThreadPoolExecutor(6) as threads,
        ):

            def train(_):
                job = server.http.post("/train?model=m&wait=120", **TRAINING).raise_for_status().json()
                assert {server.http.get(path).status_code for path in ["/jobs", f"/jobs/{job['id']}"] * 10} == {200}
                return job["version"]

            assert sorted(threads.map(train, range(12))) == list(range(1, 13))
    assert [line for line in log_lines(server) if line["level"] != "info"] == []


@pytest.mark.parametrize("passed_on", ["", "/"], ids=["prefix kept", "prefix stripped"])
def test_nginx_in_front_with_tls_and_a_prefix(tmp_path, passed_on):
    port, certificate, key = free_port(), tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    with serve(tmp_path, root_path="/svm", admin_key="key", trainer=bool(passed_on)) as server:
        server.upload("one", naming_model(1))
        location = (Path(__file__).parents[2] / "deploy/nginx.conf").read_text()
        temporary = (f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        (tmp_path / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} http {{ access_log off;"
            f"{''.join(temporary)} server {{ listen 127.0.0.1:{port} ssl; ssl_certificate {certificate};"
            f"ssl_certificate_key {key};\n{location.replace('http://127.0.0.1:8000', server.url + passed_on)} }} }}"
        )
        context = ssl.create_default_context(cafile=certificate)
        with (
            listening([program("nginx"), "-e", "stderr", "-c", tmp_path / "nginx.conf"], port),
            httpx.Client(base_url=f"https://127.0.0.1:{port}", verify=context, trust_env=False, timeout=150) as http,
        ):
            refusal(http.post("/svm/predict?model=one", json=[[0]]), 401)
            http.headers["Authorization"] = "Bearer key"
            for rows in (1, 1_200_000):
                assert http.post("/svm/predict?model=one", json=[[0]] * rows).json()["predictions"] == [1] * rows
            location = http.post("/svm/train?model=m", **TRAINING).headers["location"]
            job = http.get(location, params={"wait": 120 if passed_on else 0}).json()
            assert job["status"] == ("succeeded" if passed_on else "queued")
            assert 'data-root="/svm"' in http.get("/svm/console/models/one/versions/1").text
            assert '"/svm/docs/assets/' in http.get("/svm/docs").text
