"""A folder or an S3 bucket of objects that are written once, whole, and durably."""

import errno
import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Protocol

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PermissionDeniedError, PreconditionError
from obstore.store import S3Store

from svmserve.errors import ReadOnly, StorageFull, Unavailable


class Store(Protocol):
    """Keys are `/`-separated and made by this package, never taken from a request as they are."""

    def create(self, key: str, data: bytes | Path) -> bool:
        """Store `data` unless `key` exists, atomically, and say whether it did."""

    def read(self, key: str) -> bytes | None: ...

    def local_path(self, key: str, scratch: Path) -> Path | None:
        """The object as a file to read, copied into the folder `scratch` if it is remote."""

    def delete(self, key: str) -> None: ...

    def objects(self, prefix: str = "") -> dict[str, float]:
        """The name and the time of writing of each object directly under `prefix`."""

    def folders(self) -> list[str]: ...


def open_store(location: str) -> Store:
    """The store at a path or an `s3://` URL. Nothing is touched until it is used."""
    return Bucket(location) if location.startswith("s3://") else Folder(Path(location).expanduser().absolute())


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


class Bucket:
    """The endpoint, region and credentials come from the usual AWS_* variables."""

    def __init__(self, url: str) -> None:
        self._url = url
        with self._errors():
            # The stock policy retries for three minutes, while a request waits. Plain HTTP is used only where
            # the endpoint says http://.
            self._store = S3Store.from_url(
                url,
                client_options={"allow_http": True, "connect_timeout": "3s", "read_timeout": "20s", "timeout": "10m"},
                retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=10)},
            )

    def create(self, key: str, data: bytes | Path) -> bool:
        with self._errors():
            if isinstance(data, Path):
                # Only a single-part put can be conditional, and that holds the whole file in memory.
                # Files are given random keys, so they need no condition.
                obstore.put(self._store, key, data, max_concurrency=4)
                return True
            try:
                obstore.put(self._store, key, data, mode="create", use_multipart=False)
            except (AlreadyExistsError, PreconditionError):
                return False
            except PermissionDeniedError as error:
                raise ReadOnly(f"these credentials may not write to {self._url}") from error
            return True

    def read(self, key: str) -> bytes | None:
        with self._errors(), suppress(FileNotFoundError):
            return obstore.get(self._store, key).bytes().to_bytes()
        return None

    def local_path(self, key: str, scratch: Path) -> Path | None:
        path = scratch / key.rpartition("/")[2]
        with disk_errors(scratch), self._errors(), suppress(FileNotFoundError), path.open("wb") as out:
            out.writelines(obstore.get(self._store, key).stream())
            return path
        return None

    def delete(self, key: str) -> None:
        with self._errors(), suppress(FileNotFoundError):
            obstore.delete(self._store, key)

    def objects(self, prefix: str = "") -> dict[str, float]:
        with self._errors():
            listing = obstore.list_with_delimiter(self._store, prefix)["objects"]
        return {item["path"].rpartition("/")[2]: item["last_modified"].timestamp() for item in listing}

    def folders(self) -> list[str]:
        with self._errors():
            return list(obstore.list_with_delimiter(self._store)["common_prefixes"])

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, FileNotFoundError) as error:
            raise Unavailable(f"cannot use the bucket {self._url}: {str(error).splitlines()[0]:.300}") from error
