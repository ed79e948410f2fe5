"""The image, run as containers and from the Kubernetes manifests: `make test-containers`.

The containers share the database's network, which has only its loopback, and are reached with `exec`.
"""

import base64
import json
import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import kubernetes_validate
import pandas as pd
import pytest
import yaml

from tests import backends
from tests.app.jobs.cluster import ENDLESS, noise_csv
from tests.servers import eventually

ROOT = Path(__file__).parents[2]
ENGINE, IMAGE = os.environ.get("ENGINE", "docker"), os.environ.get("IMAGE", "localhost/svmserve:test")
POSTGRES = os.environ.get("POSTGRES_IMAGE", "docker.io/library/postgres:17-alpine")
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
SECRETS = {
    "SVMSERVE_ADMIN_KEY": "key",
    "SVMSERVE_DATABASE_URL": "postgresql://svmserve:password@127.0.0.1/svmserve",
    "SVMSERVE_WORKER_TIMEOUT": "4",
}
CHURN = (ROOT / "examples/churn.csv").read_bytes()
CUSTOMER = {"plan": "basic", "months": 3, "bill": 25, "calls": 4}
ASK = """
import httpx, json, sys
method, path, request = json.loads(sys.argv[1])
request |= {"files": {"file": ("data", sys.stdin.buffer.read())}} if "data" in request else {}
request["headers"] = {"Authorization": "Bearer key"}
answer = httpx.request(method, "http://127.0.0.1:8000" + path, timeout=200, trust_env=False, **request)
print(answer.text)
sys.exit(not answer.is_success)
"""

pytestmark = pytest.mark.timeout(900)


def engine(*arguments, content=b"", check=True):
    """What the command printed; None if it failed and `check` is off."""
    done = subprocess.run([ENGINE, *map(str, arguments)], input=content, capture_output=True)
    assert not (check and done.returncode), (done.stdout + done.stderr).decode()[-3000:]
    return None if done.returncode else done.stdout.decode()


def ask(container, method, path, file=b"", check=True, **request):
    text = engine(
        "exec", "-i", container, "python", "-c", ASK, json.dumps([method, path, request]), content=file, check=check
    )
    return text if text is None or path == "/metrics" else json.loads(text)


class Site:
    def __init__(self, stack):
        self.stack, self.prefix = stack, f"svmserve-test-{secrets.token_hex(3)}"
        self.database = f"{self.prefix}-database"
        stack.callback(
            engine, "volume", "rm", "-f", *(f"{self.prefix}-{name}" for name in ("rows", "models", "var")), check=False
        )

    def start_database(self):
        options = ["-e", "POSTGRES_USER=svmserve", "-e", "POSTGRES_PASSWORD=password", "--network=none"]
        self._run("database", *options, "-v", f"{self.prefix}-rows:/var/lib/postgresql/data", POSTGRES)
        check = COMPOSE["database"]["healthcheck"]["test"][1:]
        eventually(lambda: engine("exec", self.database, *check, check=False), 120, "PostgreSQL")

    def start(self, name, service):
        options = [f"--env={variable}={value}" for variable, value in SECRETS.items()]
        options += [f"--volume={self.prefix}-{volume}" for volume in COMPOSE[service]["volumes"]]
        return self.beside_database(name, "--init", *options, IMAGE, *COMPOSE[service]["command"])

    def beside_database(self, name, *arguments):
        return self._run(name, f"--network=container:{self.database}", *arguments)

    def _run(self, name, *arguments):
        self.stack.callback(engine, "rm", "-f", container := f"{self.prefix}-{name}", check=False)
        self.stack.callback(engine, "stop", "--time=2", container, check=False)
        engine("run", "--detach", "--name", container, *arguments)
        return container


@pytest.fixture
def site():
    with ExitStack() as stack:
        site = Site(stack)
        site.start_database()
        yield site


def wait_for_workers(api, count):
    eventually(lambda: ask(api, "GET", "/ready", check=False), 180, "the API")
    eventually(lambda: f"svmserve_training_workers {count}" in ask(api, "GET", "/metrics"), 180, "the workers")


def train_and_score(api):
    job = ask(api, "POST", "/train?model=churn&wait=180", CHURN, data={"target": "churn"})
    assert (job["status"], job["live"]) == ("succeeded", True), job
    assert ask(api, "POST", "/predict?model=churn", json=[CUSTOMER])["predictions"] == ["yes"]
    return job


def test_containers_train_score_outlive_a_worker_and_keep_their_data(site):
    api = site.start("api", "api")
    workers = [site.start(f"worker{number}", "worker") for number in (1, 2)]
    wait_for_workers(api, 2)
    assert ask(api, "POST", "/predict", json=[[5.1, 3.5, 1.4, 0.2]])["predictions"] == ["setosa"]
    first = train_and_score(api)

    job = ask(api, "POST", "/train?model=long", noise_csv(), data=ENDLESS | {"max_time": 12})["id"]
    holder = eventually(lambda: [name for name in workers if job in logs(name)])[0]
    engine("kill", holder)
    assert ask(api, "GET", f"/jobs/{job}?wait=180")["status"] == "succeeded"
    (other,) = set(workers) - {holder}
    assert job in logs(other)
    assert [version["job"] for version in ask(api, "GET", "/models/long")["versions"]] == [job]

    engine("stop", "--time=40", api, other)
    assert [engine("inspect", "--format={{.State.ExitCode}}", name).strip() for name in (api, other)] == ["0", "0"]
    engine("rm", api, *workers)
    engine("stop", site.database)
    engine("rm", site.database)
    site.start_database()
    api = site.start("api", "api")
    wait_for_workers(api, 0)
    assert ask(api, "GET", f"/jobs/{first['id']}") == first
    assert [ask(api, "GET", f"/models/{name}/monitor")["rows"] for name in ("iris", "churn")] == [1, 1]
    assert ask(api, "POST", "/predict?model=churn", json=[CUSTOMER])["predictions"] == ["yes"]


