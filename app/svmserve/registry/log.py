"""Each model's log: numbered records that are created once and never changed.

A writer reads records 1..n, checks its rule against the state they give, and creates record n+1 if it is absent.
Of two racing writers one fails, reads the other's record and checks its rule again, so no lock is needed.
"""

import re
import secrets
from collections.abc import Callable

from pydantic import ValidationError

from svmserve.errors import Damaged
from svmserve.registry.state import ModelState, Record, check_name
from svmserve.storage import Store


def _key(name: str, number: int) -> str:
    return f"{name}/log/{number:08}.json"


class Log:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, tuple[ModelState, bytes]] = {}

    def read(self, name: str) -> ModelState:
        """The model's state now. After the first call this costs two small reads, plus the new records."""
        check_name(name)
        state, last = self._known.get(name, (ModelState(name), b""))
        listed = 0
        # The last known record differs or is gone when someone has replaced the folder, as a restore does.
        if not last or self._store.read(_key(name, len(state.records))) != last:
            self._known.pop(name, None)
            state = ModelState(name)
            names = self._store.objects(f"{name}/log")
            listed = max((int(file[:8]) for file in names if re.fullmatch(r"[0-9]{8}\.json", file)), default=0)
        records: list[Record] = []
        while (data := self._store.read(key := _key(name, len(state.records) + len(records) + 1))) is not None:
            records.append(_parse(key, data))
            last = data
        if len(state.records) + len(records) < listed:
            raise Damaged(f"the registry's record {key} is missing: restore it from a backup")
        if records:
            try:
                state = state.after(records)
            except (KeyError, ValueError):
                raise Damaged(f"the records in {name}/log contradict each other: restore them from a backup") from None
            self._known[name] = state, last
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
            if self._store.create(_key(name, len(state.records) + 1), data):
                return record, state.after([record])


def _parse(key: str, data: bytes) -> Record:
    try:
        return Record.model_validate_json(data)
    except ValidationError as error:
        if any(problem["loc"] == ("format",) for problem in error.errors()):
            raise Damaged(f"the registry's record {key} is of a later format: upgrade svmserve") from None
        raise Damaged(f"the registry's record {key} is damaged: restore it from a backup") from None
