"""Each model's log: numbered records that are created once and never changed.

A writer reads records 1..n, checks its rule against the state they give, and creates record n+1 if it is absent.
Of two racing writers one fails, reads the other's record and checks its rule again, so no lock is needed.

A checkpoint is a copy of records 1..n in one object. It only saves reads: one that is missing, damaged or at odds with
record n is passed over.
"""

import re
import secrets
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from pydantic import ValidationError

from svmserve.errors import Damaged, LaterFormat, ServiceError
from svmserve.registry.state import ModelState, Record, check_name
from svmserve.storage import Store

CHECKPOINT_EVERY = 8
CONCURRENT_READS = 8

_RECORD, _CHECKPOINT = "json", "checkpoint"


def _key(name: str, number: int, kind: str = _RECORD) -> str:
    return f"{name}/log/{number:08}.{kind}"


def _numbers(files: Iterable[str], kind: str) -> list[int]:
    return sorted(int(file[:8]) for file in files if re.fullmatch(rf"[0-9]{{8}}\.{kind}", file))


class Log:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, ModelState] = {}

    def read(self, name: str, afresh: bool = False) -> ModelState:
        """The model's state now. After the first call this costs two small reads, plus the new records."""
        check_name(name)
        state = self._known.get(name)
        # The last known record differs or is gone when someone has replaced the folder, as a restore does.
        if afresh or state is None or not self._holds(state):
            self._known.pop(name, None)
            state = self._listed(name)
        else:
            records: list[Record] = []
            while (data := self._store.read(key := _key(name, len(state.log) + len(records) + 1))) is not None:
                records.append(_parse(key, data))
            state = _replayed(state, records)
        if state.log:
            self._known[name] = state
        return state

    def append(
        self, name: str, rule: Callable[[ModelState], Record], ticket: str | None = None
    ) -> tuple[Record, ModelState]:
        """Add the record that `rule` makes of the current state, and return it with the state that holds it.

        If a record has this `ticket` already, that one is returned instead. This settles a job that runs twice or
        is cancelled while it publishes, and a write that succeeded although its answer was lost.
        """
        ticket = ticket or secrets.token_hex(16)
        while True:
            state = self.read(name)
            if earlier := state.record_of(ticket):
                return earlier, state
            record = rule(state).model_copy(update={"ticket": ticket})
            data = record.model_dump_json(exclude_none=True, indent=1).encode() + b"\n"
            if self._store.create(_key(name, len(state.log) + 1), data):
                state = state.after([record])
                if len(state.log) % CHECKPOINT_EVERY == 0:
                    self.checkpoint(state)
                return record, state

    def checkpoint(self, state: ModelState) -> None:
        """Write one if the newest is well behind, and remove the others."""
        name, number = state.name, len(state.log)
        with suppress(ServiceError):
            earlier = [n for n in _numbers(self._store.objects(f"{name}/log"), _CHECKPOINT) if n <= number]
            if number // CHECKPOINT_EVERY > max(earlier, default=0) // CHECKPOINT_EVERY:
                self._store.create(_key(name, number, _CHECKPOINT), b"\n".join(state.log))
                for old in earlier:
                    self._store.delete(_key(name, old, _CHECKPOINT))

    def start_over(self, name: str) -> None:
        """Replace a damaged log with the one record of its deletion, past every version that it can have held."""
        files = self._store.objects(f"{name}/log")
        numbers = _numbers(files, _RECORD)
        highest = max(numbers, default=0)
        with suppress(ValidationError):
            first = Record.model_validate_json(self._store.read(_key(name, 1)) or b"")
            highest += (first.version or 0) if first.action == "delete_model" else 0
        # From the first record on, so that until the last one goes the log stays damaged, and takes no new record.
        for kind in (_CHECKPOINT, _RECORD):
            for number in _numbers(files, kind):
                self._store.delete(_key(name, number, kind))
        self.append(name, lambda _: Record(action="delete_model", version=highest))

    def _holds(self, state: ModelState) -> bool:
        data = self._store.read(key := _key(state.name, len(state.log)))
        return data is not None and _parse(key, data).line() == state.log[-1]

    def _listed(self, name: str) -> ModelState:
        files = self._store.objects(f"{name}/log")
        last = max(_numbers(files, _RECORD), default=0)
        state = self._from_checkpoint(name, max((n for n in _numbers(files, _CHECKPOINT) if n <= last), default=0))
        # One more than were listed is enough to reach the first that is missing.
        keys = [_key(name, number + 1) for number in range(len(state.log), min(last, len(state.log) + len(files) + 1))]
        with ThreadPoolExecutor(CONCURRENT_READS, thread_name_prefix="log") as threads:
            return _replayed(state, list(threads.map(lambda key: _parse(key, self._store.read(key)), keys)))

    def _from_checkpoint(self, name: str, number: int) -> ModelState:
        if number and (data := self._store.read(key := _key(name, number, _CHECKPOINT))):
            with suppress(Damaged):
                state = _replayed(ModelState(name), [_parse(key, line) for line in data.split(b"\n")])
                if len(state.log) == number and self._holds(state):
                    return state
        return ModelState(name)


def _replayed(state: ModelState, records: list[Record]) -> ModelState:
    try:
        return state.after(records) if records else state
    except (KeyError, ValueError):
        raise _damaged(f"the records in {state.name}/log contradict each other") from None


def _parse(key: str, data: bytes | None) -> Record:
    if data is None:
        raise _damaged(f"the registry's record {key} is missing")
    try:
        return Record.model_validate_json(data)
    except ValidationError as error:
        if any(problem["loc"] == ("format",) for problem in error.errors()):
            raise LaterFormat(f"the registry's record {key} is of a later format: upgrade svmserve") from None
        raise _damaged(f"the registry's record {key} is damaged") from None


def _damaged(what: str) -> Damaged:
    return Damaged(f"{what}: restore the log from a backup, or delete the model")
