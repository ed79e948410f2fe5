"""Heavy work runs in a process of its own, which is stopped when its caller leaves or it takes too much memory."""

import gzip
import io
import json
import os
import re
import socket
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from operator import attrgetter
from pathlib import Path

import numpy as np
import openpyxl
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import svmcore
from svmserve.api import subprocesses
from svmserve.api.csv_answers import CsvRequest
from svmserve.api.intake import Upload
from svmserve.registry import ModelCache, Registry
from svmserve.scoring.effort import Effort, file_effort
from svmserve.scoring.parameters import Explain, Predict
from svmserve.scoring.rows import LINES, RowsRequest
from svmserve.settings import GIB, Settings
from tests.app.api.samples import FLOWERS, SPECIES, iris_model, metric, npy, refusal
from tests.servers import eventually, serve

ROW = FLOWERS[0].tolist()
CSV = {"Content-Type": "text/csv"}
MB = 10**6


@pytest.fixture(scope="module")
def heavy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heavy")
    (folder / "tmp").mkdir()
    with serve(folder, trainer=False, env={"TMPDIR": str(folder / "tmp")}, request_memory_bytes="400MiB") as running:
        running.upload("flowers", iris_model())
        yield running


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    with serve(tmp_path_factory.mktemp("tight"), trainer=False, max_body_bytes="2MiB") as running:
        rows = [dict(zip("abcd", row, strict=True)) for row in FLOWERS.tolist()]
        running.upload("named", svmcore.train(rows, SPECIES, validation=False))
        yield running


def working(server):
    """The server's subprocesses that are on a core or waiting for one."""
    return [child for child in server.descendants() if any(child.status() == "running" for _ in range(5))]


def test_a_large_body_gives_the_answers_and_refusals_of_a_small_one(heavy):
    api = psutil.Process(heavy.process.pid)
    before = api.memory_info().rss
    rows = [*FLOWERS.tolist() * 1500, [None, 3.5, 1.4, 0.2]]
    answer = heavy.http.post("/predict?model=flowers", content=json.dumps(rows)).json()
    assert answer["predictions"][:-1] == iris_model().predict(FLOWERS).tolist() * 1500
    assert "225" in answer["warnings"][0]
    assert api.memory_info().rss < before + 30 * MB
    assert metric(heavy.http, "svmserve_rows_total") == len(rows)
    bad = json.dumps([*rows, [1, 2, 3, "many"]])
    assert "many" in refusal(heavy.http.post("/predict?model=flowers", content=bad), 422)
    eventually(lambda: not list((heavy.folder / "tmp").iterdir()), 5, "the temporary files to go")


def test_a_subprocess_answers_from_the_version_asked_for(heavy):
    heavy.upload("flowers", svmcore.train(FLOWERS, [name.upper() for name in SPECIES], validation=False))
    packed = gzip.compress(b"5.1,3.5,1.4,0.2\n")
    answers = [
        heavy.http.post(f"/predict?model=flowers&version={n}", content=packed, headers=CSV) for n in (1, 1, 2, 1)
    ]
    assert [answer.json()["predictions"] for answer in answers] == [["setosa"], ["setosa"], ["SETOSA"], ["setosa"]]


def test_a_request_past_the_memory_limit_is_stopped(heavy):
    body = b"[" + b"{}," * 10 * MB + b"{}]"
    assert "SVMSERVE_REQUEST_MEMORY_BYTES" in refusal(heavy.http.post("/predict?model=flowers", content=body), 413)


def test_abandoned_work_stops_and_small_requests_never_wait_for_it(heavy):
    X = np.random.default_rng(0).normal(size=(4000, 2))
    heavy.upload("slow", svmcore.train(X, [0, 1] * 2000, kernel="laplacian", validation=False))
    body = npy(np.random.default_rng(1).normal(size=(3_000_000, 2)).astype(np.float32))
    head = f"POST /decision_function?model=slow HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"

    def send(_):
        connection = socket.create_connection(("127.0.0.1", heavy.port), 30)
        connection.sendall(f"{head}Content-Type: application/x-npy\r\n\r\n".encode() + body)
        return connection

    with ThreadPoolExecutor(4) as threads:
        callers = list(threads.map(send, range(4)))
    eventually(lambda: len(working(heavy)) >= 2)
    assert heavy.http.post("/predict?model=flowers", content="5.1,3.5,1.4,0.2\n", headers=CSV).status_code == 200
    assert metric(heavy.http, "svmserve_requests_total", model="slow") == 0
    for connection in callers:
        connection.close()
    eventually(lambda: metric(heavy.http, "svmserve_requests_total", model="slow", status="499") == 4, 5)
    time.sleep(0.3)
    assert not working(heavy)


