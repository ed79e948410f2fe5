"""Callers that stall, never end their headers, offer another protocol, or run in a browser."""

import json
import shutil
import socket
import subprocess
import time

import pytest

from tests.app.api.samples import log_lines, naming_model
from tests.servers import eventually, serve

SILENCE = 0.6
PAGE = "https://app.example.com"
HEAD = "POST /predict HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer new\r\n"


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    settings = {"silence_seconds": SILENCE, "cors_origins": PAGE, "api_key": "old, new", "admin_key": "root,admin"}
    with serve(tmp_path_factory.mktemp("strict"), trainer=False, **settings) as running:
        running.upload("one", naming_model(1))
        yield running


def connect(server, text=""):
    connection = socket.create_connection(("127.0.0.1", server.port), 20)
    connection.sendall(text.encode())
    return connection


def until_closed(connection):
    with connection, connection.makefile("rb") as answer:
        return answer.read().decode()


def test_silent_callers_are_dropped(strict):
    begun = [
        HEAD[:30],
        f"{HEAD}Content-Length: 10\r\n\r\n[[",
        f"{HEAD}Content-Length: 200000\r\n\r\n[[",
        f"{HEAD}Transfer-Encoding: chunked\r\n\r\n2\r\n[[\r\n",
        f"{HEAD}Content-Length: 5\r\n\r\n[[0]]{HEAD[:30]}",
    ]
    mute, *stalled = (connect(strict, text) for text in ["", *begun])
    assert until_closed(mute) == ""
    for connection in stalled:
        assert until_closed(connection).rpartition("HTTP/1.1 ")[2].startswith("408")


def test_a_slow_caller_and_an_idle_connection_are_not_silent(strict):
    connection = connect(strict, f"{HEAD}Content-Length: 5\r\n\r\n")
    for character in "[[0]]":
        time.sleep(SILENCE / 3)
        connection.sendall(character.encode())
    time.sleep(1.5 * SILENCE)
    connection.sendall(f"{HEAD}Connection: close\r\nContent-Length: 5\r\n\r\n[[0]]".encode())
    assert until_closed(connection).count("HTTP/1.1 200") == 2


def test_a_caller_that_never_reads_its_answer_is_dropped(strict):
    body = json.dumps([[0]] * 450_000)
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(("127.0.0.1", strict.port))
        head = HEAD.replace("/predict", "/decision_function")
        connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        eventually(lambda: any(line.get("rows") == 450_000 for line in log_lines(strict)))
        time.sleep(2 * SILENCE)
        assert not until_closed(connection).endswith("}")


def test_endless_headers_are_refused(strict):
    with connect(strict, f"{HEAD}X-Long: ") as connection:
        time.sleep(0.05)
        connection.sendall(b"x" * 70_000)
        assert connection.recv(100).startswith(b"HTTP/1.1 431")


@pytest.mark.parametrize("rows", [1, 30_000])
def test_an_offer_of_http2_is_answered_over_http1(strict, rows):
    offer, body = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n", [[0]] * rows
    request = f"{HEAD}{offer}Content-Length: {len(json.dumps(body))}\r\n\r\n{json.dumps(body)}"
    last = f"{HEAD}Connection: close\r\nContent-Length: 5\r\n\r\n[[0]]"
    answers = until_closed(connect(strict, request * 2 + last))
    assert answers.count('"predictions":' + json.dumps([1] * rows, separators=(",", ":"))) == 2 + (rows == 1)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_curl_with_http2_scores_and_uploads(strict, tmp_path):
    def curl(path, *arguments):
        command = ["curl", "-s", "--http2", "--noproxy", "*", "-H", "Authorization: Bearer admin", strict.url + path]
        return json.loads(subprocess.check_output([*command, *arguments]))

    naming_model(2).save(tmp_path / "model")
    assert curl("/models/one/versions", "-F", f"file=@{tmp_path / 'model'}")["version"] == 2
    assert curl("/predict?version=2", "-d", "[[0]]")["predictions"] == [2]


def test_each_of_several_keys_opens_its_routes(strict):
    def statuses(key):
        with strict.client(key) as http:
            return http.post("/predict", json=[[0]]).status_code, http.get("/models").status_code

    keys = ["old", "new", "root", "admin", "root,admin", "ol"]
    assert list(map(statuses, keys)) == [(200, 403)] * 2 + [(200, 200)] * 2 + [(401, 401)] * 2


def test_only_a_listed_origin_is_let_read(strict):
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization,content-type"}
    with strict.client() as keyless:
        for origin, allowed in ((PAGE, PAGE), ("https://elsewhere.example.com", None)):
            answers = [
                keyless.options("/predict", headers={"Origin": origin, **asking}),
                strict.http.post("/predict", json=[[0]], headers={"Origin": origin}),
                keyless.post("/predict", json=[[0]], headers={"Origin": origin}),
            ]
            assert [answer.status_code for answer in answers] == [200 if allowed else 400, 200, 401]
            assert {answer.headers.get("access-control-allow-origin") for answer in answers} == {allowed}


def test_a_wrong_method_is_told_all_the_right_ones(strict):
    assert strict.http.put("/models/one").headers["allow"] == "DELETE, GET"
    assert strict.http.get("/models/one/aliases/live").headers["allow"] == "DELETE, PUT"
