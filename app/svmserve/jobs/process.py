"""The worker's hold on its fitting child: started ahead of need, watched for time and memory, killed at will."""

import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path

import psutil

from svmcore.resources import memory_bytes
from svmserve import processes
from svmserve.jobs.job import COMPILING, Message, Order, Outcome
from svmserve.records import JobProgress
from svmserve.settings import MIB, Settings
from svmserve.storage import disk_errors

# A child that holds more than this after a job is replaced, which gives the memory back.
KEEP_BELOW = 768 * MIB
# Imports and the first compilation happen before a job's own clock starts.
START_SECONDS = 900


class Crashed(Exception):
    """The child died without an outcome."""


class FitProcess:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._memory_limit = settings.job_memory_bytes or int(0.8 * memory_bytes())
        self.progress = JobProgress(stage="starting", fraction=0.0)
        self._killing = threading.Lock()
        with disk_errors(tempfile.gettempdir()):
            self._scratch = tempfile.mkdtemp(prefix=f"svmserve-fit-{os.getpid()}-")
        self._connection, theirs = Pipe()
        with theirs:
            # -P keeps a module in the working directory from shadowing one of ours.
            # A new session is spared a terminal's Ctrl-C, and its CPU time does not count against the server's.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "svmserve.jobs.child", str(theirs.fileno()), self._scratch],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                env={**os.environ, "TMPDIR": self._scratch, "SVMCORE_MEMORY_BYTES": str(int(self._memory_limit))},
            )
        if settings.job_priority == "idle":
            processes.run_when_idle(self._process.pid)
        else:
            processes.run_in_background(self._process.pid)
        with suppress(OSError):
            self._connection.send_bytes(settings.for_child())

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, order: Order) -> Outcome:
        """Block until the job ends or passes a limit. Raises Crashed if the child dies, `kill` included."""
        self.progress = JobProgress(stage="starting", fraction=0.0)
        max_time = order.request.options.get("max_time", self._settings.job_max_time)
        seconds = max_time + self._settings.job_grace_seconds
        give_up, deadline = time.monotonic() + START_SECONDS, math.inf
        try:
            self._connection.send_bytes(order.model_dump_json().encode())
            while True:
                if self._connection.poll(0.05):
                    message = Message.model_validate_json(self._connection.recv_bytes())
                    if message.outcome:
                        if processes.resident(self._process.pid) > KEEP_BELOW:
                            self.kill()
                        return message.outcome
                    self.progress = message.progress or self.progress
                    if self.progress.stage != COMPILING:
                        give_up = deadline = min(deadline, time.monotonic() + seconds)
                if processes.resident(self._process.pid) > self._memory_limit:
                    return self._stop(
                        f"the job needed more than its {self._memory_limit // MIB} MiB of memory: "
                        "use fewer rows or columns, or raise SVMSERVE_JOB_MEMORY_BYTES"
                    )
                if time.monotonic() > give_up:
                    return self._stop(
                        f'the job was stopped at "{self.progress.stage}", past its time limit of {max_time:g} s: '
                        "raise max_time, or use less data"
                    )
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            self.kill()
            raise Crashed(f"the fitting process {processes.cause_of_death(self._process.returncode)}") from None

    def kill(self) -> None:
        """May be called from any thread, and more than once."""
        with self._killing:
            self._process.kill()
            self._process.wait()
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _stop(self, why: str) -> Outcome:
        self.kill()
        return Outcome(error=why)


def sweep_scratch() -> None:
    """Remove the temporary folders of workers that were killed together with their child."""
    for folder in Path(tempfile.gettempdir()).glob("svmserve-fit-*"):
        if (match := re.match(r"svmserve-fit-(\d{1,9})-", folder.name)) and not psutil.pid_exists(int(match[1])):
            shutil.rmtree(folder, ignore_errors=True)
