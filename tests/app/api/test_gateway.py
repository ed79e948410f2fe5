"""Scoring goes around FastAPI only while nothing is lost by it, and runs once whichever way it goes."""

import json

import pytest

from svmserve.registry import Registry
from svmserve.settings import Settings
from tests.app.api.samples import FLOWERS, iris_model, metric
from tests.servers import Server

ROW = FLOWERS[0].tolist()
TENSOR = {"inputs": [{"name": "input-0", "shape": [1, 4], "datatype": "FP64", "data": ROW}]}
WATCHING = """
import svmserve.main, svmserve.scoring.bodies as bodies
decode = bodies.instances
def counted(body, *rest):
    print("decoded", len(body), flush=True)
    return decode(body, *rest)
bodies.instances = counted
"""
MIDDLEWARE = """
from svmserve.main import app
@app.middleware("http")
async def mark(request, following):
    response = await following(request)
    response.headers["X-Marked"] = "yes"
    return response
"""


@pytest.fixture
def patched(tmp_path):
    Registry(Settings(models=str(tmp_path / "models"), refresh_seconds=0.01)).publish("flowers", iris_model())
    server = Server(tmp_path, trainer=False)

    def start(code):
        server.command[-1] = code + server.command[-1]
        return server.start()

    yield start
    server.stop()


def test_middleware_sees_the_scoring_routes(patched):
    http = patched(MIDDLEWARE).http
    answers = [http.post("/predict", json=[ROW]) for _ in range(3)]
    answers.append(http.post("/v2/models/flowers/infer", json=TENSOR))
    assert [(answer.status_code, answer.headers.get("x-marked")) for answer in answers] == [(200, "yes")] * 4
    assert answers[0].json() == {"model": "flowers", "version": 1, "predictions": ["setosa"]}
    assert http.post("/predict?verison=1", json=[ROW]).status_code == 422
    assert metric(http, "svmserve_requests_total", route="/predict", model="flowers", status="200") == 3


def test_a_body_is_decoded_once_whether_or_not_it_needs_a_thread(patched):
    server = patched(WATCHING)
    sent = [json.dumps([[5, 3, 1, 0]] * rows, separators=(",", ":")) for rows in (1, 2, 6000, 20_000)]
    for body in sent:
        assert server.http.post("/predict", content=body).status_code == 200
    decoded = [int(line.split()[1]) for line in server.log.read_text().splitlines() if line.startswith("decoded")]
    assert decoded == list(map(len, sent))
