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


def operations(http):
    """In the page's order."""
    paths = http.get("/openapi.json").json()["paths"]
    found = [(path, method, operation) for path, item in paths.items() for method, operation in item.items()]
    return sorted(found, key=lambda route: route[2]["x-order"])


def test_from_top_to_bottom_each_example_works_or_says_what_it_needs(shipped):
    http, job, refused = shipped.http, None, set()
    for path, method, operation in operations(http):
        content = operation.get("requestBody", {"content": {None: {"example": None}}})["content"]
        if not (examples := [name for name, media in content.items() if "example" in media]):
            assert "It needs a file" in operation["description"], path
        for media_type in examples:
            response = run_example(http, path, method, operation, media_type, **({"id": job} if "{id}" in path else {}))
            assert str(response.status_code) in operation["responses"]
            if not response.is_success:
                assert "It needs" in operation.get("description", ""), f"{method} {path}: {response.text}"
                refused.add(operation["operationId"])
            elif path == "/train":
                job = response.json()["id"]
                assert http.get(f"/jobs/{job}?wait=120").json()["status"] == "succeeded"
            elif path == "/predict":
                own = run_example(http, path, method, operation, media_type, model="example")
                assert response.json()["predictions"] == own.json()["predictions"] == ["setosa", "virginica"]
            elif path == "/support_vectors":
                assert len(response.json()["vectors"]) == 3
    # Feedback needs a prediction log, and each of the others a second version.
    assert refused == {"roll_back", "set_canary", "end_canary", "delete_version", "feedback"}
    assert [event["action"] for event in http.get("/models/iris").json()["history"]] == ["publish"]


def test_every_route_parameter_and_option_is_described_and_none_is_asked_for_twice(shipped):
    for path, _, operation in operations(shipped.http):
        assert not operation["summary"].istitle(), f"{path} has no docstring"
        form = operation.get("requestBody", {}).get("content", {}).get("multipart/form-data")
        asked = [(parameter["name"], parameter) for parameter in operation.get("parameters", ())]
        asked += form["schema"]["properties"].items() if form else ()
        assert len(dict(asked)) == len(asked), path
        assert [name for name, one in asked if not one.get("description")] == [], path


@pytest.mark.slow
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
