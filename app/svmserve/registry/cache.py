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
from svmserve.registry.canary import Router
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
    record: Version | None = None
    """Names its file in the registry, if it came from one."""


@dataclass(slots=True)
class _Slot:
    loaded: Loaded
    size: int
    used: float


class ModelCache:
    """A `name` of None means the default model: SVMSERVE_DEFAULT_MODEL, or else the only one.

    A caller that scores gives a `router`, which is asked only for `live`, and only if the model has a canary.
    """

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

    def peek(self, name: str | None = None, version: str = LIVE, router: Router | None = None) -> Loaded | None:
        """The model if it can be had without waiting, else None: then call `get` in a thread."""
        if name is None and (name := self._default) is None:
            names = self._names.peek()
            if names is None or len(names) != 1:
                return None
            name = names[0]
        cached = self._states.get(name)
        if cached is None or (state := cached.peek()) is None:
            return None
        if state.canary is not None and router and version == LIVE:
            version = router(state)
        if (found := state.lookup.get(version)) is None or (slot := self._slots.get((name, found.file))) is None:
            return None
        slot.used = monotonic()
        return slot.loaded

    def get(self, name: str | None = None, version: str | int = LIVE, router: Router | None = None) -> Loaded:
        """The model, read from the store if need be."""
        name = self._default_name() if name is None else name
        state = self.state(name)
        if state.canary is not None and router and version == LIVE and (chosen := router(state)) != LIVE:
            # A canary that does not load must not cost its callers their answers.
            with suppress(Damaged, NotFound, Unavailable):
                return self._load(state, state.resolve(chosen))
        found = state.resolve(version)
        try:
            return self._load(state, found)
        except Unavailable:
            # The store went down between the news of a promotion and its file: the version before it serves on.
            for number in reversed(state.been_live if version == LIVE else ()):
                if (earlier := state.versions.get(number)) and (slot := self._slots.get((name, earlier.file))):
                    return slot.loaded
            raise
        except NotFound:
            # Between the two reads the alias moved on and its old version was deleted.
            state = self._registry.state(name)
            return self._load(state, state.resolve(version))

    def state(self, name: str) -> ModelState:
        """The model's versions and aliases as this server sees them. It outlasts an outage of the store."""
        cached = self._states.get(name) or CachedRead(partial(self._read, name), self._trust, self._threads)
        state = cached.get()
        self._states.setdefault(name, cached)
        return state

    def warm(self) -> dict[str, str]:
        """Load the live versions, then the canaries, while there is room. Returns why any live one does not load."""
        problems: dict[str, str] = {}

        @contextmanager
        def noting_damage(name: str) -> Iterator[None]:
            try:
                yield
            except (Damaged, NotFound) as error:
                problems[name] = str(error)

        names = sorted(self._names.get(), key=lambda name: name != self._default)
        loads, states, room = {}, [], int(self._registry.settings.cache_bytes)
        with ThreadPoolExecutor(CONCURRENT_LOADS, thread_name_prefix="warming") as threads:
            for name, reading in [(name, threads.submit(self.state, name)) for name in names]:
                with noting_damage(name):
                    states.append(state := reading.result())
                    if (live := state.lookup.get(LIVE)) and live.size <= room:
                        loads[name] = threads.submit(self._load, state, live)
                        room -= live.size
            for state in states:
                for number in state.answering - {state.aliases.get(LIVE)}:
                    if (canary := state.versions[number]).size <= room:
                        threads.submit(self._load, state, canary)
                        room -= canary.size
        for name, load in loads.items():
            with noting_damage(name):
                load.result()
        for problem in problems.values():
            logger.error("%s", problem)
        return problems

    def held(self) -> list[Loaded]:
        """The versions in memory. Asking does not count as using them."""
        with self._lock:
            return [slot.loaded for slot in self._slots.values()]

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
        """Drop deleted versions, and those with no alias or share that no one has asked for in a minute."""
        idle, wanted = monotonic() - 60, {*state.aliases.values(), *state.answering}
        with self._lock:
            for (name, file), slot in list(self._slots.items()):
                if name == state.name:
                    found = state.versions.get(slot.loaded.version)
                    spare = slot.used < idle and slot.loaded.version not in wanted
                    if found is None or found.file != file or spare:
                        del self._slots[name, file]

    def _load(self, state: ModelState, version: Version) -> Loaded:
        key = state.name, version.file
        if (slot := self._slots.get(key)) is None:
            with self._loading.setdefault(state.name, threading.Lock()):
                slot = self._slots.get(key) or self._admit(state, version)
        slot.used = monotonic()
        return slot.loaded

    def _admit(self, state: ModelState, version: Version) -> _Slot:
        key = name, _ = state.name, version.file
        kind, why, until = self._failures.get(key, (Damaged, "", 0.0))
        if monotonic() < until:
            raise kind(why)
        try:
            model = self._registry.load(name, version)
        except (Damaged, Unavailable) as error:
            self._failures[key] = type(error), str(error), monotonic() + RETRY_SECONDS
            if version.version in state.answering - {state.aliases.get(LIVE)} and not why:
                logger.error("the live version answers in place of the canary: %s", error)
            raise
        _rehearse(model)
        slot = _Slot(Loaded(name, version.version, model, version), model.nbytes, monotonic())
        # A live version and its canary take turns at answering, so each would evict the other again and again.
        partners = state.answering if version.version in state.answering else ()
        with self._lock:
            self._make_room(slot.size, {(name, state.versions[number].file) for number in partners})
            self._slots[key] = slot
        return slot

    def _make_room(self, size: int, spared: set[tuple[str, str]]) -> None:
        """Evict the least recently used. A model larger than the whole cache is held alone rather than refused."""
        held = sum(slot.size for slot in self._slots.values())
        for key, slot in sorted(self._slots.items(), key=lambda item: item[1].used):
            if held + size <= self._registry.settings.cache_bytes:
                break
            if key not in spared:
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
