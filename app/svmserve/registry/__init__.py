"""Versions and aliases over a folder or a bucket, and the cache of loaded models."""

from svmserve.records import LATEST, LIVE, Event, Version
from svmserve.registry.cache import Loaded, ModelCache
from svmserve.registry.canary import Router, routed
from svmserve.registry.state import ModelState, check_name
from svmserve.registry.versions import Published, Registry

__all__ = [
    "LATEST",
    "LIVE",
    "Event",
    "Loaded",
    "ModelCache",
    "ModelState",
    "Published",
    "Registry",
    "Router",
    "Version",
    "check_name",
    "routed",
]
