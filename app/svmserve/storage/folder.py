"""Objects as files in a folder."""

import errno
import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from svmserve.errors import ReadOnly, StorageFull, Unavailable

DRAFT_PATTERN = r"\.[0-9a-f]{16}\.part"
"""What a writer that is killed leaves behind."""


@contextmanager
def disk_errors(place: object) -> Iterator[None]:
    """Turn an OSError into the service error that names its remedy."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise StorageFull(f"no room on the disk for {place} ({error.strerror}): free some space") from error
        if error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
            raise ReadOnly(f"{place} is read-only or closed to this user: check its mount and owner") from error
        raise Unavailable(f"cannot use {place}: {error.strerror}") from error


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


class Folder:
    """Plain system calls rather than obstore's local store, which neither syncs nor reports an errno."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def create(self, key: str, data: bytes | Path) -> bool:
        path = self._root / key
        draft = path.with_name(f".{secrets.token_hex(8)}.part")
        with disk_errors(self._root):
            _make_folder(path.parent)
            try:
                with draft.open("xb") as out, data.open("rb") if isinstance(data, Path) else io.BytesIO(data) as source:
                    shutil.copyfileobj(source, out, 2**20)
                    out.flush()
                    os.fsync(out.fileno())
                # Unlike a rename, a link fails if the name is taken.
                os.link(draft, path)
                return True
            except FileExistsError:
                return False
            finally:
                draft.unlink(missing_ok=True)
                _sync_folder(path.parent)

    def put(self, key: str, data: bytes | Path) -> None:
        self.create(key, data)

    def read(self, key: str) -> bytes | None:
        with disk_errors(self._root), suppress(FileNotFoundError, NotADirectoryError):
            return (self._root / key).read_bytes()
        return None

    def local_path(self, key: str, scratch: Path) -> Path | None:
        path = self._root / key
        with disk_errors(self._root):
            return path if path.exists() else None

    def delete(self, key: str) -> None:
        with disk_errors(self._root):
            (self._root / key).unlink(missing_ok=True)

    def objects(self, prefix: str = "") -> dict[str, float]:
        found = {}
        with disk_errors(self._root):
            for entry in self._entries(prefix):
                with suppress(FileNotFoundError):
                    if entry.is_file():
                        # Not mtime, which makes a file that is being restored from a backup look old.
                        found[entry.name] = entry.stat().st_ctime
        return found

    def folders(self) -> list[str]:
        with disk_errors(self._root):
            return [entry.name for entry in self._entries("") if entry.is_dir()]

    def _entries(self, prefix: str) -> list[os.DirEntry[str]]:
        try:
            return list(os.scandir(self._root / prefix))
        except (FileNotFoundError, NotADirectoryError):
            return []
