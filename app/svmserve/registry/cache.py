"""The models that a server holds in memory, and which of them a name and a version mean right now."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from time import monotonic
from typing import TYPE_CHECKING, get_args

from svmcore.errors import InputError
from svmserve.errors import Damaged, Invalid, NotFound, ServiceError, Unavailable
from svmserve.records import LIVE, Version
from svmserve.registry.cached_read import CachedRead
from svmserve.registry.state import ModelState
from svmserve.registry.versions import Registry

if TYPE_CHECKING:
    from svmcore.model import Model

logger = logging.getLogger(__name__)

# A file that failed to load is tried again at most this often, so that requests for it do not queue up on the store.
RETRY_SECONDS = 1.0
CONCURRENT_LOADS = 4


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class Loaded:
    """A model together with its own name and number, so that an answer cannot name another."""

    name: str
    version: int
    model: "Model"


@dataclass(slots=True)
class _Slot:
    loaded: Loaded
    size: int
    used: float


class ModelCache:
    """A `name` of None means the default model: SVMSERVE_DEFAULT_MODEL, or else the only one."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._default = registry.settings.default_model
        self._trust = registry.settings.trust_seconds
        self._threads = ThreadPoolExecutor(8, thread_name_prefix="registry")
        self._names = CachedRead(registry.names, self._trust, self._threads)
        self._states: dict[str, CachedRead[ModelState]] = {}
        self._slots: dict[tuple[str, str], _Slot] = {}
        self._failures: dict[tuple[str, str], tuple[type[ServiceError], str, float]] = {}
        self._loading: dict[str, threading.Lock] = {}
        self._lock = threading.Lock()

    def peek(self, name: str | None = None, version: str = LIVE) -> Loaded | None:
        """The model if it can be had without waiting, else None: then call `get` in a thread."""
        if name is None and (name := self._default) is None:
            names = self._names.peek()
            if names is None or len(names) != 1:
                return None
            name = names[0]
        cached = self._states.get(name)
        if cached is None or (state := cached.peek()) is None or (found := state.lookup.get(version)) is None:
            return None
        if (slot := self._slots.get((name, found.file))) is None:
            return None
        slot.used = monotonic()
        return slot.loaded

    def get(self, name: str | None = None, version: str | int = LIVE) -> Loaded:
        """The model, read from the store if need be."""
        name = self._default_name() if name is None else name
        state = self.state(name)
        found = state.resolve(version)
        try:
            return self._load(name, found)
        except Unavailable:
            # The store went down between the news of a promotion and its file: the version before it serves on.
            for number in reversed(state.been_live if version == LIVE else ()):
                if (earlier := state.versions.get(number)) and (slot := self._slots.get((name, earlier.file))):
                    return slot.loaded
            raise
        except NotFound:
            # Between the two reads the alias moved on and its old version was deleted.
            return self._load(name, self._registry.state(name).resolve(version))

    def state(self, name: str) -> ModelState:
        """The model's versions and aliases as this server sees them. It outlasts an outage of the store."""
        cached = self._states.get(name) or CachedRead(partial(self._read, name), self._trust, self._threads)
        state = cached.get()
        self._states.setdefault(name, cached)
        return state

    def warm(self) -> dict[str, str]:
        """Load the live versions while there is room. Returns what is wrong with each model that does not load."""
        problems: dict[str, str] = {}

        @contextmanager
        def noting_damage(name: str) -> Iterator[None]:
            try:
                yield
            except (Damaged, NotFound) as error:
                problems[name] = str(error)

        names = sorted(self._names.get(), key=lambda name: name != self._default)
        loads, room = {}, int(self._registry.settings.cache_bytes)
        with ThreadPoolExecutor(CONCURRENT_LOADS, thread_name_prefix="warming") as threads:
            for name, reading in [(name, threads.submit(self.state, name)) for name in names]:
                with noting_damage(name):
                    if (live := reading.result().lookup.get(LIVE)) and live.size <= room:
                        loads[name] = threads.submit(self._load, name, live)
                        room -= live.size
        for name, load in loads.items():
            with noting_damage(name):
                load.result()
        for problem in problems.values():
            logger.error("%s", problem)
        return problems

    @property
    def nbytes(self) -> int:
        with self._lock:
            return sum(slot.size for slot in self._slots.values())

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _default_name(self) -> str:
        if self._default is not None:
            return self._default
        names = self._names.get()
        if not names:
            raise NotFound("there is no model yet: train or upload one")
        if len(names) > 1:
            raise Invalid(f"say which model, or set SVMSERVE_DEFAULT_MODEL: the models are {', '.join(names)}")
        return names[0]

    def _read(self, name: str) -> ModelState:
        try:
            state = self._registry.state(name)
        except NotFound:
            self._release(ModelState(name))
            raise
        self._release(state)
        return state

    def _release(self, state: ModelState) -> None:
        """Drop deleted versions, and those with no alias that no one has asked for in a minute."""
        idle = monotonic() - 60
        with self._lock:
            for (name, file), slot in list(self._slots.items()):
                if name == state.name:
                    found = state.versions.get(slot.loaded.version)
                    spare = slot.used < idle and slot.loaded.version not in state.aliases.values()
                    if found is None or found.file != file or spare:
                        del self._slots[name, file]

    def _load(self, name: str, version: Version) -> Loaded:
        key = name, version.file
        if (slot := self._slots.get(key)) is None:
            with self._loading.setdefault(name, threading.Lock()):
                slot = self._slots.get(key) or self._admit(name, version)
        slot.used = monotonic()
        return slot.loaded

    def _admit(self, name: str, version: Version) -> _Slot:
        key = name, version.file
        kind, why, until = self._failures.get(key, (Damaged, "", 0.0))
        if monotonic() < until:
            raise kind(why)
        try:
            model = self._registry.load(name, version)
        except (Damaged, Unavailable) as error:
            self._failures[key] = type(error), str(error), monotonic() + RETRY_SECONDS
            raise
        _rehearse(model)
        slot = _Slot(Loaded(name, version.version, model), model.nbytes, monotonic())
        with self._lock:
            self._make_room(slot.size)
            self._slots[key] = slot
        return slot

    def _make_room(self, size: int) -> None:
        """Evict the least recently used. A model larger than the whole cache is held alone rather than refused."""
        held = sum(slot.size for slot in self._slots.values())
        for key, slot in sorted(self._slots.items(), key=lambda item: item[1].used):
            if held + size <= self._registry.settings.cache_bytes:
                break
            held -= slot.size
            del self._slots[key]


def _rehearse(model: "Model") -> None:
    """Score once in each way, so that compiled code is loaded here and not on the event loop."""
    import numpy as np

    from svmcore.model import Output

    # A few JSON rows, and the array that a body of plain numbers becomes, are encoded by different code.
    forms: list[object] = [[model.example()]]
    if model.encoder.numeric and not model.encoder.sparse:
        forms.append(np.zeros((1, model.encoder.n_inputs)))
    for rows, output in product(forms, get_args(Output)):
        with suppress(InputError):
            model.score(rows, output)
