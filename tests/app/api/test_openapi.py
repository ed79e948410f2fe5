"""The OpenAPI document against a server that holds only the shipped model."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.app.api.samples import log_lines
from tests.servers import serve

SHIPPED = Path(__file__).parents[3] / "models" / "iris"
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# A long poll would rightly keep the run waiting, and a made-up name would stop most requests at the 404.
FUZZING = """
parameters = { wait = 0 }
[[operations]]
exclude-method = "DELETE"
parameters = { wait = 0, model = "iris", name = "iris", version = "1" }
"""


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipped")
    shutil.copytree(SHIPPED, folder / "models" / "iris")
    with serve(folder, refresh_seconds=0.02) as running:
        yield running


def run_example(http, path, method, operation, media_type=None, **parameters):
    """Send what the page fills in."""
    values = {
        parameter["name"]: parameter["example"]
        for parameter in operation.get("parameters", ())
        if "example" in parameter
    } | parameters
    query = {name: value for name, value in values.items() if f"{{{name}}}" not in path}
    sent = {}
    if media_type:
        body = operation["requestBody"]["content"][media_type]["example"]
        sent = {"json": body} if media_type == "application/json" else {"content": body}
        sent["headers"] = {"Content-Type": media_type}
    return http.request(method, path.format(**values), params=query, **sent)


def test_the_examples_run_as_they_stand(shipped):
    http, job, ran = shipped.http, None, 0
    for path, item in http.get("/openapi.json").json()["paths"].items():
        for method, operation in item.items():
            content = operation.get("requestBody", {"content": {None: {"example": None}}})["content"]
            if method == "delete" or path.endswith("/rollback"):
                continue
            for media_type in [name for name, media in content.items() if "example" in media]:
                response = run_example(
                    http, path, method, operation, media_type, **({"id": job} if "{id}" in path else {})
                )
                assert response.is_success, f"{method} {path}: {response.text}"
                ran += 1
                if path == "/train":
                    job = response.json()["id"]
                    assert http.get(f"/jobs/{job}?wait=120").json()["status"] == "succeeded"
                if path == "/predict":
                    assert response.json()["predictions"] == ["setosa", "virginica"]
    assert ran > 25
    assert [event["action"] for event in http.get("/models/iris").json()["history"]] == ["publish"]


def test_schemathesis_finds_no_server_error_and_no_mismatch(shipped):
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{shipped.url}/openapi.json", "--checks", CHECKS]
    command += [
        "--seed=1",
        "--max-examples=25",
        "--phases=examples,fuzzing",
        "--generation-database=none",
        "--no-color",
    ]
    (shipped.folder / "schemathesis.toml").write_text(FUZZING)
    before = len(log_lines(shipped))
    result = subprocess.run(command, cwd=shipped.folder, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
    # Most made-up reading options are refused before a model is reached.
    reached = {line.get("route") for line in log_lines(shipped)[before:] if line.get("model") == "iris"}
    assert reached >= {"/predict", "/decision_function", "/evaluate", "/support_vectors"}
