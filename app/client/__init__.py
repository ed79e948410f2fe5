"""A typed client for a svmserve server: `from app.client import Client`."""

from app.client.client import Client
from app.client.connection import JobFailed, ServerError, Unreachable
from app.results import Answers, ModelInfo, NewVersion, Trained, VersionInfo

__all__ = [
    "Answers",
    "Client",
    "JobFailed",
    "ModelInfo",
    "NewVersion",
    "ServerError",
    "Trained",
    "Unreachable",
    "VersionInfo",
]
