"""Who may call what: two keys, or with no key set, the programs on this machine.

A browser lends its standing to any page that it shows: its address, its password, a gateway's cookie. So a request
that rests on one of those changes nothing unless this server's own page sent it.
"""

import base64
import binascii
import hmac
import re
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
    **dict.fromkeys(("/predict", "/decision_function", "/predict_proba", "/explain", "/metrics"), AccessLevel.SCORING),
    **dict.fromkeys(("/", "/console"), AccessLevel.CONSOLE),
}
_MODEL_PAGES = {"openapi.json": AccessLevel.SCORING, "docs": AccessLevel.OPEN}
_OF_A_MODEL = re.compile(r"/models/[^/]+/([^/]+)")
# Another site's page cannot add a header beside the password: that takes Access-Control-Allow-Credentials.
CONSOLE_HEADER = b"x-svmserve-console"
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
    if path.startswith(("/docs/", "/console/assets/")):
        return AccessLevel.OPEN
    if page := _OF_A_MODEL.fullmatch(path):
        return _MODEL_PAGES.get(page[1], AccessLevel.ADMIN)
    return AccessLevel.CONSOLE if path.startswith("/console/") else AccessLevel.ADMIN


class Access:
    def __init__(self, settings: Settings) -> None:
        self._off = settings.auth == "off"
        self._api_keys = [key.encode() for key in settings.api_keys]
        self._admin_keys = [key.encode() for key in settings.admin_keys]
        self.keyed = not self._off and bool(self._api_keys or self._admin_keys)
        # Only origins that are named: "*" must not hand a server with no key to every page on the web.
        self._origins = frozenset(origin.encode() for origin in settings.origins if origin != "*")

    def check(self, call: Call) -> None:
        """Raise 401 or 403 unless this caller may use this path."""
        if self.keyed:
            return self._check_key(call)
        if self._off:
            if _changes_from_elsewhere(call) and call.headers.get(b"origin") not in self._origins:
                raise HTTPException(
                    403,
                    "another site's page sent this request: list that site in SVMSERVE_CORS_ORIGINS, "
                    "or if it is this server's own, have the proxy pass on the Host header",
                )
        elif (reason := _why_foreign(call, self._origins)) and access_level(call.path) is not AccessLevel.OPEN:
            raise HTTPException(
                403,
                f"with no key set, only programs on the server's own machine are served, and {reason}: "
                "start the server with SVMSERVE_ADMIN_KEY or SVMSERVE_API_KEY, and send that key as a bearer token",
            )
        return None

    def is_admin(self, call: Call) -> bool:
        """Whether a call that passed `check` may see all that the admin key opens."""
        return not self.keyed or _is_key(_given_key(call, access_level(call.path))[1], self._admin_keys)

    def _check_key(self, call: Call) -> None:
        needed = access_level(call.path)
        if needed is AccessLevel.OPEN:
            return
        scheme, key = _given_key(call, needed)
        if _is_key(key, self._admin_keys):
            return
        if _is_key(key, self._api_keys):
            if needed is AccessLevel.SCORING:
                return
            if scheme == b"bearer":
                raise HTTPException(403, "the API key opens only scoring and metrics: this needs SVMSERVE_ADMIN_KEY")
        if _takes_password(call, needed):
            # A challenge makes the browser send the password that it holds, or else ask for one. An open page whose
            # password has been changed would have it ask every few seconds.
            again = key and CONSOLE_HEADER in call.headers
            challenge = "Bearer" if again else 'Basic realm="svmserve", charset="UTF-8"'
            remedy = "sign in with any user name, and SVMSERVE_ADMIN_KEY as the password"
        else:
            challenge, remedy = "Bearer", "send the header Authorization: Bearer <key>"
        raise HTTPException(
            401, f"the key is {'wrong' if key else 'missing'}: {remedy}", {"WWW-Authenticate": challenge}
        )


def _given_key(call: Call, needed: AccessLevel) -> tuple[bytes, bytes]:
    """The scheme, and the key if that scheme counts here."""
    scheme, _, key = call.headers.get(b"authorization", b"").partition(b" ")
    scheme, key = scheme.lower(), key.strip()
    if scheme == b"bearer":
        return scheme, key
    return scheme, _password(key) if scheme == b"basic" and _takes_password(call, needed) else b""


def _takes_password(call: Call, needed: AccessLevel) -> bool:
    """A password opens the console's pages, which change nothing, and whatever their own script asks for."""
    return needed is AccessLevel.CONSOLE or (CONSOLE_HEADER in call.headers and not _from_another_site(call))


def _changes_from_elsewhere(call: Call) -> bool:
    changes = call.scope["method"] not in ("GET", "HEAD") and access_level(call.path) is AccessLevel.ADMIN
    return changes and _from_another_site(call)


def _from_another_site(call: Call) -> bool:
    """Another port is another site too. A browser sends Sec-Fetch-Site only over TLS and to this machine."""
    headers = call.headers
    if site := headers.get(b"sec-fetch-site"):
        return site not in (b"same-origin", b"none")
    own = headers.get(b"host"), headers.get(b"x-forwarded-host", b"").partition(b",")[0] or None
    return b"origin" in headers and headers[b"origin"].partition(b"://")[2] not in own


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
    if (origin := headers.get(b"origin")) is not None and origin.partition(b"://")[2] != host:
        if origin not in origins:
            return "this request's Origin is another site's page"
        if _changes_from_elsewhere(call):
            return "a page of SVMSERVE_CORS_ORIGINS may only read and score"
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