def test_a_file_of_several_batches_gives_one_answer_with_every_warning(heavy):
    text = "id,0,1,2,3\n" + "".join(f"{n:030},{'' if n % 100_000 == 0 else 5},3.5,1.4,0.2\n" for n in range(100_001))
    names = svmcore.train([dict(zip("abcd", row, strict=True)) for row in FLOWERS.tolist()], SPECIES, validation=False)
    heavy.upload("named", names)
    answer = heavy.http.post("/predict?model=named&keep=id", content=text.replace("0,1,2,3", "a,b,c,d"), headers=CSV)
    assert answer.json()["predictions"] == ["setosa"] * 100_001
    assert list(map(int, answer.json()["kept"]["id"])) == list(range(100_001))
    assert "lines 2" in answer.json()["warnings"][0]
    assert "100002" in answer.json()["warnings"][0]


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def workbook(cells):
    book = openpyxl.Workbook()
    for row in range(100):
        book.active.append([row % 7, row % 5, row % 3, row % 2, "ab"[row % 2]] if row else list("abcdy"))
    for place, value in cells.items():
        book.active[place] = value
    return written(book.save)


def repeated_string():
    column = pa.DictionaryArray.from_arrays(np.zeros(60_000, np.int32), ["x" * 100_000])
    table = pa.table(dict.fromkeys("abcd", column))
    return written(lambda file: pq.write_table(table, file, compression="zstd", store_schema=False))


def shared_string():
    """Written by hand, because a spreadsheet library cuts a cell's text short."""
    cells = '<row><c t="s"><v>0</v></c></row>' * 60_000
    parts = {
        "xl/sharedStrings.xml": f"<sst><si><t>{'x' * 100_000}</t></si></sst>",
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{cells}</sheetData></worksheet>",
    }
    with zipfile.ZipFile(io.BytesIO(workbook({}))) as old, zipfile.ZipFile(file := io.BytesIO(), "w", 8) as new:
        for name, content in ({name: old.read(name) for name in old.namelist()} | parts).items():
            new.writestr(name, content)
    return file.getvalue()


def gzipped_lines():
    return gzip.compress(b'{"a": 1, "b": 2, "c": 3, "d": 4}\n' * 100_000) * 70


@pytest.mark.parametrize("make", [repeated_string, shared_string, gzipped_lines, lambda: workbook({"BZ1048576": 1})])
def test_a_small_file_that_unpacks_to_gigabytes_is_refused_by_its_reader(tight, make):
    api, content = psutil.Process(tight.process.pid), make()
    before = api.memory_info().rss
    scored = tight.http.post("/predict", content=content, headers={"Content-Type": "application/octet-stream"})
    assert re.search("limit|stray cells", refusal(scored, 422))
    queued = tight.http.post("/train?model=m", files={"file": content}, data={"type": "one_class"})
    assert queued.status_code in (202, 422)
    assert api.memory_info().rss < before + 100 * MB


@pytest.mark.parametrize(
    ("rows", "effort"),
    [
        ([[1] * 300] * 20, Effort.MODERATE),
        ([{f"k{j}": 1 for j in range(30)}] * 1000, Effort.MODERATE),
        ([[1] * 15_000] * 2, Effort.HEAVY),
        ([{f"k{j}": 1 for j in range(15_000)}], Effort.HEAVY),
        ([{f"k{row % 500}": 1} for row in range(5000)], Effort.HEAVY),
    ],
    ids=["lists", "objects", "wide lists", "a wide object", "objects with different keys"],
)
def test_json_rows_with_very_many_columns_become_a_table_outside_the_api_process(rows, effort):
    body, lines = json.dumps({"instances": rows}).encode(), "\n".join(map(json.dumps, rows)).encode()
    assert Upload(body).checking_effort() is effort
    assert Upload(lines, "rows.jsonl").checking_effort() is effort
    assert RowsRequest.of(Predict(keep=("k0",)), b"application/json").effort(iris_model(), body) is effort
    assert file_effort(iris_model(), lines, 1) is effort


