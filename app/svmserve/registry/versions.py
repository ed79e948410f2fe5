"""Publishing, promoting, rolling back and deleting versions. Every method may block on the store."""

import hashlib
import re
import secrets
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING

from svmcore.errors import ModelFileError
from svmserve.errors import Conflict, Damaged, LaterFormat, NotFound, Revoked, ServiceError, StorageFull
from svmserve.records import FILE_PATTERN, LIVE, Version, check_share
from svmserve.registry import canary, promotion, sweeping
from svmserve.registry.log import CONCURRENT_READS, Log
from svmserve.registry.state import NAME_PATTERN, ModelState, Record, check_alias
from svmserve.settings import Settings
from svmserve.storage import disk_errors, open_store

if TYPE_CHECKING:
    from svmcore.model import Model


@dataclass(frozen=True)
class Published:
    """A new version's number, and whether it went live. `warnings` says what held it back."""

    version: int
    live: bool
    warnings: tuple[str, ...] = ()


class Registry:
    """A change is durable, and every server serves it, by the time its method returns."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._store = open_store(settings.models)
        self._log = Log(self._store)

    def names(self) -> list[str]:
        """The models that have a version. A damaged one is listed too, and `state` says what is wrong with it."""
        return list(self.states())

    def states(self) -> dict[str, ModelState | Damaged]:
        """Each of `names` with its state, or with what is wrong with it."""

        def read(name: str) -> ModelState | Damaged:
            try:
                return self._log.read(name)
            except Damaged as error:
                return error

        with ThreadPoolExecutor(CONCURRENT_READS, thread_name_prefix="registry") as threads:
            found = zip(folders := self._folders(), threads.map(read, folders), strict=True)
            return {name: state for name, state in found if isinstance(state, Damaged) or state.versions}

    def state(self, name: str) -> ModelState:
        return self.recorded(name).existing()

    def recorded(self, name: str) -> ModelState:
        """As `state`, also of a model that was deleted or never existed."""
        return self._log.read(name)

    def read_file(self, name: str, version: Version) -> bytes:
        """The version's model file, checked against the hash in the log."""
        data = self._store.read(f"{name}/files/{version.file}")
        self._check_file(name, version, None if data is None else hashlib.sha256(data).hexdigest())
        assert data is not None
        return data

    def open_file(self, name: str, version: Version) -> IO[bytes]:
        """As `read_file`, without holding it in memory. The caller closes it."""
        with (
            disk_errors("the temporary folder"),
            TemporaryDirectory(prefix="svmserve-") as scratch,
            ExitStack() as held,
        ):
            path = self._store.local_path(f"{name}/files/{version.file}", Path(scratch))
            file = held.enter_context(path.open("rb")) if path else None
            self._check_file(name, version, None if file is None else hashlib.file_digest(file, "sha256").hexdigest())
            assert file is not None
            file.seek(0)
            held.pop_all()
            return file

    def _check_file(self, name: str, version: Version, digest: str | None) -> None:
        if digest is None:
            self.state(name).resolve(version.version)
            raise _damaged(name, version, "its file is missing")
        if digest != version.sha256:
            raise _damaged(name, version, "its file is not the one that was published")

    def load(self, name: str, version: str | int | Version = LIVE) -> "Model":
        """The model, read afresh. A server goes through a `ModelCache` instead."""
        from svmcore.model import Model

        found = version if isinstance(version, Version) else self.state(name).resolve(version)
        try:
            return Model.from_bytes(self.read_file(name, found))
        except ModelFileError as error:
            raise _damaged(name, found, str(error)) from error

    def publish(
        self,
        name: str,
        model: "Model",
        *,
        promote: bool = False,
        force: bool = False,
        note: str | None = None,
        doubts: Sequence[str] = (),
        job: str | None = None,
        ticket: str | None = None,
    ) -> Published:
        """Add a version. It goes live when `promote` is set or no version has been live yet, unless it is held back.

        A poor fit, a change that would break callers, or any `doubts` hold it back, and `force` overrules them.
        A `ticket` publishes at most once: a second call returns the first one's version.
        `note` stands in for the one that the model was trained with.
        """
        from svmcore.spec import TrainSpec

        self._log.read(name)  # a bad name or a damaged log is refused before any file is stored
        note = model.spec.note if note is None else TrainSpec.parse({"note": note}).note
        data = model.to_bytes()
        # Equal models get files of their own, so that deleting one cannot race with publishing the other.
        ticket = ticket or secrets.token_hex(16)
        file = f"{hashlib.sha256(data).hexdigest()}-{sweeping.suffix(ticket)}.safetensors"
        report = model.report

        def rule(state: ModelState) -> Record:
            number, now = state.last_number + 1, datetime.now(UTC)
            reasons = [*promotion.flaws(model, promote), *doubts, *(self._breaks(state, model) if promote else ())]
            live = (promote or not state.been_live) and (force or not reasons)
            version = Version(
                version=number,
                created=now,
                file=file,
                size=len(data),
                type=report.type,
                converged=report.converged,
                job=job,
                note=note or None,
            )
            return Record(
                action="publish",
                time=now,
                version=number,
                alias=LIVE if live else None,
                published=version,
                held_back=None if live else reasons or None,
            )

        self._store.put(f"{name}/files/{file}", data)
        try:
            record, _ = self._log.append(name, rule, ticket)
        except (StorageFull, Conflict):
            # After any other failure the record may yet arrive, so its file is left for `sweep` to judge.
            with suppress(ServiceError):
                if all(version.file != file for version in self._log.read(name).versions.values()):
                    self._discard(name, file)
            raise
        if record.published is None or record.published.file != file:
            self._discard(name, file)
        if (published := _published(record)) is None:
            raise Revoked("the job was cancelled, so its model is not published")
        self.settle()
        return published

    def check_writable(self, name: str) -> None:
        """Raise now what `publish` would raise of a store that is read-only or full."""
        probe = f"{name}/files/.{secrets.token_hex(8)}.part"
        self._store.create(probe, b"\n")
        with suppress(ServiceError):
            self._store.delete(probe)

    def published_by(self, name: str, ticket: str) -> Published | None:
        return _published(self._log.read(name).record_of(ticket))

    def revoke(self, name: str, ticket: str) -> Published | None:
        """Make sure that `ticket` never publishes. If it has already, return what it published."""
        return _published(self._log.append(name, lambda _: Record(action="cancel"), ticket)[0])

    def set_alias(self, name: str, alias: str, version: str | int, *, force: bool = False) -> ModelState:
        """Point `alias` at a version that loads. Setting `live` is promotion, which needs `force` to break callers."""
        check_alias(alias)
        target = self.state(name).resolve(version)
        model = self.load(name, target)

        def rule(state: ModelState) -> Record:
            number = state.resolve(target.version).version
            if alias == LIVE and not force and (reasons := self._breaks(state, model)):
                raise Conflict(promotion.refusal(name, number, reasons, "promote it"))
            return Record(action="alias", alias=alias, version=number)

        return self._change(name, rule)

    def set_canary(self, name: str, version: str | int, share: float, *, force: bool = False) -> ModelState:
        """Let a version answer `share` of the requests for `live`, in place of any other canary. 0 makes a shadow."""
        share = check_share(share)
        target = self.state(name).resolve(version)
        model = self.load(name, target)

        def rule(state: ModelState) -> Record:
            number = state.resolve(target.version).version
            canary.check_beside_live(state, number)
            if not force and canary.widens(state, number, share) and (reasons := self._breaks(state, model)):
                raise Conflict(promotion.refusal(name, number, reasons, "make it the canary"))
            return Record(format=2, action="canary", version=number, share=share)

        return self._change(name, rule)

    def end_canary(self, name: str) -> ModelState:
        return self._change(name, canary.ending)

    def delete_alias(self, name: str, alias: str) -> ModelState:
        check_alias(alias)

        def rule(state: ModelState) -> Record:
            if alias not in state.existing().aliases:
                raise NotFound(f'model "{name}" has no alias "{alias}"')
            return Record(action="unalias", alias=alias, version=state.aliases[alias])

        return self._change(name, rule)

    def rollback(self, name: str) -> ModelState:
        """Undo the last change in who answers: end a canary that does, or else step back through the live versions.

        No check of promotion stands in its way.
        """

        def rule(state: ModelState) -> Record:
            if state.canary and state.canary.share:
                return canary.ending(state)
            target = state.rollback_target()
            self.load(name, target)
            return Record(action="rollback", alias=LIVE, version=target.version)

        return self._change(name, rule)

    def delete_version(self, name: str, version: str | int) -> ModelState:
        """Delete a version that is no canary and has no alias. Its number is never used again."""
        target = self.state(name).resolve(version)

        def rule(state: ModelState) -> Record:
            number = state.resolve(target.version).version
            if aliases := [alias for alias, aliased in state.aliases.items() if aliased == number]:
                raise Conflict(
                    f'version {number} of model "{name}" is {" and ".join(aliases)}: move or delete that alias first'
                )
            if state.canary and state.canary.version == number:
                raise Conflict(f'version {number} of model "{name}" is the canary: end the canary first')
            return Record(action="delete", version=number)

        state = self._change(name, rule)
        self._discard(name, target.file)
        return state

    def delete_model(self, name: str) -> None:
        """Delete every version and alias, even of a damaged model. A new model of this name continues the numbering."""
        files: list[str] = []

        def rule(state: ModelState) -> Record:
            files[:] = [version.file for version in state.existing().versions.values()]
            return Record(action="delete_model")

        try:
            self._log.read(name, afresh=True)
        except LaterFormat:
            raise
        except Damaged:
            files = [file for file in self._store.objects(f"{name}/files") if re.fullmatch(FILE_PATTERN, file)]
            self._log.start_over(name)
            self.settle()
        else:
            self._change(name, rule)
        for file in files:
            self._discard(name, file)

    def settle(self) -> None:
        """Wait until no server still trusts what it read before this call."""
        time.sleep(self.settings.trust_seconds)

    def sweep(self, older_than: float) -> None:
        """Remove what killed writers left behind more than `older_than` seconds ago."""
        cutoff = time.time() - older_than
        for name in self._folders():
            with suppress(Damaged):
                written = {part: self._store.objects(f"{name}/{part}") for part in ("files", "log")}
                state = self._log.read(name)
                is_leftover = sweeping.leftovers(state)
                for part, objects in written.items():
                    for file, when in objects.items():
                        if when < cutoff and is_leftover(file):
                            self._store.delete(f"{name}/{part}/{file}")
                self._log.checkpoint(state)

    def _breaks(self, state: ModelState, model: "Model") -> list[str]:
        if LIVE not in state.aliases:
            return []
        try:
            return promotion.breaks(self.load(state.name, state.resolve(LIVE)), model)
        except (Damaged, NotFound):
            # A damaged version has no callers to break. If it was deleted meanwhile, the log has grown,
            # so the writer loses its race and checks again.
            return []

    def _folders(self) -> list[str]:
        return sorted(name for name in self._store.folders() if re.fullmatch(NAME_PATTERN, name))

    def _change(self, name: str, rule: Callable[[ModelState], Record]) -> ModelState:
        _, state = self._log.append(name, rule)
        self.settle()
        return state

    def _discard(self, name: str, file: str) -> None:
        with suppress(ServiceError):
            self._store.delete(f"{name}/files/{file}")


def _published(record: Record | None) -> Published | None:
    if record is None or record.published is None:
        return None
    warnings = (promotion.held_back(record.held_back),) if record.held_back else ()
    return Published(record.published.version, record.alias == LIVE, warnings)


def _damaged(name: str, version: Version, why: str) -> Damaged:
    return Damaged(
        f'version {version.version} of model "{name}" is damaged: {why}. '
        f"Restore {name}/files/{version.file} from a backup, or use another version"
    )
