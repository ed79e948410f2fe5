"""A real server process on a free loopback port."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(**settings):
    """This process's environment with only these SVMSERVE_* settings, given by their lower-case names."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SVMSERVE_")}
    return inherited | {f"SVMSERVE_{name.upper()}": str(value) for name, value in settings.items()}


def eventually(check, seconds=60, what="the condition"):
    """The first true value of `check()`."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain for {what}"
        time.sleep(0.02)
    return value


class Server:
    """It runs in `folder`, so by default its models are in `folder/models`. It can be started again once ended."""

    def __init__(self, folder, workers=1, trainer=True, env=None, **settings):
        self.folder = Path(folder)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = self.folder / f"server-{self.port}.log"
        self.env = environment(**settings) | (env or {})
        call = f"from svmserve.serving import serve; serve('127.0.0.1', {self.port}, {workers}, {trainer})"
        self.command = [sys.executable, "-P", "-c", call]
        self.key = settings.get("admin_key", "").partition(",")[0]
        self.process = self.http = None

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, env=self.env, stdout=log, stderr=log, start_new_session=True
            )
        self.http = self.client(self.key)
        try:
            eventually(self._ready, 120, "the server to be ready")
        except BaseException:
            self.kill()
            raise
        return self

    def client(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=150, trust_env=False, verify=False)

    def _ready(self):
        assert self.process.poll() is None, f"the server ended:\n{self.log.read_text()}"
        with suppress(httpx.TransportError):
            return self.http.get("/ready").status_code == 200

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True) if self.process.poll() is None else []

    def stop(self):
        """SIGTERM, and wait for the end. Returns the exit status."""
        self.process.send_signal(signal.SIGTERM)
        try:
            return self.process.wait(40)
        finally:
            self.kill()

    def kill(self):
        """SIGKILL for the server and for every process it started."""
        for child in self.descendants():
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.process.kill()
        self.process.wait()
        self.http.close()

    def train(self, model, file=None, **options):
        """Train from a file, or from `instances` and `targets` among the options. Returns the job that succeeded."""
        query = {"model": model, "wait": 120}
        if file is None:
            response = self.http.post("/train", params=query, json=options)
        else:
            with Path(file).open("rb") as content:
                response = self.http.post("/train", params=query, data=options, files={"file": content})
        assert response.status_code == 200, response.text
        assert response.json()["status"] == "succeeded", response.text
        return response.json()

    def upload(self, name, model, promote=False):
        """Publish a `svmcore.Model`. Returns its version number. `promote` is forced."""
        query = {"promote": promote, "force": promote}
        response = self.http.post(f"/models/{name}/versions", params=query, content=model.to_bytes())
        assert response.status_code == 201, response.text
        return response.json()["version"]


@contextmanager
def serve(folder, workers=1, trainer=True, env=None, **settings):
    server = Server(folder, workers, trainer, env, **settings).start()
    try:
        yield server
    finally:
        server.stop()