def test_an_answer_that_is_far_larger_than_its_request_is_made_outside_the_api_process():
    rows = b"1\n" * 100_000
    short, long = (svmcore.train([[0], [1]], ["a" * size, "b"], validation=False) for size in (10, 1000))
    assert [file_effort(model, rows, 1) for model in (short, long)] == [Effort.MODERATE, Effort.HEAVY]
    assert file_effort(short, rows * 4, 1) is Effort.HEAVY
    wide = svmcore.train(np.eye(2, 3000) + np.arange(2)[:, None], [0, 1], kernel="linear", validation=False)
    efforts = [
        form.of(Explain(), b"application/x-npy", LINES).effort(wide, npy(np.ones((1, 3000))))
        for form in (RowsRequest, CsvRequest)
    ]
    assert efforts == [Effort.MODERATE, Effort.HEAVY]


def test_a_subprocess_reads_a_large_model_itself_and_keeps_it_and_is_sent_one_that_it_cannot_read(
    tmp_path, monkeypatch
):
    registry = Registry(Settings(models=str(tmp_path), refresh_seconds=0.01))
    for name in ("stored", "lost"):
        registry.publish(name, svmcore.train([[0], [1]], [name, "z"], validation=False))
    with closing(ModelCache(registry)) as cache:
        stored, lost = cache.get("stored"), cache.get("lost")
    next((tmp_path / "lost/files").iterdir()).unlink()
    packed, pack = [], svmcore.Model.to_bytes
    monkeypatch.setattr(svmcore.Model, "to_bytes", lambda model: packed.append(model) or pack(model))
    # With these, a small model stands for one that is larger than any process may be without it.
    monkeypatch.setattr(subprocesses, "MODERATE_BYTES", 0)
    monkeypatch.setattr(subprocesses, "KEEP_BELOW", 0)
    monkeypatch.setattr(svmcore.Model, "nbytes", GIB)
    pool, pids = subprocesses.Subprocesses(registry.settings, 1), set()
    try:
        for loaded in (stored, stored, lost, lost, stored):
            assert pool.wait_for(GIB, attrgetter("model.classes"), loaded) == [loaded.name, "z"]
            pids.add(pool.wait_for(GIB, os.getpid))
    finally:
        pool.end_idle(0)
    assert (packed, len(pids)) == ([lost.model], 1)


def test_a_large_json_body_to_train_on_is_parsed_outside_the_api_process(heavy):
    def peak():
        return int(re.search(r"VmHWM:\s+(\d+)", (status / "status").read_text())[1]) * 1024

    if not (status := Path(f"/proc/{heavy.process.pid}")).exists():
        pytest.skip("peak memory is read from /proc")
    assert heavy.http.post("/train?model=m", json={"instances": [[0], [1]], "targets": [0, 1]}).status_code == 202
    (status / "clear_refs").write_text("5")
    before, body = peak(), b'{"target": 1, "instances": [' + b"[0.5,1]," * 600_000 + b"[1.5,0]]}"
    assert heavy.http.post("/train?model=m", content=body).status_code == 202
    assert peak() < before + 30 * MB


def test_a_long_poll_ends_when_its_caller_leaves(heavy):
    job = heavy.http.post("/train?model=m", json={"instances": [[0], [1]], "targets": [0, 1]}).json()["id"]
    with socket.create_connection(("127.0.0.1", heavy.port), 30) as connection:
        connection.sendall(f"GET /jobs/{job}?wait=600 HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        time.sleep(0.1)
    eventually(lambda: metric(heavy.http, "svmserve_requests_total", route="/jobs/{id}", status="499"), 10)


def test_a_very_wide_file_is_not_read_in_the_api_process():
    narrow, wide = (("1," * columns + "1\n").encode() * 20 for columns in (2000, 20_000))
    assert [file_effort(iris_model(), body, 1) for body in (narrow, wide)] == [Effort.MODERATE, Effort.HEAVY]
