"""Who may call what: two keys, or with no key set, the programs on this machine."""

import base64
import binascii
import hmac
from enum import Enum, auto
from functools import lru_cache
from ipaddress import IPv6Address, ip_address
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException

from svmserve.api.call import Call
from svmserve.api.problems import speaks_v2
from svmserve.settings import Settings


class AccessLevel(Enum):
    OPEN = auto()
    SCORING = auto()
    CONSOLE = auto()
    ADMIN = auto()


_LEVELS = {
    **dict.fromkeys(
        ("/health", "/ready", "/v2/health/live", "/v2/health/ready", "/docs", "/openapi.json"), AccessLevel.OPEN
    ),
    **dict.fromkeys(("/predict", "/decision_function", "/predict_proba", "/metrics"), AccessLevel.SCORING),
    **dict.fromkeys(("/", "/console"), AccessLevel.CONSOLE),
}
_FORWARDING = frozenset(
    b"forwarded via x-forwarded-for x-forwarded-host x-forwarded-port x-forwarded-prefix x-forwarded-proto "
    b"x-forwarded-server x-real-ip x-client-ip true-client-ip cf-connecting-ip".split()
)


def access_level(path: str) -> AccessLevel:
    """What a path asks of its caller. A path that is not listed needs the admin key."""
    if path in _LEVELS:
        return _LEVELS[path]
    if speaks_v2(path):
        return AccessLevel.SCORING
    if path.startswith("/docs/"):
        return AccessLevel.OPEN
    return AccessLevel.CONSOLE if path.startswith("/console/") else AccessLevel.ADMIN


class Access:
    def __init__(self, settings: Settings) -> None:
        self._off = settings.auth == "off"
        self._api_keys = [key.encode() for key in settings.api_keys]
        self._admin_keys = [key.encode() for key in settings.admin_keys]
        # Only origins that are named: "*" must not hand a server with no key to every page on the web.
        self._origins = frozenset(origin.encode() for origin in settings.origins if origin != "*")

    def check(self, call: Call) -> None:
        """Raise 401 or 403 unless this caller may use this path."""
        if self._off:
            return
        if self._api_keys or self._admin_keys:
            self._check_key(call)
        elif (reason := _why_foreign(call, self._origins)) and access_level(call.path) is not AccessLevel.OPEN:
            raise HTTPException(
                403,
                f"with no key set, only programs on the server's own machine are served, and {reason}: "
                "start the server with SVMSERVE_ADMIN_KEY or SVMSERVE_API_KEY, and send that key as a bearer token",
            )

    def _check_key(self, call: Call) -> None:
        needed = access_level(call.path)
        if needed is AccessLevel.OPEN:
            return
        scheme, _, key = call.headers.get(b"authorization", b"").partition(b" ")
        scheme, key = scheme.lower(), key.strip()
        # A browser repeats its password on requests that other sites start, so the password opens only pages.
        if scheme == b"basic" and needed is AccessLevel.CONSOLE:
            key = _password(key)
        elif scheme != b"bearer":
            key = b""
        if _is_key(key, self._admin_keys):
            return
        if _is_key(key, self._api_keys):
            if needed is AccessLevel.SCORING:
                return
            if scheme == b"bearer":
                raise HTTPException(403, "the API key opens only scoring and metrics: this needs SVMSERVE_ADMIN_KEY")
        if needed is AccessLevel.CONSOLE:
            challenge = 'Basic realm="svmserve", charset="UTF-8"'
            remedy = "sign in with any user name, and SVMSERVE_ADMIN_KEY as the password"
        else:
            challenge, remedy = "Bearer", "send the header Authorization: Bearer <key>"
        raise HTTPException(
            401, f"the key is {'wrong' if key else 'missing'}: {remedy}", {"WWW-Authenticate": challenge}
        )


def _is_key(given: bytes, keys: list[bytes]) -> bool:
    return any(hmac.compare_digest(given, key) for key in keys)


def _password(credentials: bytes) -> bytes:
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except binascii.Error:
        return b""


def _why_foreign(call: Call, origins: frozenset[bytes]) -> str | None:
    headers, peer = call.headers, call.scope.get("client")
    if not _FORWARDING.isdisjoint(headers):
        return "this request came through a proxy"
    if not peer or not _is_loopback(peer[0]):
        return "this request came from another address"
    host = headers.get(b"host", b"localhost")
    if not _names_this_machine(host):
        return "this request's Host is not localhost"
    if (origin := headers.get(b"origin")) is not None and origin.partition(b"://")[2] != host and origin not in origins:
        return "this request's Origin is another site's page"
    return None


@lru_cache(maxsize=64)
def _is_loopback(text: str) -> bool:
    try:
        address = ip_address(text)
    except ValueError:
        return False
    return (address.ipv4_mapped or address if isinstance(address, IPv6Address) else address).is_loopback


@lru_cache(maxsize=64)
def _names_this_machine(host: bytes) -> bool:
    try:
        name = urlsplit(f"//{host.decode()}").hostname or ""
    except ValueError:
        return False
    return name in ("localhost", "0.0.0.0") or _is_loopback(name)