def logs(container):
    return subprocess.run([ENGINE, "logs", container], capture_output=True, text=True).stderr


def test_the_image_reads_every_format_and_draws_every_page(tmp_path):
    """Files were removed from it, so each library that is loaded late is loaded here."""
    frame = pd.read_csv(ROOT / "examples/churn.csv")
    frame.to_parquet(tmp_path / "churn.parquet")
    frame.to_excel(tmp_path / "churn.xlsx", index=False)
    tmp_path.chmod(0o755)
    train = "svmserve train /in/churn.{} --model m --target churn {}"
    steps = [train.format("parquet", "--tune --probability"), train.format("xlsx", ""), "svmserve report --model m"]
    steps.append("python -c 'import svmcore.interchange; from svmcore import SVC; SVC().fit([[0], [1]], [0, 1])'")
    engine("run", "--rm", "--network=none", f"--volume={tmp_path}:/in:ro", IMAGE, "sh", "-ec", "\n".join(steps))


def manifests():
    paths = [ROOT / "deploy/secret.example.yaml", *sorted(ROOT.glob("deploy/kubernetes/*.yaml"))]
    return [document for path in paths for document in yaml.safe_load_all(path.read_text())]


def test_the_manifests_follow_the_kubernetes_schema():
    for document in manifests():
        kubernetes_validate.validate(document, kubernetes_validate.latest_version(), strict=True)


@pytest.mark.skipif(ENGINE != "podman" or not shutil.which("weed"), reason="it needs podman and SeaweedFS")
def test_the_manifests_run_with_a_read_only_root(site, tmp_path):
    arguments = backends.seaweed_arguments(tmp_path, 8333)
    mounts = [f"--volume={tmp_path}:{tmp_path}", f"--volume={os.path.realpath(shutil.which('weed'))}:/weed:ro"]
    store = site.beside_database("s3", *mounts, "--user=0", "--no-healthcheck", IMAGE, "/weed", *arguments)
    given = dict(argument.partition("=")[::2] for argument in arguments)
    master = f"-master=127.0.0.1:{given['-master.port']}.{given['-master.port.grpc']}"
    shell, making = (
        ["exec", "-i", store, "timeout", "10", "/weed", "shell", master],
        b"s3.bucket.create -name my-bucket",
    )
    eventually(lambda: "created bucket" in (engine(*shell, content=making + b"\n", check=False) or ""), 40, "a bucket")

    _, *documents = manifests()
    secret = SECRETS | {"AWS_ENDPOINT_URL": "http://127.0.0.1:8333"}
    secret |= {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
    # podman 4 takes a Secret only in this form of its own.
    encoded = {name: base64.b64encode(value.encode()).decode() for name, value in secret.items()}
    engine("secret", "create", "svmserve", "-", content=json.dumps(encoded).encode())
    deployments = [document for document in documents if document["kind"] == "Deployment"]
    for deployment in deployments:
        deployment["spec"]["replicas"] = 1  # here they share one network, and so one port
    (played := tmp_path / "all.yaml").write_text(yaml.safe_dump_all(documents).replace("svmserve:latest", IMAGE))
    site.stack.callback(engine, "secret", "rm", "svmserve", check=False)
    site.stack.callback(engine, "volume", "rm", "api-tmp", "worker-tmp", check=False)
    site.stack.callback(engine, "kube", "down", played, check=False)
    pid = engine("inspect", "--format={{.State.Pid}}", site.database).strip()
    # A pod cannot join a container's network, so podman runs inside it and takes it for the host's.
    subprocess.run(
        ["nsenter", f"--net=/proc/{pid}/ns/net", ENGINE, "kube", "play", "--network=host", played], check=True
    )

    names = engine("ps", "--format={{.Names}}").split()
    api, worker = (
        next(name for name in names if name.startswith(f"svmserve-{role}-") and name.endswith(role))
        for role in ("api", "worker")
    )
    # A command run in a pod would get this machine's own network, so requests come from the store's container.
    wait_for_workers(store, 1)
    train_and_score(store)
    listing = b"fs.ls /buckets/my-bucket/models/churn/monitor\n"
    eventually(lambda: ".json" in (engine(*shell, content=listing, check=False) or ""), 40, "the monitor's counts")
    for container, deployment in zip((api, worker), deployments, strict=True):
        assert engine("exec", container, "touch", "/data/x", check=False) is None
        for kind in ("livenessProbe", "readinessProbe"):
            probe = deployment["spec"]["template"]["spec"]["containers"][0][kind]
            if "exec" in probe:
                engine("exec", container, *probe["exec"]["command"])
            else:
                ask(store, "GET", probe["httpGet"]["path"])
