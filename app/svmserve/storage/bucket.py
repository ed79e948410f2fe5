"""Objects in an S3 bucket. The endpoint, region and credentials come from the usual AWS_* variables."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PermissionDeniedError, PreconditionError
from obstore.store import S3Store

from svmserve.errors import Misconfigured, ReadOnly, ServiceError, Unavailable
from svmserve.storage.folder import disk_errors

# The wait for an answer's next byte includes the sending of the request, so one part of a file gets far longer.
ANSWER_SECONDS, PART_SECONDS = 20, 300
CONFLICT_PAUSES = (0.1, 0.5, 2.0)

_REGION = "set AWS_REGION to the bucket's region"
_TOKEN = "renew AWS_SESSION_TOKEN"
_REMEDIES = {
    "AccessDenied": "let these credentials list, read, write and delete there",
    "AuthorizationHeaderMalformed": _REGION,
    "ExpiredToken": _TOKEN,
    "InvalidAccessKeyId": "check AWS_ACCESS_KEY_ID",
    "InvalidBucketName": "correct the bucket's name",
    "InvalidToken": _TOKEN,
    "NoSuchBucket": "create the bucket, or correct its name",
    "NotImplemented": "use a server that has conditional writes (If-None-Match)",
    "PermanentRedirect": _REGION,
    "RequestTimeTooSkewed": "set this machine's clock",
    "SignatureDoesNotMatch": "check AWS_SECRET_ACCESS_KEY",
}


class Bucket:
    def __init__(self, url: str) -> None:
        self._url = url
        with self._errors():
            self._store, self._bulk = (_client(url, seconds) for seconds in (ANSWER_SECONDS, PART_SECONDS))

    def create(self, key: str, data: bytes) -> bool:
        with self._errors(writing=True):
            try:
                obstore.put(self._store, key, data, mode="create", use_multipart=False)
            except (AlreadyExistsError, PreconditionError):
                return False
            return True

    def put(self, key: str, data: bytes | Path) -> None:
        with self._errors(writing=True):
            # S3 answers 409 while another write of the key is under way, which says nothing of how that one ends.
            for pause in CONFLICT_PAUSES:
                with suppress(AlreadyExistsError):
                    obstore.put(self._bulk, key, data, max_concurrency=4)
                    return
                time.sleep(pause)
            obstore.put(self._bulk, key, data, max_concurrency=4)

    def read(self, key: str) -> bytes | None:
        with self._errors(), _unless_absent():
            return obstore.get(self._store, key).bytes().to_bytes()
        return None

    def local_path(self, key: str, scratch: Path) -> Path | None:
        path = scratch / key.rpartition("/")[2]
        with disk_errors(scratch), self._errors(), _unless_absent(), path.open("wb") as out:
            out.writelines(obstore.get(self._store, key).stream())
            return path
        return None

    def delete(self, key: str) -> None:
        with self._errors(writing=True), _unless_absent():
            obstore.delete(self._store, key)

    def objects(self, prefix: str = "") -> dict[str, float]:
        with self._errors():
            listing = obstore.list_with_delimiter(self._store, prefix)["objects"]
        return {item["path"].rpartition("/")[2]: item["last_modified"].timestamp() for item in listing}

    def folders(self) -> list[str]:
        with self._errors():
            return list(obstore.list_with_delimiter(self._store)["common_prefixes"])

    @contextmanager
    def _errors(self, writing: bool = False) -> Iterator[None]:
        try:
            yield
        except (BaseError, FileNotFoundError) as error:
            raise self._explained(error, writing) from error

    def _explained(self, error: Exception, writing: bool) -> ServiceError:
        """Only the code and the message of S3's answer are quoted: the rest of it can hold a signature."""
        code, message = (_element(error, name) for name in ("Code", "Message"))
        if writing and (code == "AccessDenied" or (isinstance(error, PermissionDeniedError) and not code)):
            return ReadOnly(f"these credentials may not write to {self._url}: {_REMEDIES['AccessDenied']}")
        start = f"cannot use the bucket {self._url}"
        if code in _REMEDIES:
            return Misconfigured(f"{start}, which answers {code} ({message}): {_REMEDIES[code]}")
        if code:
            return Unavailable(f"{start}, which answers {code} ({message}): try again shortly")
        # The library's first line ends with what went wrong, and its innermost cause is in the lines below.
        cause = str(error).splitlines()[0][-200:].rpartition(" - ")[2]
        inner = re.findall(r'message: "([^"]{1,100})"', str(error))[-1:]
        return Unavailable(f"{start} ({': '.join([cause, *inner])}): check AWS_ENDPOINT_URL and the credentials")


def _client(url: str, seconds: int) -> S3Store:
    # The stock policy retries for three minutes, while a request waits. Plain HTTP is used only where the endpoint
    # says http://.
    return S3Store.from_url(
        url,
        client_options={"allow_http": True, "connect_timeout": "3s", "read_timeout": f"{seconds}s", "timeout": "1h"},
        retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=10)},
    )


def _element(error: Exception, name: str) -> str:
    found = re.search(rf"<{name}>([^<]{{1,200}})", str(error))
    return found[1].rstrip(".") if found else ""


@contextmanager
def _unless_absent() -> Iterator[None]:
    """S3 has one status for a missing object and a missing bucket."""
    try:
        yield
    except FileNotFoundError as error:
        if _element(error, "Code") == "NoSuchBucket":
            raise
