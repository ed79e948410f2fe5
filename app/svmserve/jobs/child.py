"""The process that fits and publishes, one job at a time. A crash or a memory blow-up here costs the worker nothing.

It talks to its worker over one socket, in JSON: settings, then an `Order` per job come in; a `Message` goes out
for each step of progress and for the outcome. It exits at once when the socket closes.
"""

import json
import logging
import os
import queue
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from svmcore.errors import InputError
from svmcore.kernels.compiling import on_compile
from svmcore.spec import TrainSpec
from svmserve import processes
from svmserve.errors import Damaged, Misconfigured, NotFound, Revoked, ServiceError, Unavailable
from svmserve.jobs.job import COMPILING, JobRequest, Message, Order, Outcome
from svmserve.logs import configure_logging
from svmserve.records import JobProgress
from svmserve.registry import Registry
from svmserve.settings import Settings
from svmserve.storage import open_store

if TYPE_CHECKING:
    from svmcore.model import Model

T = TypeVar("T")
logger = logging.getLogger("svmserve.jobs.child")


class Fitting:
    def __init__(self, settings: Settings, connection: Connection) -> None:
        self._settings, self._connection = settings, connection
        self._registry, self._uploads = Registry(settings), open_store(settings.uploads)
        self._sending = threading.Lock()
        self._reported = "", 0.0
        self._fraction = 0.0

    def report_compiling(self) -> None:
        # Said only once in a row: between jobs nobody reads the socket, and a full one would block.
        if self._reported[0] != COMPILING:
            self._report(COMPILING, self._fraction)

    def run(self, order: Order) -> None:
        self._reported = "", 0.0
        self._report("starting", 0.0)
        try:
            outcome = self._train_and_publish(order.job, order.request)
        except Revoked:
            outcome = Outcome(cancelled=True)
        except (InputError, ServiceError) as error:
            outcome = Outcome(error=str(error))
        except MemoryError:
            outcome = Outcome(error="the fit ran out of memory: use fewer rows or columns, or a larger machine")
        except Exception as error:
            # The message may quote the user's data, so it goes to the job and only the frames go to the log.
            frames = "".join(traceback.format_tb(error.__traceback__))
            logger.error("job %s raised %s at\n%s", order.job, type(error).__name__, frames)
            outcome = Outcome(error=f"training failed with {type(error).__name__}: {error!s:.1000}")
        self._send(Message(outcome=outcome))

    def _train_and_publish(self, job: str, request: JobRequest) -> Outcome:
        registry, name = self._registry, request.model
        if published := self._patiently(lambda: registry.published_by(name, request.ticket), 0.0):
            outcome = Outcome.of(published)
            with suppress(NotFound, Damaged):
                outcome.report = self._patiently(lambda: registry.load(name, published.version), 1.0).report
            registry.settle()
            return outcome
        # Another release may have queued the job. It is fitted as far as this one can, and no one is served it unasked.
        options = {option: value for option, value in request.options.items() if option in TrainSpec.model_fields}
        doubts = [
            f'it was trained without the option "{option}", which this worker\'s release does not know'
            for option in request.options
            if option not in options
        ]
        # Not after an hour's fit. A store that is only down may be back by then.
        with suppress(Unavailable):
            registry.check_writable(name)
        with tempfile.TemporaryDirectory() as scratch:
            path = self._patiently(lambda: self._uploads.local_path(request.upload, Path(scratch)), 0.0)
            if path is None:
                raise NotFound("the job's data is gone: give the servers and the workers the same SVMSERVE_UPLOADS")
            model = self._train(path, request.file_name, options)
        self._report("publishing", 1.0)
        made = self._patiently(
            lambda: registry.publish(
                name, model, promote=request.promote, force=request.force, doubts=doubts, job=job, ticket=request.ticket
            ),
            1.0,
        )
        return Outcome.of(made, model.report)

    def _train(self, path: Path, file_name: str | None, options: dict[str, Any]) -> "Model":
        from svmcore.training import train

        source, targets = path, None
        if file_name is None:
            body = msgspec.json.decode(path.read_bytes())
            source, targets = body["instances"], body.get("targets")
        return train(
            source,
            targets,
            name=file_name,
            limits=self._settings.limits(),
            progress=lambda progress: self._report(progress.stage, progress.fraction),
            **{"max_time": self._settings.job_max_time, **options},
        )

    def _patiently(self, action: Callable[[], T], fraction: float) -> T:
        """Outlast an outage of the store. The job's time limit bounds the wait."""
        pause = 0.1
        while True:
            try:
                return action()
            except Unavailable as error:
                logger.warning("%s", error)
                self._report("waiting for storage" + f": {error}" * isinstance(error, Misconfigured), fraction)
                time.sleep(pause := min(5.0, 2 * pause))

    def _report(self, stage: str, fraction: float) -> None:
        last_stage, last_time = self._reported
        if stage != last_stage or time.monotonic() > last_time + 0.1:
            self._reported, self._fraction = (stage, time.monotonic()), fraction
            self._send(Message(progress=JobProgress(stage=stage, fraction=fraction)))

    def _send(self, message: Message) -> None:
        with self._sending, suppress(OSError):
            self._connection.send_bytes(message.model_dump_json().encode())


def _listen(connection: Connection, orders: "queue.SimpleQueue[bytes]", scratch: str) -> None:
    with suppress(EOFError, OSError):
        while True:
            orders.put(connection.recv_bytes())
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _rehearse() -> None:
    """Pay for the imports and for loading compiled code before a job waits on them."""
    from svmcore.training import train

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rehearsal.csv")
        path.write_text("a,b,label\n" + "".join(f"{i % 3 + i % 7 / 9},{i % 5 / 3},{'xyz'[i % 3]}\n" for i in range(60)))
        train(path, target="label")


def main(descriptor: int, scratch: str) -> None:
    # A service manager signals every process of the unit; what becomes of the job is for the worker to decide.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    connection = Connection(descriptor)
    settings = Settings(**json.loads(connection.recv_bytes()))
    processes.be_first_out_of_memory()
    orders: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(connection, orders, scratch), daemon=True).start()
    configure_logging(settings.log_level)
    # A fit's warnings are in its report, and may quote labels.
    warnings.simplefilter("ignore")
    fitting = Fitting(settings, connection)
    on_compile(lambda _: fitting.report_compiling())
    try:
        _rehearse()
    except Exception:
        logger.exception("the trial fit failed")
    while True:
        fitting.run(Order.model_validate_json(orders.get()))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
