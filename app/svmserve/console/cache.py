"""What the pages have taken from model files, kept so that each file is opened once.

Models are read past the serving cache, so that browsing old versions never pushes a live one out of it.
A large one is read in a subprocess, since drawing it can take many times its size.
"""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from svmcore.model import Model
from svmserve.api.service import Service
from svmserve.console.comparison import Digest
from svmserve.console.options import inherited
from svmserve.console.pages import Pictures, View
from svmserve.records import Version
from svmserve.registry import Registry
from svmserve.scoring.effort import MODERATE_BYTES
from svmserve.settings import Settings

T = TypeVar("T")

# Opening model files and drawing them take a core, and the other cores are for scoring.
one_at_a_time = threading.Lock()


def _from_store(take: Callable[[Model], T], settings: Settings, name: str, version: Version) -> T:
    return take(Registry(settings).load(name, version))


def _kept(take: Callable[[Model], T], most: int) -> Callable[[Service, str, Version], T]:
    # Requests that waited for the same version, as after an impatient reload, get the first one's result.
    @lru_cache(maxsize=1)
    def taken(service: Service, name: str, version: Version) -> T:
        if version.size <= MODERATE_BYTES:
            return take(service.registry.load(name, version))
        limit = service.settings.request_memory + 16 * version.size
        found: T = service.drawing.wait_for(limit, _from_store, take, service.settings, name, version)
        return found

    @lru_cache(maxsize=most)
    def kept(service: Service, name: str, version: Version) -> T:
        with one_at_a_time:
            return taken(service, name, version)

    return kept


digest = _kept(Digest.of, 4096)
view = _kept(View.of, 32)
pictures = _kept(Pictures.of, 16)
options = _kept(inherited, 16)
