"""What a server holds while requests wait, and once they are over."""

import json
import socket
import subprocess
import sys

import psutil
import pytest

from tests.app.api.samples import iris_model, refusal
from tests.servers import eventually, serve

ROW = [5.1, 3.5, 1.4, 0.2]
MB = 10**6


@pytest.fixture(scope="module")
def lean(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("lean"), trainer=False, max_pending_bytes=150_000) as running:
        running.upload("flowers", iris_model())
        yield running


def resident(server):
    return psutil.Process(server.process.pid).memory_info().rss


def unfinished(server, target, size, missing=1):
    """A connection that has sent `size` bytes of a longer body."""
    connection = socket.create_connection(("127.0.0.1", server.port), 30)
    head = f"POST {target} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {size + missing}\r\n\r\n"
    connection.sendall(head.encode() + b" " * size)
    return connection


def test_large_bodies_are_turned_away_while_others_fill_the_limit_and_small_ones_never(lean):
    def send(rows):
        return lean.http.post("/predict", content=iter([json.dumps([ROW] * rows).encode()]))

    # So little of it has arrived that it is never the one to be turned away.
    with unfinished(lean, "/predict", 60_000, missing=MB):
        eventually(lambda: send(5000).status_code == 429, 10)
        assert "SVMSERVE_MAX_PENDING_BYTES" in refusal(busy := send(5000), 429)
        assert int(busy.headers["retry-after"]) > 0
        assert send(1).status_code == 200
    eventually(lambda: send(60_000).status_code == 200, what="a lone body over the limit to be served")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count resident memory differently")
def test_the_memory_of_a_large_request_is_given_back(lean):
    before = resident(lean)
    assert lean.http.post("/predict", json=[ROW] * 1_000_000).status_code == 200
    eventually(lambda: resident(lean) < before + 30 * MB, 20, "the server to shrink")


def test_a_model_file_arrives_on_disk(lean):
    before = resident(lean)
    with unfinished(lean, "/models/m/versions", 150 * MB) as connection:
        assert resident(lean) < before + 30 * MB
        connection.sendall(b" ")
        assert connection.recv(100).startswith(b"HTTP/1.1 422")


def test_a_ready_server_has_loaded_all_compiled_code_and_no_second_blas(lean):
    script = """
import asyncio, gc, sys, httpx, scipy.sparse
unavoidable = "scipy.linalg" in sys.modules  # older releases of scipy.sparse load it
from numba.core.dispatcher import Dispatcher
from svmserve.main import app

async def main():
    service = app.state.service
    async with service.running(None), httpx.AsyncClient(transport=httpx.ASGITransport(app)) as http:
        while service.not_ready:
            await asyncio.sleep(0.01)
        gc.unfreeze()
        functions = [found for found in gc.get_objects() if isinstance(found, Dispatcher)]
        loaded = [function.signatures for function in functions]
        for route in ("predict", "decision_function"):
            for rows in (1, 300):
                answer = await http.post(f"http://localhost/{route}", json={"instances": [[5, 3, 1, 0]] * rows})
                answer.raise_for_status()
        print([function for function, had in zip(functions, loaded) if function.signatures != had])
        print("scipy.linalg" in sys.modules and not unavoidable)

asyncio.run(main())
"""
    run = subprocess.run([sys.executable, "-P", "-c", script], cwd=lean.folder, env=lean.env, capture_output=True)
    assert run.stdout.split() == [b"[]", b"False"], run.stderr
