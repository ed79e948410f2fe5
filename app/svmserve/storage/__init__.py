"""A folder or an S3 bucket of objects that are written once, whole, and durably."""

from pathlib import Path
from typing import Protocol

from svmserve.storage.bucket import Bucket
from svmserve.storage.folder import DRAFT_PATTERN, Folder, disk_errors

__all__ = ["DRAFT_PATTERN", "Folder", "Store", "disk_errors", "open_store"]


class Store(Protocol):
    """Keys are `/`-separated and made by this package, never taken from a request as they are."""

    def create(self, key: str, data: bytes) -> bool:
        """Store a short record unless `key` exists, atomically. False also when another write of `key` is under way."""

    def put(self, key: str, data: bytes | Path) -> None:
        """Store a file of any size, under a key that only this content is ever given."""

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
