"""What the pages have taken from model files, kept so that each file is opened once.

Models are read past the serving cache, so that browsing old versions never pushes a live one out of it.
"""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from svmcore.model import Model
from svmserve.console.comparison import Digest
from svmserve.console.options import inherited
from svmserve.console.pages import Pictures, View
from svmserve.records import Version
from svmserve.registry import Registry

T = TypeVar("T")

# Opening model files and drawing them take a core, and the other cores are for scoring.
one_at_a_time = threading.Lock()


def _kept(take: Callable[[Model], T], most: int) -> Callable[[Registry, str, Version], T]:
    # Requests that waited for the same version, as after an impatient reload, get the first one's result.
    @lru_cache(maxsize=1)
    def taken(registry: Registry, name: str, version: Version) -> T:
        return take(registry.load(name, version))

    @lru_cache(maxsize=most)
    def kept(registry: Registry, name: str, version: Version) -> T:
        with one_at_a_time:
            return taken(registry, name, version)

    return kept


digest = _kept(Digest.of, 4096)
view = _kept(View.of, 32)
pictures = _kept(Pictures.of, 16)
options = _kept(inherited, 16)
