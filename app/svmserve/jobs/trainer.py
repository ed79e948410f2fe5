"""The worker process that `svmserve serve` runs beside the API."""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from svmserve.settings import Settings

logger = logging.getLogger(__name__)

STOP_SECONDS = 8


@contextmanager
def trainer(settings: Settings) -> Iterator[None]:
    """Keep one worker running for the length of the block. It also stops if this process is killed."""
    stop = threading.Event()
    thread = threading.Thread(target=_supervise, args=(settings, stop), name="trainer", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _supervise(settings: Settings, stop: threading.Event) -> None:
    pause = 0.25
    while not stop.is_set():
        began = time.monotonic()
        status = _run_once(settings, stop)
        if not stop.is_set():
            pause = 0.5 if time.monotonic() - began > 30 else min(30.0, 2 * pause)
            logger.error("the training worker ended with status %d; starting another in %g s", status, pause)
            stop.wait(pause)


def _run_once(settings: Settings, stop: threading.Event) -> int:
    # -P keeps a module in the working directory from shadowing one of ours.
    # In a group of its own, the worker is spared a terminal's Ctrl-C, and stops when its input closes.
    command = [sys.executable, "-P", "-m", "svmserve.jobs.worker"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, process_group=0) as worker:
        assert worker.stdin is not None
        with suppress(BrokenPipeError):
            worker.stdin.write(settings.for_child() + b"\n")
        while worker.poll() is None and not stop.wait(0.25):
            pass
        worker.stdin.close()
        try:
            return worker.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            worker.kill()
            return worker.wait()
