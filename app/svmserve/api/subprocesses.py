"""Processes for a request's heavy work. Unlike a thread, one holds no GIL of the server's, and can be killed.

A process is started when work first needs it, and ends when it has been idle for a while or its server is gone.
It takes pickled calls from that server alone, over a private socket.
"""

import asyncio
import logging
import os
import signal
import subprocess
import sys
import threading
import traceback
import weakref
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from time import monotonic, sleep
from typing import Any, NamedTuple, TypeVar

from svmcore.errors import InputError
from svmserve import processes
from svmserve.api import memory
from svmserve.errors import OutOfMemory, ServiceError
from svmserve.logs import configure_logging
from svmserve.records import Version
from svmserve.registry import Loaded, Registry
from svmserve.scoring.effort import MODERATE_BYTES
from svmserve.settings import MIB, Settings

T = TypeVar("T")
logger = logging.getLogger("svmserve.api.subprocesses")

IDLE_SECONDS = 600
WATCH_SECONDS = 0.02
# It shares its server's session, and so its share of the CPU. This lets the event loop go first.
NICENESS = 10
# A process that holds more than this beside its model after its work is replaced, which gives the memory back.
KEEP_BELOW = 512 * MIB


class _Stored(NamedTuple):
    """Sent in place of a large model, whose pickling would hold the server's GIL and take a few copies of it."""

    settings: Settings
    name: str
    record: Version

    def load(self) -> Loaded:
        try:
            return Loaded(self.name, self.record.version, Registry(self.settings).load(self.name, self.record))
        except ServiceError:
            raise _NotStored from None


class _NotStored(ServiceError):
    """A subprocess could not read a model that its server holds."""


class Subprocesses:
    """At most `count` calls run at once, and the rest wait their turn."""

    def __init__(self, settings: Settings, count: int) -> None:
        self._settings = settings
        self._threads = ThreadPoolExecutor(count, thread_name_prefix="subprocess")
        self._idle: list[_Subprocess] = []
        self._lock = threading.Lock()

    async def run(self, memory_limit: int, function: Callable[..., T], *arguments: Any) -> T:
        """Cancelling it stops the work. A `Loaded` argument is sent only to a process that does not hold it."""
        abandoned = threading.Event()
        try:
            job = self._threads.submit(self._run, function, arguments, memory_limit, abandoned)
            result: T = await asyncio.wrap_future(job)
            return result
        finally:
            abandoned.set()

    def wait_for(self, memory_limit: int, function: Callable[..., T], *arguments: Any) -> T:
        """As `run`, from a thread, for work that is worth finishing whoever leaves."""
        result: T = self._threads.submit(self._run, function, arguments, memory_limit, threading.Event()).result()
        return result

    def end_idle(self, seconds: float = IDLE_SECONDS) -> None:
        with self._lock:
            old = [process for process in self._idle if monotonic() - process.last_used >= seconds]
            self._idle = [process for process in self._idle if process not in old]
        for process in old:
            process.kill()

    def _run(self, function: Callable[..., Any], arguments: tuple[Any, ...], limit: int, stop: threading.Event) -> Any:
        process = self._take()
        try:
            result, error = process.call(function, arguments, limit, stop, self._by_name)
            if isinstance(error, _NotStored):
                # A loaded model is served through an outage of the store.
                result, error = process.call(function, arguments, limit, stop, lambda loaded: loaded)
        except BaseException:
            process.kill()
            raise
        if processes.resident(process.pid) > KEEP_BELOW + 2 * process.model_bytes:
            process.kill()
        else:
            with self._lock:
                self._idle.append(process)
        if error:
            raise error
        return result

    def _by_name(self, loaded: Loaded) -> Loaded | _Stored:
        record = loaded.record
        return _Stored(self._settings, loaded.name, record) if record and record.size > MODERATE_BYTES else loaded

    def _take(self) -> "_Subprocess":
        with self._lock:
            while self._idle:
                if (process := self._idle.pop()).alive:
                    return process
                process.kill()
        return _Subprocess()


class _Subprocess:
    def __init__(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            # -P keeps a module in the working directory from shadowing one of ours.
            # In a group of its own it is spared a terminal's Ctrl-C, so a request in flight can finish.
            command = [sys.executable, "-P", "-c", f"from {__name__} import main; main({theirs.fileno()})"]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], process_group=0
            )
        self.pid, self.last_used = self._process.pid, monotonic()
        processes.run_in_background(self.pid, NICENESS)
        self._held: weakref.WeakSet[Loaded] = weakref.WeakSet()
        self.model_bytes = 0

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(
        self,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        limit: int,
        stop: threading.Event,
        as_sent: Callable[[Loaded], Loaded | _Stored],
    ) -> tuple[Any, Exception | None]:
        sent, earlier = list(arguments), self.model_bytes
        for at, value in enumerate(arguments):
            if isinstance(value, Loaded):
                sent[at] = ... if value in self._held else as_sent(value)
                self._held, self.model_bytes = weakref.WeakSet([value]), value.model.nbytes
        # A model is there three times over while it is unpacked.
        allowed = limit + 3 * max(earlier, self.model_bytes)
        try:
            self._connection.send((function, sent))
            while not self._connection.poll(WATCH_SECONDS):
                if stop.is_set():
                    raise CancelledError
                if processes.resident(self.pid) > allowed:
                    raise _out_of_memory(limit)
            result, error = self._connection.recv()
        except (EOFError, OSError):
            self.kill()
            logger.error("a request's process %s", processes.cause_of_death(self._process.returncode))
            raise ChildProcessError from None
        self.last_used = monotonic()
        if isinstance(error, (_NotStored, MemoryError, ChildProcessError)):
            self._held.clear()  # it may have failed while it loaded the model
        return result, _out_of_memory(limit) if isinstance(error, MemoryError) else error

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._connection.close()


def _out_of_memory(limit: int) -> OutOfMemory:
    return OutOfMemory(
        f"this request needs more than the limit of {limit // MIB:,} MiB of memory: "
        "send fewer rows at a time, or raise SVMSERVE_REQUEST_MEMORY_BYTES"
    )


def _outcome(function: Callable[..., Any], arguments: list[Any], held: list[Loaded]) -> tuple[Any, Exception | None]:
    """`held` has the model that was sent last, for which an ellipsis stands."""
    try:
        for at, value in enumerate(arguments):
            if isinstance(value, (Loaded, _Stored)):
                held.clear()
                held.append(value if isinstance(value, Loaded) else value.load())
            if value is ... or isinstance(value, _Stored):
                arguments[at] = held[0]
        return function(*arguments), None
    except (InputError, ServiceError, OSError) as error:
        return None, error.with_traceback(None)
    except MemoryError:
        return None, MemoryError()
    except Exception as error:
        # The message may quote the user's rows, so only the type and the frames are logged.
        logger.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        return None, ChildProcessError()


def _follow(server: int) -> None:
    """End with the server, even in the middle of long work."""
    while os.getppid() == server:
        sleep(1)
    os._exit(0)


def main(descriptor: int) -> None:
    # A service manager signals every process of the unit, and the server still has requests to finish.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_follow, args=(os.getppid(),), daemon=True).start()
    processes.be_first_out_of_memory()
    configure_logging()
    memory.start_lean()
    connection, held = Connection(descriptor), list[Loaded]()
    with suppress(EOFError, OSError):
        while True:
            function, arguments = connection.recv()
            outcome = _outcome(function, arguments, held)
            del arguments
            memory.give_back()
            connection.send(outcome)
            del outcome
