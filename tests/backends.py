"""A private PostgreSQL cluster and a private S3 server, both on loopback."""

import logging
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psycopg
import pytest

from tests.servers import eventually, free_port


class Postgres:
    def __init__(self, programs, folder):
        self.programs, self.data, self.port = programs, folder / "data", free_port()
        # PostgreSQL refuses to run as root.
        self.options = {"cwd": folder, "user": "postgres" if os.geteuid() == 0 else None}
        if self.options["user"]:
            shutil.chown(folder, "postgres")
        initdb = [programs / "initdb", "-D", self.data, "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **self.options)

    def start(self):
        command = [self.programs / "postgres", "-D", self.data, "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.process = subprocess.Popen([*command, "-c", "fsync=off"], stderr=subprocess.DEVNULL, **self.options)
        eventually(self._answers, what="PostgreSQL")

    def crash(self):
        """Stop with no checkpoint and no goodbye to clients."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(30)

    def url(self, database):
        return f"postgresql://test@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"jobs_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _answers(self):
        assert self.process.poll() is None, "PostgreSQL ended"
        with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres")):
            return True


@contextmanager
def postgres():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        pytest.skip("PostgreSQL is not installed: apt-get install postgresql")
    with tempfile.TemporaryDirectory() as folder:
        cluster = Postgres(found[-1].parent, Path(folder))
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.crash()


class S3:
    """moto, which keeps its objects while stopped. It takes one request at a time: its conditional put has no lock."""

    def __init__(self):
        from moto.server import create_backend_app

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.app, self.port = create_backend_app("s3"), free_port()
        self.endpoint = f"http://127.0.0.1:{self.port}"

    def start(self):
        from werkzeug.serving import make_server

        self.server = make_server("127.0.0.1", self.port, self.app)
        self.thread = threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True)
        self.thread.start()

    def stop(self):
        if self.thread.is_alive():
            self.server.shutdown()
            self.thread.join()

    def new_bucket(self):
        name = f"bucket-{secrets.token_hex(4)}"
        httpx.put(f"{self.endpoint}/{name}", trust_env=False, verify=False).raise_for_status()
        return f"s3://{name}"


@contextmanager
def s3():
    """Meanwhile this process and its children have dummy keys, and every AWS address points at this server."""
    server = S3()
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.upper().startswith("AWS_") or name.upper().endswith("_PROXY"):
                patch.delenv(name)
        for name, value in {
            "ACCESS_KEY_ID": "test",
            "SECRET_ACCESS_KEY": "test",
            "REGION": "us-east-1",
            "ENDPOINT_URL": server.endpoint,
            "METADATA_ENDPOINT": server.endpoint,
            "EC2_METADATA_DISABLED": "true",
        }.items():
            patch.setenv(f"AWS_{name}", value)
        server.start()
        try:
            yield server
        finally:
            server.stop()
