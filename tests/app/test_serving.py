import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from svmserve.registry import Registry
from svmserve.settings import Settings
from tests.app.api.samples import log_lines, metric, naming_model, refusal
from tests.servers import Server, eventually, serve

HEAVY = {"sklearn", "duckdb", "pandas", "pyarrow", "matplotlib", "dbos"}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Two API workers, and a client whose connection is held by each."""
    with serve(tmp_path_factory.mktemp("pair"), workers=2, trainer=False) as server:
        clients = {}

        def connect():
            client = server.client()
            worker = client.get("/health").headers["x-request-id"].partition("-")[0]
            if clients.setdefault(worker, client) is not client:
                client.close()
            return len(clients) == 2

        eventually(connect, what="a connection to each worker")
        yield server, list(clients.values())
        for client in clients.values():
            client.close()


def test_promotion_during_a_stream_on_two_workers(pair):
    server, clients = pair
    for number in (1, 2, 3, 4):
        server.upload("stream", naming_model(number))
    promoted, done = 1, threading.Event()

    def stream(client):
        seen = set()
        while not done.is_set() or 4 not in seen:
            oldest = promoted
            answer = client.post("/predict?model=stream", json={"instances": [[0]]}).raise_for_status().json()
            assert answer["predictions"] == [answer["version"]]
            assert answer["version"] >= oldest
            seen.add(answer["version"])
        return seen

    with ThreadPoolExecutor() as pool:
        streams = [pool.submit(stream, client) for client in clients]
        try:
            for number in (2, 3, 4):
                server.http.put(
                    "/models/stream/aliases/live", json={"version": number, "force": True}
                ).raise_for_status()
                promoted = number
        finally:
            done.set()
        assert all(len(found.result()) > 1 for found in streams)


def test_metrics_add_up_over_the_workers(pair):
    server, clients = pair
    server.upload("counted", naming_model(1))
    for client, requests in zip(clients, (3, 8), strict=True):
        for _ in range(requests):
            client.post("/predict?model=counted", json={"instances": [[0], [5]]}).raise_for_status()
        refusal(client.post("/predict?model=counted", json={"instances": []}), 422)
        refusal(client.post("/predict?model=made-up", json={"instances": [[0]]}), 404)
    labels = {"model": "counted", "version": "1"}
    eventually(lambda: metric(server.http, "svmserve_requests_total", **labels) == 13)
    for client in clients:
        assert metric(client, "svmserve_requests_total", route="/predict", status="200", **labels) == 11
        assert metric(client, "svmserve_request_duration_seconds_count", **labels) == 13
        assert metric(client, "svmserve_rows_total", **labels) == 22
        assert "made-up" not in client.get("/metrics").text
    assert all("level" in line for line in log_lines(server))


def test_workers_do_not_outlive_a_killed_supervisor(tmp_path):
    with serve(tmp_path, workers=2, trainer=False, env={"TMPDIR": str(tmp_path)}) as server:
        workers = server.descendants()
        try:
            server.process.kill()
            eventually(lambda: _refuses_connections(server.port), 30, "the port to be free")
        finally:
            for worker in psutil.wait_procs(workers, 1)[1]:
                with suppress(psutil.NoSuchProcess):
                    worker.kill()


def test_sigterm_finishes_requests_in_flight_and_leaves_no_process(tmp_path):
    with serve(tmp_path) as server, socket.create_connection(("127.0.0.1", server.port), 30) as slow:
        server.upload("one", naming_model(1))
        started = eventually(server.descendants)
        head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 5\r\n\r\n"
        slow.sendall(head + b"[[5]]")
        assert slow.recv(1000).startswith(b"HTTP/1.1 200")
        slow.sendall(head + b"[[")
        server.http.get("/health")  # by its answer, the server has read what was sent before it
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: _refuses_connections(server.port))
        slow.sendall(b"0]]")
        with slow.makefile("rb") as answer:
            assert answer.read().endswith(b'"predictions":[1]}')
        assert server.process.wait(30) == 0
        assert not psutil.wait_procs(started, 10)[1]


def _refuses_connections(port):
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port), 5):
        return False
    return True


def test_sigterm_cuts_a_long_poll_short_and_the_job_is_kept(tmp_path):
    with serve(tmp_path, trainer=False) as server, server.client() as client, ThreadPoolExecutor() as pool:
        poll = pool.submit(client.post, "/train?model=m&wait=3000", json={"instances": [[0], [1]], "targets": [0, 1]})
        eventually(lambda: server.http.get("/jobs").json()["jobs"])
        server.process.send_signal(signal.SIGTERM)
        assert (poll.result().status_code, poll.result().json()["status"]) == (202, "queued")
        assert server.process.wait(20) == 0


def test_ready_waits_for_the_live_models_and_not_for_a_damaged_one(tmp_path):
    registry = Registry(Settings(models=str(tmp_path / "models"), refresh_seconds=0.01))
    for name in ("broken", "slow"):
        registry.publish(name, naming_model(1))
    next((tmp_path / "models" / "broken" / "files").iterdir()).write_bytes(b"torn")
    slow = next((tmp_path / "models" / "slow" / "files").iterdir())
    content = slow.read_bytes()
    slow.unlink()
    os.mkfifo(slow)  # The server's read of this file lasts until the test writes it.
    server = Server(tmp_path, trainer=False)
    with ThreadPoolExecutor() as pool, server.client() as client:
        starting = pool.submit(server.start)
        try:
            eventually(lambda: not _refuses_connections(server.port))
            assert client.get("/health").status_code == 200
            assert "still loading" in refusal(client.get("/ready"), 503)
            assert client.get("/v2/health/ready").status_code == 503
            slow.write_bytes(content)
            starting.result()
            assert client.get("/ready").json() == {"status": "ready", "damaged": 1}
            assert "damaged" in refusal(client.post("/predict?model=broken", json=[[0]]), 409)
            assert client.post("/predict?model=slow", json={"instances": [[0]]}).json()["predictions"] == [1]
            mapped = " ".join(region.path for region in psutil.Process(server.process.pid).memory_maps())
            assert not [package for package in HEAVY if f"/{package}/" in mapped or f"/_{package}" in mapped]
            assert not (tmp_path / "var").exists()
        finally:
            server.kill()


def test_a_bare_uvicorn_keeps_the_loopback_rule(tmp_path):
    server = Server(tmp_path)
    server.command = [sys.executable, "-m", "uvicorn", "svmserve.main:app", "--port", str(server.port)]
    try:
        assert server.start().http.get("/models").json() == {"models": []}
        assert "proxy" in refusal(server.http.get("/models", headers={"X-Forwarded-For": "127.0.0.1"}), 403)
    finally:
        server.stop()


def test_a_port_in_use_is_named(tmp_path):
    server = Server(tmp_path)
    with socket.create_server(("127.0.0.1", server.port)):
        ended = subprocess.run(server.command, cwd=tmp_path, env=server.env, capture_output=True, text=True, timeout=60)
    assert ended.returncode != 0
    assert f"port {server.port}" in ended.stderr and "--port" in ended.stderr
