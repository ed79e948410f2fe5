"""The records of a model's log, and the state that replaying them gives."""

import re
import secrets
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from pydantic import Field

from svmserve.errors import Conflict, Invalid, NotFound
from svmserve.records import LATEST, LIVE, Canary, Event, Version

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
ALIAS_PATTERN = r"^[A-Za-z][A-Za-z0-9_.-]{0,63}$"


def check_name(name: str) -> None:
    """Refuse a model name that could not be one folder's name."""
    if not re.fullmatch(NAME_PATTERN, name):
        raise Invalid(
            f"{name!r:.80} is not a model name: use up to 64 letters, digits, '_', '-' and '.', "
            "starting with a letter or a digit"
        )


def check_alias(alias: str) -> None:
    if alias == LATEST:
        raise Invalid(f'"{LATEST}" always means the highest version: choose another alias')
    if not re.fullmatch(ALIAS_PATTERN, alias):
        raise Invalid(
            f"{alias!r:.80} is not an alias: use up to 64 letters, digits, '_', '-' and '.', starting with a letter"
        )


class Record(Event):
    """An event as the log stores it. No two records of a log share a `ticket`.

    Format 2 adds a canary's two actions, and only they are written in it: a release that knows no canary reads a log
    until it has one, and then asks to be upgraded.
    """

    format: Literal[1, 2] = 1
    ticket: str = Field(default_factory=lambda: secrets.token_hex(16))
    published: Version | None = None
    held_back: list[str] | None = None

    def line(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode()


@dataclass(frozen=True)
class ModelState:
    """A model as its first `len(log)` records leave it. Shared between threads, so never changed.

    `log` holds each record as a line of JSON, which takes a sixth of the memory of the object. The versions up to
    `deleted_through` were those of a model of this name that was deleted whole.
    """

    name: str
    log: tuple[bytes, ...] = field(default=(), repr=False)
    versions: dict[int, Version] = field(default_factory=dict)
    aliases: dict[str, int] = field(default_factory=dict)
    canary: Canary | None = None
    been_live: tuple[int, ...] = ()
    last_number: int = 0
    deleted_through: int = 0
    lookup: dict[str, Version] = field(default_factory=dict, repr=False)

    @property
    def records(self) -> list[Record]:
        return [Record.model_validate_json(line) for line in self.log]

    @property
    def history(self) -> list[Event]:
        """Every change, oldest first. A canary's end is an event of its own, whichever change brought it."""
        events: list[Event] = []
        canary = None
        for record in self.records:
            before, canary = canary, _canary_after(canary, record)
            if before and (canary is None or canary.version != before.version):
                events.append(Event(action="end_canary", time=record.time, version=before.version))
            if record.action not in ("cancel", "end_canary"):
                note = record.published.note if record.published else None
                events.append(Event.model_validate(dict(record) | {"note": note}))
        return events

    @property
    def answering(self) -> set[int]:
        """The versions that answer requests for `live`."""
        canary = {self.canary.version} if self.canary and self.canary.share else set()
        return {self.aliases[LIVE], *canary} if LIVE in self.aliases else set()

    def after(self, records: list[Record]) -> Self:
        versions, aliases, been_live, last = dict(self.versions), dict(self.aliases), self.been_live, self.last_number
        canary, deleted_through = self.canary, self.deleted_through
        for record in records:
            number, canary = record.version or 0, _canary_after(canary, record)
            if record.published:
                versions[number], last = record.published, number
            if record.action == "delete_model":
                versions, aliases, been_live, last = {}, {}, (), max(last, number)
                deleted_through = last
            elif record.action == "delete":
                del versions[number]
            elif record.action == "unalias":
                del aliases[record.alias or ""]
            elif record.action == "rollback":
                aliases[LIVE] = number
                been_live = been_live[: len(been_live) - been_live[::-1].index(number)]
            elif record.alias:
                aliases[record.alias] = number
                been_live += (number,) if record.alias == LIVE else ()
        if canary and not (canary.version in versions and LIVE in aliases):
            raise KeyError(canary.version)
        lookup = {str(number): version for number, version in versions.items()}
        lookup |= {alias: versions[number] for alias, number in aliases.items()}
        lookup |= {LATEST: versions[max(versions)]} if versions else {}
        return replace(
            self,
            log=self.log + tuple(record.line() for record in records),
            versions=versions,
            aliases=aliases,
            canary=canary,
            been_live=been_live,
            last_number=last,
            deleted_through=deleted_through,
            lookup=lookup,
        )

    def has_deleted(self, number: int) -> bool:
        """False for a version that this state is too old to know."""
        return number <= self.last_number and number not in self.versions

    def existing(self) -> Self:
        if not self.versions:
            raise NotFound(f'there is no model "{self.name}": train or upload one under that name')
        return self

    def resolve(self, version: str | int) -> Version:
        """The version that a number, an alias or `latest` stands for."""
        if found := self.existing().lookup.get(str(version)):
            return found
        numbers = ", ".join(map(str, list(self.versions)[-20:]))
        if version == LIVE:
            raise NotFound(f'model "{self.name}" has no live version: promote one of {numbers}, or name the version')
        raise NotFound(
            f'model "{self.name}" has no version or alias "{version!s:.80}": '
            f"it has {numbers}, {', '.join([*self.aliases, LATEST])}"
        )

    def rollback_target(self) -> Version:
        """The version that was live before the present one, passing over those deleted since."""
        for number in reversed(self.existing().been_live):
            if number in self.versions and number != self.aliases.get(LIVE):
                return self.versions[number]
        raise Conflict(f'model "{self.name}" has no earlier live version to go back to: promote a version instead')

    def record_of(self, ticket: str) -> Record | None:
        field = b'"ticket":"%b"' % ticket.encode()
        return next((Record.model_validate_json(line) for line in reversed(self.log) if field in line), None)


def _canary_after(canary: Canary | None, record: Record) -> Canary | None:
    """A canary was checked against one live version and is compared with it, so any change to `live` ends it."""
    if record.action == "canary":
        since = canary.since if canary and canary.version == record.version else record.time
        return Canary.model_validate({"version": record.version, "share": record.share, "since": since})
    return None if record.alias == LIVE or record.action in ("end_canary", "delete_model") else canary
