"""A server with small limits, no training worker, and a proxy's prefix."""

import gzip
import json
import re
import socket

import pytest

from tests.app.api.samples import FLOWERS, iris_model, metric, refusal
from tests.servers import eventually, serve

TINY = {"instances": [[0], [1]], "targets": [0, 1]}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    (folder / "tmp").mkdir()
    limits = {"max_body_bytes": 10_000, "max_upload_bytes": "2MiB", "max_unpacked_bytes": "4MiB", "max_outputs": 300}
    limits |= {"max_queue": 2, "max_columns": 50}
    with serve(folder, trainer=False, env={"TMPDIR": str(folder / "tmp")}, root_path="/svm/", **limits) as running:
        running.upload("flowers", iris_model(probability=True))
        yield running


@pytest.mark.parametrize(
    ("target", "media_type", "setting"),
    [
        ("/predict", "application/json", "BODY"),
        ("/train?model=m", "application/json", "BODY"),
        ("/train?model=m", "multipart/form-data; boundary=b", "UPLOAD"),
        ("/evaluate", "multipart/form-data; boundary=b", "UPLOAD"),
        ("/models/m/versions", "application/octet-stream", "UPLOAD"),
    ],
)
def test_a_body_over_the_limit_is_a_413_with_or_without_its_length(small, target, media_type, setting):
    with socket.create_connection(("127.0.0.1", small.port), 30) as connection:
        head = f"POST {target} HTTP/1.1\r\nHost: localhost\r\nContent-Type: {media_type}\r\nContent-Length: 3000000"
        connection.sendall(f"{head}\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    start = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    chunked = small.http.post(
        target, content=iter([start] + [b"1" * 100_000] * 30), headers={"Content-Type": media_type}
    )
    assert "content-length" not in chunked.request.headers
    assert f"SVMSERVE_MAX_{setting}_BYTES" in refusal(chunked, 413)


def test_rows_times_outputs_are_capped(small):
    assert len(small.http.post("/predict", json=FLOWERS.tolist()).json()["predictions"]) == 150
    assert "at most 100" in refusal(small.http.post("/predict_proba", json=FLOWERS.tolist()), 413)
    page = small.http.get("/support_vectors").json()
    assert 0 < len(page["vectors"]) < page["total"]
    assert f"at most {len(page['vectors'])}" in refusal(small.http.get("/support_vectors?limit=1000"), 413)


def test_a_file_past_a_limit_on_data_is_refused(small):
    bomb = gzip.compress(b"5.1,3.5,1.4,0.2,setosa\n" * 1_000_000)
    assert "limit" in refusal(small.http.post("/evaluate", files={"file": ("a.csv.gz", bomb)}, data={"target": 4}), 422)
    wide = "\n".join([",".join(["1"] * 51)] * 3)
    assert "50" in refusal(small.http.post("/train?model=m", files={"file": ("a.csv", wide)}, data={"target": 0}), 422)


def test_no_upload_is_left_behind_by_a_client_that_leaves(small):
    left = metric(small.http, "svmserve_requests_total", route="/train", status="499")
    with socket.create_connection(("127.0.0.1", small.port), 30) as connection:
        connection.sendall(
            b"POST /train?model=m HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=b\r\n"
            b'Content-Length: 2000000\r\n\r\n--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
            + b"1,2\n"
            * 400_000
        )
    eventually(lambda: metric(small.http, "svmserve_requests_total", route="/train", status="499") > left)
    assert list((small.folder / "tmp").iterdir()) == []


def test_a_full_queue_is_a_429_and_a_202_warns_when_no_worker_is_alive(small):
    accepted = [small.http.post("/svm/train?model=m&wait=0.05", json=TINY) for _ in range(2)]
    assert [response.status_code for response in accepted] == [202, 202]
    assert "no training worker" in accepted[0].json()["warnings"][0]
    assert metric(small.http, "svmserve_queue_depth") == 2
    full = small.http.post("/train?model=m", json=TINY)
    assert "SVMSERVE_MAX_QUEUE" in refusal(full, 429)
    assert int(full.headers["retry-after"]) > 0
    for response in accepted * 2:
        assert response.headers["location"].startswith("/svm/jobs/")
        assert small.http.post(f"{response.headers['location']}/cancel").json()["status"] == "cancelled"
    assert metric(small.http, "svmserve_queue_depth") == 0


@pytest.mark.parametrize("prefix", ["", "/svm"])
def test_a_proxy_may_keep_its_prefix_or_strip_it(small, prefix):
    assert small.http.post(f"{prefix}/predict", json=FLOWERS[:1].tolist()).json()["predictions"] == ["setosa"]
    assert small.http.get(f"{prefix}/openapi.json").json()["servers"] == [{"url": "/svm"}]
    links = re.findall(r'(?:href|src)="([^"]+)', small.http.get(f"{prefix}/docs").text)
    assert len(links) == 7
    for link in links:
        assert link.startswith("/svm/")
        assert small.http.get(prefix + link.removeprefix("/svm")).status_code == 200


def test_a_file_past_the_limits_of_one_answer_is_answered_line_by_line(small):
    text = "".join(",".join(map(str, row)) + "\n" for row in FLOWERS.tolist() * 10)
    headers = {"Content-Type": "text/csv", "Accept": "application/x-ndjson"}
    refusal(small.http.post("/predict_proba", content=text, headers={"Content-Type": "text/csv"}), 413)
    for body in (text, gzip.compress(text.encode())):
        response = small.http.post("/predict_proba?keep=0", content=body, headers=headers)
        answers = [json.loads(line) for line in response.iter_lines()]
        assert (response.headers["content-type"], len(answers)) == ("application/x-ndjson", 20)
        labels = [label for answer in answers for label in answer["predictions"]]
        assert labels == iris_model(probability=True).predict(FLOWERS).tolist() * 10
        assert [float(cell) for answer in answers for cell in answer["kept"]["0"]] == FLOWERS[:, 0].tolist() * 10
    assert "line 1501" in refusal(small.http.post("/predict", content=text + "1,2,x,4\n", headers=headers), 422)
    assert "UPLOAD_BYTES" in refusal(small.http.post("/predict", content=text * 100, headers=headers), 413)
