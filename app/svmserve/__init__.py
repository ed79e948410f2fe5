"""The svmserve service, its command line, and its client: `from svmserve import Client`.

Names are imported when first used, so that a server or a command never pays for the client's libraries.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from svmserve.client import Client, JobFailed, ServerError, Unreachable

__all__ = ["Client", "JobFailed", "ServerError", "Unreachable"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module("svmserve.client"), name)
    raise AttributeError(f"module 'svmserve' has no attribute {name!r}")
