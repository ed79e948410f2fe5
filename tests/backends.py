"""A private PostgreSQL cluster and a private S3 server, both on loopback."""

import json
import logging
import os
import secrets
import select
import shutil
import signal
import socket
import socketserver
import subprocess
import tempfile
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import boto3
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


class Relay:
    """Passes TCP connections on to a port. `tamper` sees each piece that a client sends, and may answer it."""

    def __init__(self, target):
        self.target, self.port, self.tamper, self.server = target, free_port(), lambda piece: None, None

    def start(self):
        relay, self.open = self, []

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                with suppress(OSError), socket.create_connection(("127.0.0.1", relay.target)) as far:
                    relay.open.append(near := self.request)
                    for end in (near, far):
                        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    while piece := (ready := select.select([near, far], [], [])[0][0]).recv(65536):
                        if ready is near and (answer := relay.tamper(piece)):
                            return near.sendall(answer)
                        (far if ready is near else near).sendall(piece)
                return None

        class Server(socketserver.ThreadingTCPServer):
            allow_reuse_address, daemon_threads, request_queue_size = True, True, 128

        self.server = Server(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        if self.server:
            self.server.shutdown()
            self.server.server_close()
            self.server = None
            for connection in self.open:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)


class S3(Relay):
    """An S3 server behind a relay, so it keeps its objects while it is stopped."""

    @property
    def endpoint(self):
        return f"http://127.0.0.1:{self.port}"

    def new_bucket(self):
        name = f"bucket-{secrets.token_hex(4)}"
        keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test", "region_name": "us-east-1"}
        with closing(boto3.client("s3", endpoint_url=self.endpoint, **keys)) as client:
            client.create_bucket(Bucket=name)
        return f"s3://{name}"


def seaweed_arguments(folder, port):
    """For `weed`, on loopback. The key `test` may do everything, and `reader` may only read."""
    rights = {"test": ["Admin", "Read", "List", "Write"], "reader": ["Read", "List"]}
    identities = [
        {"name": key, "credentials": [{"accessKey": key, "secretKey": "test"}], "actions": actions}
        for key, actions in rights.items()
    ]
    Path(folder, "s3.json").write_text(json.dumps({"identities": identities}))
    ports = [f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    return [
        *("server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", *ports),
        *("-master.volumeSizeLimitMB=64", "-volume.max=500", "-master.peers=none", "-s3", "-s3.port.iceberg=0"),
        *(f"-s3.port={port}", f"-s3.port.grpc={free_port()}", f"-s3.config={folder}/s3.json"),
        *(f"-{part}.localSocket={folder}/{part}.sock" for part in ("filer", "s3")),
    ]


@contextmanager
def _seaweed(port):
    def answers():
        assert process.poll() is None, "SeaweedFS ended"
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/status", trust_env=False, verify=False).is_success

    with tempfile.TemporaryDirectory() as folder:
        command = ["weed", *seaweed_arguments(folder, port)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                eventually(answers, what="SeaweedFS")
                yield
            finally:
                process.kill()


@contextmanager
def _moto(port):
    """It takes one request at a time, because its conditional put has no lock."""
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", port, create_backend_app("s3"))
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()


@contextmanager
def s3():
    """SeaweedFS if `weed` is installed, and else the mock, moto.

    Meanwhile this process and its children have dummy keys, and every AWS address points at this server.
    """
    server = S3(free_port())
    with pytest.MonkeyPatch.context() as patch, (_seaweed if shutil.which("weed") else _moto)(server.target):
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
