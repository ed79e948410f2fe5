"""A canary's rules: when a version may be one, and which requests for `live` it answers."""

import hashlib
from collections.abc import Callable

from svmserve.errors import Conflict, NotFound
from svmserve.records import LIVE
from svmserve.registry.state import ModelState, Record

Router = Callable[[ModelState], str]
"""Given the state of a model that has a canary, the version that answers."""


def routed(state: ModelState, key: bytes) -> str:
    """The version that answers the caller with this routing key.

    A key has a fixed place between 0 and 1, and the canary answers the places below its share. So every process
    agrees, and a growing share only adds callers. Each canary deals the places anew, so that the same callers do not
    meet every new version first. Servers of two releases may run side by side, so the hash must never change.
    """
    if (canary := state.canary) is None:
        return LIVE
    digest = hashlib.blake2b(b"%b/%d/%b" % (state.name.encode(), canary.version, key), digest_size=8).digest()
    return str(canary.version) if int.from_bytes(digest) < canary.share * 2**64 else LIVE


def check_beside_live(state: ModelState, version: int) -> None:
    if LIVE not in state.aliases:
        raise Conflict(f'model "{state.name}" has no live version for a canary to stand beside: promote one first')
    if state.aliases[LIVE] == version:
        raise Conflict(f'version {version} of model "{state.name}" is live already: choose another as the canary')


def widens(state: ModelState, version: int, share: float) -> bool:
    """Whether the change brings a version to more callers. One that does not needs no check."""
    return state.canary is None or state.canary.version != version or state.canary.share < share


def ending(state: ModelState) -> Record:
    if (canary := state.existing().canary) is None:
        raise NotFound(f'model "{state.name}" has no canary')
    return Record(format=2, action="end_canary", version=canary.version)
