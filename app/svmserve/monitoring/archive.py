"""Counts in a folder or bucket, which many processes write, merge and read at once with no lock.

Every object is written once, and holds totals rather than increments, so writing again after a failure counts nothing
twice. A process's totals for five minutes supersede its earlier ones, an hour's total supersedes those, and a day's the
hours'. Whoever merges a period first wins, and what is superseded is ignored until it is removed.
"""

import logging
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple, Self

from svmserve.errors import Damaged, LaterFormat, Unavailable
from svmserve.monitoring.counts import Counts
from svmserve.monitoring.periods import DAY, HOUR, MINUTE
from svmserve.registry import Registry
from svmserve.registry.state import NAME_PATTERN
from svmserve.settings import Settings
from svmserve.storage import DRAFT_PATTERN, open_store

logger = logging.getLogger(__name__)

SLOT = 5 * MINUTE
# How long after its end each longer period is merged.
MERGED_AFTER = {HOUR: HOUR, DAY: 2 * DAY}
# After this long a slot is not written, since it might be merged meanwhile. The rest allows for clocks that differ.
WRITABLE_FOR = 50 * MINUTE
# A listing is no snapshot, and could miss both an object that is being removed and one that has only just replaced it.
_SETTLED_SECONDS = MINUTE
_ATTEMPTS = 4

_NAME = re.compile(rf"([0-9]{{1,18}})-([0-9]{{1,11}})-(?:({HOUR}|{DAY})|{SLOT}-([0-9a-f]+)-([0-9]{{1,18}}))\.json")


class Entry(NamedTuple):
    """An object's name. One that has no `writer` holds the counts of them all."""

    version: int
    start: int
    seconds: int
    writer: str = ""
    serial: int = 0

    @classmethod
    def parse(cls, name: str) -> Self | None:
        found = _NAME.fullmatch(name)
        return found and cls(int(found[1]), int(found[2]), int(found[3] or SLOT), found[4] or "", int(found[5] or 0))

    @property
    def end(self) -> int:
        return self.start + self.seconds

    def key(self, model: str) -> str:
        return f"{model}/monitor/{'-'.join(map(str, self if self.writer else self[:3]))}.json"

    def within(self, seconds: int) -> "Entry":
        return Entry(self.version, self.start // seconds * seconds, seconds)


class _Replaced(Exception):
    """An object went between its listing and its reading."""


class Archive:
    """Every method may block on the store."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._store = settings, open_store(settings.monitoring_store or settings.models)
        self._cached = lru_cache(maxsize=512)(self._read)

    def write(self, model: str, entry: Entry, content: bytes) -> None:
        self._store.create(entry.key(model), content)

    def remove(self, model: str, entry: Entry) -> None:
        self._store.delete(entry.key(model))

    def read(self, model: str, version: int, since: float, until: float) -> dict[Entry, Counts | Damaged]:
        """The counts that overlap the period, which must not be changed."""
        for _ in range(_ATTEMPTS):
            listed = _current([one for one in self._list(model) if one.version == version])
            with suppress(_Replaced):
                return self._read_all(model, [one for one in listed if one.end > since and one.start < until])
        raise Unavailable(f'the counts of model "{model}" kept changing while they were read: try again')

    def models(self) -> list[str]:
        return [name for name in self._store.folders() if re.fullmatch(NAME_PATTERN, name)]

    def tidy(self, model: str, now: float) -> None:
        """Merge the periods that are over, and remove what is superseded or past the retention."""
        objects, oldest = self._store.objects(f"{model}/monitor"), now - self._settings.monitoring_days * DAY
        written = {entry: when for name, when in objects.items() if (entry := Entry.parse(name))}
        settled = [entry for entry, when in written.items() if when < now - _SETTLED_SECONDS]
        for entry in {*settled}.difference(_current(settled)).union(one for one in written if one.end < oldest):
            self.remove(model, entry)
        for name, when in objects.items():
            if re.fullmatch(DRAFT_PATTERN, name) and when < now - HOUR:
                self._store.delete(f"{model}/monitor/{name}")
        merges: dict[Entry, list[Entry]] = {}
        for entry in _current(written):
            over = [own for own, wait in MERGED_AFTER.items() if entry.within(own).end + wait < now]
            if entry.end >= oldest and max(over, default=0) > entry.seconds:
                merges.setdefault(entry.within(max(over)), []).append(entry)
        for whole, parts in merges.items():
            with suppress(_Replaced, LaterFormat):
                self.write(model, whole, _total(model, self._read_all(model, parts)).to_bytes())

    def forget_deleted(self, model: str, registry: Registry) -> None:
        """Only where the registry records the deletion, so that a registry that is missing costs no counts."""
        if entries := self._list(model):
            state = registry.recorded(model)
            for entry in entries:
                if state.has_deleted(entry.version):
                    self.remove(model, entry)

    def _list(self, model: str) -> list[Entry]:
        return [entry for name in self._store.objects(f"{model}/monitor") if (entry := Entry.parse(name))]

    def _read_all(self, model: str, entries: Sequence[Entry]) -> dict[Entry, Counts | Damaged]:
        with ThreadPoolExecutor(16, thread_name_prefix="counts") as threads:
            return dict(zip(entries, threads.map(self._cached, (one.key(model) for one in entries)), strict=True))

    def _read(self, key: str) -> Counts | Damaged:
        if (content := self._store.read(key)) is None:
            raise _Replaced
        try:
            return Counts.from_bytes(content)
        except Damaged as error:
            return error.with_traceback(None)


def _current(entries: Iterable[Entry]) -> list[Entry]:
    """Those that no other supersedes, oldest first."""
    latest = {entry[:4]: entry for entry in sorted(entries, key=lambda one: (one.start, one))}
    return [
        entry
        for entry in latest.values()
        if not any(entry.within(longer)[:4] in latest for longer in MERGED_AFTER if longer > entry.seconds)
    ]


def _total(model: str, parts: dict[Entry, Counts | Damaged]) -> Counts:
    total = Counts()
    for entry, counts in parts.items():
        try:
            if isinstance(counts, Damaged):
                raise type(counts)(str(counts))
            total.add(counts)
        except LaterFormat:
            raise
        except Damaged as error:
            logger.warning("the counts in %s are dropped, because %s", entry.key(model), error)
    return total
