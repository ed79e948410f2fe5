"""Worker processes and data for the tests of jobs."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from tests.servers import environment, eventually

# A fit of pure noise at this cost and tolerance runs until its max_time.
ENDLESS = {"target": "y", "C": 1e9, "gamma": 0.02, "tol": 1e-9, "validation": False}


def small_csv(label="yes"):
    """A model trained on it answers `label` for x = 0."""
    return (
        "x,y\n" + "".join(f"{i % 2 * 5 + i * 0.37 % 1:.3f},{'other' if i % 2 else label}\n" for i in range(40))
    ).encode()


def noise_csv(rows=5000):
    values = np.random.default_rng(0).normal(size=(rows, 6))
    return ("a,b,c,d,e,y\n" + "".join(f"{','.join(map(str, row[:5]))},{row[5] > 0}\n" for row in values)).encode()


def running(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def descendant(pid, module):
    """The process under `pid` that runs `module`, once there is one."""

    def find():
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if module in process.cmdline() and running(process):
                    return process
        return None

    return eventually(find, what=module)


class Worker:
    def __init__(self, folder, **settings):
        self.folder, self.env = Path(folder), environment(**settings)
        self.log = self.folder / "workers.log"
        self.process = None

    def start(self):
        call = "from svmserve import settings; import svmserve.jobs.worker as w; w.run_worker(settings.Settings())"
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", call], cwd=self.folder, env=self.env, stdout=log, stderr=log
            )
        return self

    def child(self):
        return descendant(self.process.pid, "svmserve.jobs.child")

    def lines(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def stop(self):
        self.process.terminate()
        try:
            return self.process.wait(30)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
