"""Small scoring requests are answered outside uvicorn's task for each request. A client must not be able to tell."""

import json
import re
import socket
import time

import pytest

from svmserve.registry import Registry
from svmserve.settings import Settings
from tests.app.api.samples import metric, naming_model
from tests.servers import Server


def post(target, rows, *headers):
    body = json.dumps({"instances": rows})
    return "\r\n".join(
        [f"POST {target} HTTP/1.1", "Host: localhost", *headers, f"Content-Length: {len(body)}", "", body]
    )


def exchange(server, *pieces, pause=0.001):
    """The status and the body of each answer, up to the end of the connection."""
    with socket.create_connection(("127.0.0.1", server.port), 30) as connection, connection.makefile("rb") as answers:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in pieces:
            connection.sendall(piece.encode())
            time.sleep(pause)
        return re.findall(r"HTTP/1.1 (\d+) .*?\r\n\r\n({.*?})(?=HTTP/|$)", answers.read().decode(), re.DOTALL)


@pytest.fixture(scope="module")
def target(server):
    server.upload("wire", naming_model(1))
    return "/predict?model=wire"


def test_pipelined_requests_are_answered_in_order_and_counted_once(server, target):
    before = metric(server.http, "svmserve_rows_total", model="wire")
    counts = [1, 2, 3, 20_000, 4, 5]  # the long one goes to a thread
    requests = [post(target, [[0]] * count) for count in counts] + [post(target, [], "Connection: close")]
    *scored, refused = exchange(server, requests[0], "".join(requests[1:]))
    assert [len(json.loads(body)["predictions"]) for _, body in scored] == counts
    assert refused[0] == "422"
    assert metric(server.http, "svmserve_rows_total", model="wire") - before == sum(counts)


def test_a_request_may_arrive_a_byte_at_a_time(server, target):
    answers = exchange(server, *post(target, [[0]]), post("/pr%65dict?model=wire", [[5]], "Connection: close"))
    assert [json.loads(body)["predictions"] for _, body in answers] == [[1], [-1]]


def test_both_ways_give_the_same_answer(http, target):
    for rows in ([[0], [5]], [["x"]]):
        body, headers = json.dumps({"instances": rows}).encode(), {"X-Request-ID": "same"}
        whole, chunked = (http.post(target, content=content, headers=headers) for content in (body, iter([body])))
        assert (whole.status_code, whole.content) == (chunked.status_code, chunked.content)
        assert {**whole.headers, "date": ""} == {**chunked.headers, "date": ""}


def test_the_idle_timer_does_not_cut_off_a_request_that_follows_an_eager_answer(tmp_path):
    Registry(Settings(models=str(tmp_path / "models"))).publish("wire", naming_model(1))
    server = Server(tmp_path, trainer=False)
    server.command[-1] = f"import svmserve.serving; svmserve.serving.KEEP_ALIVE_SECONDS = 0.2; {server.command[-1]}"
    server.start()
    try:
        server.http.post("/predict", json=[[0]])
        slow = post("/predict", [[5]], "Connection: close")
        answers = exchange(server, post("/predict", [[0]]) + slow[:-1], slow[-1], pause=0.5)
    finally:
        server.stop()
    assert [json.loads(body)["predictions"] for _, body in answers] == [[1], [-1]]
