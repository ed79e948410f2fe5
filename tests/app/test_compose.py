"""The commands and variables of docker-compose.yml and the Dockerfile, run as plain processes."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import yaml

from tests import backends
from tests.app.jobs.cluster import small_csv
from tests.servers import environment, eventually, free_port

ROOT = Path(__file__).parents[2]
SECRETS = {"SVMSERVE_ADMIN_KEY": "admin-key", "POSTGRES_PASSWORD": "password"}


def test_compose_accepts_the_file_only_with_an_admin_key(tmp_path):
    if not (program := shutil.which("docker-compose")):
        pytest.skip("docker-compose is not installed")
    command = [
        program,
        "--project-directory",
        tmp_path,
        "-f",
        ROOT / "docker-compose.yml",
        "config",
        "--format",
        "json",
    ]
    services = json.loads(subprocess.check_output(command, env=environment() | SECRETS))["services"]
    assert services["api"]["environment"]["SVMSERVE_ADMIN_KEY"] == "admin-key"
    assert not {"ports", "container_name"} & services["worker"].keys(), "these would stop --scale worker=3"
    refusal = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert refusal.returncode and "run make up" in refusal.stderr


def test_its_commands_serve_iris_and_train_on_three_workers(tmp_path):
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    health_check = json.loads(
        re.search(r"HEALTHCHECK.*?CMD (\[.*?\])\n", (ROOT / "Dockerfile").read_text(), re.DOTALL)[1]
    )
    shutil.copytree(ROOT / "models/iris", tmp_path / "models/iris")
    port = free_port()

    def here(command):
        """Only the addresses change: this test stays on loopback."""
        program, *arguments = [word.replace("0.0.0.0", "127.0.0.1").replace("8000", str(port)) for word in command]
        return [Path(sys.executable).with_name(program), *arguments]

    with backends.postgres() as database, ExitStack() as stack:
        url = database.new_database()

        def start(service):
            variables = {
                name: re.sub(r"\$\{(\w+):[^}]*\}", lambda match: SECRETS.get(match[1], ""), value)
                for name, value in services[service]["environment"].items()
            }
            assert variables["SVMSERVE_DATABASE_URL"] == "postgresql://svmserve:password@database/svmserve"
            variables = environment(job_priority="normal") | variables | {"SVMSERVE_DATABASE_URL": url}
            process = stack.enter_context(
                subprocess.Popen(here(services[service]["command"]), cwd=tmp_path, env=variables)
            )
            stack.callback(process.kill)
            return process

        def healthy():
            return subprocess.run(here(health_check), stderr=subprocess.DEVNULL).returncode == 0

        assert not healthy()
        processes = [start(service) for service in ("api", "worker", "worker", "worker")]
        eventually(healthy, 120)
        http = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=150, trust_env=False))
        flower = {"instances": [[5.1, 3.5, 1.4, 0.2]]}
        assert http.post("/predict", json=flower).status_code == 401
        http.headers["Authorization"] = "Bearer admin-key"
        assert http.post("/predict", json=flower).json()["predictions"] == ["setosa"]
        eventually(lambda: re.search(r"^svmserve_\w*workers\w* 3", http.get("/metrics").text, re.MULTILINE))
        job = http.post("/train?model=m&wait=120", data={"target": "y"}, files={"file": ("data.csv", small_csv())})
        assert job.json()["status"] == "succeeded", job.text
        assert http.post("/predict?model=m", json={"instances": [[0.0]]}).json()["predictions"] == ["yes"]
        for process in processes:
            process.terminate()
        assert [process.wait(40) for process in processes] == [0] * 4
