"""One process's counts: taken from its answers, saved every few seconds, and reported together with the others'."""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from svmserve.errors import Damaged, NotFound, ServiceError
from svmserve.monitoring.archive import SLOT, WRITABLE_FOR, Archive, Entry
from svmserve.monitoring.background import Repeated
from svmserve.monitoring.counts import Counts
from svmserve.monitoring.observation import Batch, Observation, count
from svmserve.monitoring.periods import DAY, MINUTE, Moment, period, sweep_seconds
from svmserve.monitoring.reporting import report_of
from svmserve.monitoring.reports import MonitorReport
from svmserve.records import LIVE, Comparison
from svmserve.registry import Loaded, ModelCache, Registry

SAVE_SECONDS = 4.0
_MOST_WAITING = 128
_CONCURRENT_SAVES = 8


@dataclass
class _Slot:
    """This process's counts of one version in five minutes. `stored` are the objects that may hold earlier totals."""

    counts: Counts = field(default_factory=Counts)
    changes: int = 0
    saved: int = 0
    stored: list[Entry] = field(default_factory=list)


class Monitor:
    """`add` and `compared` never wait for the store. `clock` gives the time in seconds."""

    def __init__(self, registry: Registry, cache: ModelCache, clock: Callable[[], float] = time.time) -> None:
        self.on = registry.settings.monitoring == "on"
        self._registry, self._cache, self._clock = registry, cache, clock
        self._archive, self._writer = Archive(registry.settings), secrets.token_hex(6)
        self._waiting: deque[tuple[Loaded, Batch]] = deque()
        self._slots: dict[tuple[str, int, int], _Slot] = {}
        self._lock = threading.Lock()
        self._saving = Repeated("saving the monitor's counts", self.save, SAVE_SECONDS, at_stop=True)
        tidying = Repeated("merging the monitor's counts", self.tidy, sweep_seconds(registry.settings.monitoring_days))
        self.chores = [self._saving, tidying] if self.on else []

    @property
    def failure(self) -> str | None:
        """Why the counts cannot be saved, while they cannot."""
        return self._saving.failure

    def add(self, loaded: Loaded, observation: Observation, rows: int, unlogged: int = 0) -> None:
        """Count an answer of so many rows, `unlogged` of which the prediction log dropped."""
        if (batch := observation.waiting) is not None:
            self._waiting.append((loaded, batch))
            if len(self._waiting) >= _MOST_WAITING:
                self._count_waiting()
            if observation.counts is None and not unlogged:
                return
            rows -= batch[0].shape[0]
        if self.on:
            with self._lock:
                counts = self._changing(loaded.name, loaded.version)
                counts.rows += rows
                counts.unlogged += unlogged
                if observation.counts is not None:
                    counts.add_above(observation.counts)

    def compared(self, name: str, live: int, canary: int, comparison: Comparison) -> None:
        with self._lock:
            for version in (live, canary) if self.on else ():
                self._changing(name, version).add(Counts(comparisons={(live, canary): comparison}))

    def report(self, name: str, version: str | int = LIVE, since: Moment = None, until: Moment = None) -> MonitorReport:
        """By default of the last day. It reads the store."""
        start, end = period(since, until, self._clock(), DAY)
        return self.report_of(self._cache.get(name, version), start, end)

    def report_of(self, loaded: Loaded, since: float, until: float, bins: bool = True) -> MonitorReport:
        stored, own = self._archive.read(loaded.name, loaded.version, since, until), self._own(loaded)
        parts = {entry: counts for entry, counts in stored.items() if entry._replace(serial=0) not in own}
        parts |= {entry: counts for entry, counts in own.items() if entry.end > since and entry.start < until}
        ends = [until, *(min(self._clock(), entry.end) for entry in parts)]
        report = report_of(loaded, parts, min([since, *(entry.start for entry in parts)]), max(ends), bins)
        if not self.on:
            report.warnings.append("monitoring is off here, so nothing new is counted: set SVMSERVE_MONITORING=on")
        elif failure := self.failure:
            report.warnings.append(
                f"this process cannot save its counts, so it has only those of the last {WRITABLE_FOR // MINUTE} "
                f"minutes, and may lack the other processes': {failure}, or set SVMSERVE_MONITORING_STORE"
            )
        return report

    def forget_deleted(self, name: str) -> None:
        """After a version or a model was deleted. What a failing store keeps goes with a later `tidy`."""
        with suppress(ServiceError):
            self._archive.forget_deleted(name, self._registry)

    def save(self) -> None:
        self._count_waiting()
        now = self._clock()
        with self._lock:
            self._slots = {key: slot for key, slot in self._slots.items() if now < key[2] + SLOT + WRITABLE_FOR}
            slots = list(self._slots.items())
        with ThreadPoolExecutor(_CONCURRENT_SAVES, thread_name_prefix="counts") as threads:
            saves = [threads.submit(self._save, *key, slot) for key, slot in slots]
        for save in saves:
            save.result()

    def tidy(self) -> None:
        for name in self._archive.models():
            self.forget_deleted(name)
            self._archive.tidy(name, self._clock())

    def _save(self, name: str, version: int, start: int, slot: _Slot) -> None:
        exists, saved = self._exists(name, version), slot.saved
        with self._lock:
            changes = slot.changes
            content = slot.counts.to_bytes() if exists and changes > saved else None
            if not exists or (content is None and self._clock() > start + 2 * SLOT):
                del self._slots[name, version, start]
        if content is not None:
            self._archive.write(name, entry := Entry(version, start, SLOT, self._writer, changes), content)
            slot.stored.append(entry)
            slot.saved = changes
        # A total outlasts its successor's writing by a round, for the readers that have just listed it.
        while slot.stored and (slot.stored[0].serial < saved or not exists):
            self._archive.remove(name, slot.stored.pop(0))

    def _exists(self, name: str, version: int) -> bool:
        try:
            state = self._cache.state(name)
        except NotFound:
            return False
        except Damaged:
            return True
        return not state.has_deleted(version)

    def _own(self, loaded: Loaded) -> dict[Entry, Counts]:
        self._count_waiting()
        copies = {}
        with self._lock:
            for (name, version, start), slot in self._slots.items():
                if (name, version) == (loaded.name, loaded.version):
                    copies[Entry(version, start, SLOT, self._writer)] = copy = Counts()
                    copy.add(slot.counts)
        return copies

    def _count_waiting(self) -> None:
        with self._lock:
            groups: dict[Loaded, list[Batch]] = {}
            for _ in range(len(self._waiting)):
                loaded, batch = self._waiting.popleft()
                groups.setdefault(loaded, []).append(batch)
            for loaded, batches in groups.items():
                profile = loaded.model.profile
                assert profile is not None
                count(profile, batches, above := profile.zeros())
                self._changing(loaded.name, loaded.version).add(Counts(int(above[0]), above=above))

    def _changing(self, name: str, version: int) -> Counts:
        key = name, version, int(self._clock()) // SLOT * SLOT
        slot = self._slots.get(key) or self._slots.setdefault(key, _Slot())
        slot.changes += 1
        return slot.counts
