"""A typed client for a svmserve server: `from svmserve import Client`."""

from svmserve.client.client import Client
from svmserve.client.connection import JobFailed, ServerError, Unreachable
from svmserve.results import Answers, ModelInfo, NewVersion, Trained, VersionInfo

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
