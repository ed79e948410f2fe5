"""Versions and aliases over a folder or a bucket, and the cache of loaded models."""

from app.registry.cache import Loaded, ModelCache
from app.registry.state import LATEST, LIVE, Event, ModelState, Version, check_name
from app.registry.versions import Published, Registry, unconverged_warnings

__all__ = [
    "LATEST",
    "LIVE",
    "Event",
    "Loaded",
    "ModelCache",
    "ModelState",
    "Published",
    "Registry",
    "Version",
    "check_name",
    "unconverged_warnings",
]
