"""HTTP requests, and what their failures raise."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from svmserve.errors import Invalid, ServiceError
from svmserve.records import Job

T = TypeVar("T")
_CONNECT_SECONDS = 10
_POLL_SECONDS = 30


class ServerError(ServiceError):
    """The server refused or failed, and the message is its own. `status` is the HTTP status."""

    def __init__(self, message: str, status: int = 503, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class Unreachable(ServerError):
    """No answer came."""


class JobFailed(ServerError):
    """The job ended with no version: it failed or was cancelled."""

    def __init__(self, job: Job) -> None:
        super().__init__(job.error or f"job {job.id} was cancelled", 200)
        self.job = job

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.job,)


def public_url(url: str) -> str:
    """The URL as it may be shown or saved: without the user, the password and the query. It need not be valid."""
    return re.sub(r"^(\w+://)?(?:[^?]*@)?([^?#]*).*", r"\1\2", url, flags=re.DOTALL).rstrip("/")


class Connection:
    def __init__(self, url: str, key: str | None, timeout: float | None) -> None:
        try:
            base = httpx.URL(url)
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host or base.query or (base.port or 0) > 65535:
            shown = public_url(url) + ("?..." if "?" in url else "")
            raise Invalid(f"{shown!r:.200} is not a server's URL: give one like http://127.0.0.1:8000")
        if key and not key.strip().isprintable():
            raise Invalid("the key holds a line break or a control character: copy it again")
        self.url = public_url(str(base))
        self._http = httpx.Client(
            base_url=base,
            headers={b"Authorization": f"Bearer {key.strip()}".encode()} if key else {},
            timeout=httpx.Timeout(timeout, connect=_CONNECT_SECONDS),
            # Loading the certificates takes longer than most requests, and no redirect is followed.
            verify=base.scheme == "https",
            # A proxy would look for "this machine" on its own.
            trust_env=base.host not in ("localhost", "127.0.0.1", "::1"),
        )

    def close(self) -> None:
        self._http.close()

    def poll_timeout(self, wait: float) -> httpx.Timeout:
        """For an answer that the server may hold back for `wait` seconds. A machine that has died never hangs up."""
        return httpx.Timeout(
            wait + min(self._http.timeout.read or _POLL_SECONDS, _POLL_SECONDS), connect=_CONNECT_SECONDS
        )

    def send(
        self, method: str, *path: str | int, query: dict[str, Any] | None = None, stream: bool = False, **body: Any
    ) -> httpx.Response:
        """`path` is the route's segments. One such as ".." is refused, since it would lead to another route."""
        for part in map(str, path):
            if not part.strip(".") or "/" in part:
                raise Invalid(f"{part!r:.80} is no name of a model, version, alias or job: check it")
        route = "/".join(quote(str(part), safe="", errors="replace") for part in path)
        given = {name: value for name, value in (query or {}).items() if value is not None}
        with self._reaching(method):
            response = self._http.send(self._http.build_request(method, route, params=given, **body), stream=stream)
            if response.is_success:
                return response
            response.read()
        wait = response.headers.get("retry-after", "")
        raise ServerError(self._detail(response), response.status_code, int(wait) if wait.isdecimal() else None)

    def json(self, read: Callable[[Any], T], method: str, *path: str | int, **request: Any) -> T:
        """What `read` makes of the answer."""
        response = self.send(method, *path, **request)
        return self._read(read, response.content, response)

    def json_lines(self, read: Callable[[Any], T], method: str, *path: str | int, **request: Any) -> Iterator[T]:
        """What `read` makes of each line of the answer, as it arrives."""
        with closing(self.send(method, *path, stream=True, **request)) as response, self._reaching("GET"):
            pieces: list[bytes] = []
            for chunk in response.iter_bytes():
                *ends, rest = chunk.split(b"\n")
                for end in ends:
                    yield self._read(read, b"".join([*pieces, end]), response)
                    pieces = []
                pieces.append(rest)
            if any(pieces) or not response.num_bytes_downloaded:
                yield self._read(read, b"".join(pieces), response)

    def _read(self, read: Callable[[Any], T], content: bytes, response: httpx.Response) -> T:
        """If `read` does not find what it needs, some other service gave the answer."""
        try:
            return read(msgspec.json.decode(content))
        except (msgspec.DecodeError, ValueError, LookupError, TypeError):
            raise ServerError(self._foreign(response), response.status_code) from None

    @contextmanager
    def _reaching(self, method: str) -> Iterator[None]:
        try:
            yield
        except httpx.RequestError as error:
            cause = str(error) or type(error).__name__
            remedy = "check the URL, and that the server runs"
            if method != "GET" and isinstance(error, (httpx.ReadError, httpx.ReadTimeout, httpx.RemoteProtocolError)):
                remedy += ". It may have acted on the request, so look before you repeat a change"
            raise Unreachable(f"no answer from {self.url} ({cause}): {remedy}") from error

    def _detail(self, response: httpx.Response) -> str:
        if response.headers.get("content-type") == "application/problem+json":
            try:
                return str(response.json()["detail"])
            except (ValueError, LookupError, TypeError):
                pass
        return self._foreign(response)

    def _foreign(self, response: httpx.Response) -> str:
        answer = f"{response.status_code} {response.reason_phrase}"
        answer += f" to {response.headers['location']:.200}" if response.has_redirect_location else ""
        return f"{self.url} answered {answer}, and not as svmserve does: check the URL and any proxy before the server"
