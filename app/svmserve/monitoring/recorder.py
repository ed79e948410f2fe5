"""The monitor and the prediction log of one server process, behind the calls that a transport makes."""

import time
from pathlib import Path

from svmserve.monitoring.log_files import LogRows
from svmserve.monitoring.monitor import Monitor
from svmserve.monitoring.observation import Observation
from svmserve.monitoring.prediction_log import PredictionLog
from svmserve.registry import Loaded, ModelCache, Registry

# A store that takes longer over the last writes is given up.
STOP_SECONDS = 4.0


class Recorder:
    def __init__(self, registry: Registry, cache: ModelCache) -> None:
        self.monitor = Monitor(registry, cache)
        self.log = PredictionLog(registry, cache) if registry.settings.prediction_log else None
        self._chores = [*self.monitor.chores, *(self.log.chores if self.log else ())]

    def observation(self, loaded: Loaded, request_id: str, spool: Path | None = None) -> Observation | None:
        """What a request's scoring is to fill in. Rows of any number need an empty file as `spool`, if logged."""
        if self.log is None:
            return Observation(True) if self.monitor.on else None
        return Observation(self.monitor.on, LogRows(request_id, loaded.version, spool))

    def record(self, loaded: Loaded, observation: Observation, rows: int) -> int | None:
        """Take what a request's scoring filled in. Returns the rows that the log had no room for, if any."""
        dropped = (
            self.log is not None and observation.log is not None and not self.log.add(loaded, observation.log, rows)
        )
        self.monitor.add(loaded, observation, rows, rows if dropped else 0)
        return rows if dropped else None

    def forget_deleted(self, name: str) -> None:
        """After a version or a model was deleted. It blocks."""
        self.monitor.forget_deleted(name)
        if self.log is not None:
            self.log.forget_deleted(name)

    def start(self) -> None:
        for chore in self._chores:
            chore.start()

    def stop(self) -> None:
        """Write what is left. It blocks."""
        for chore in self._chores:
            chore.stop()
        deadline = time.monotonic() + STOP_SECONDS
        for chore in self._chores:
            chore.join(max(0.0, deadline - time.monotonic()))
        if self.log is not None:
            self.log.close()
