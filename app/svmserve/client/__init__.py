"""A typed client for a svmserve server: `from svmserve import Client`."""

from svmserve.client.client import Client
from svmserve.client.connection import JobFailed, ServerError, Unreachable
from svmserve.monitoring.reports import Feedback, MonitorReport
from svmserve.results import Answers, ModelInfo, NewVersion, Trained, VersionInfo

__all__ = [
    "Answers",
    "Client",
    "Feedback",
    "JobFailed",
    "ModelInfo",
    "MonitorReport",
    "NewVersion",
    "ServerError",
    "Trained",
    "Unreachable",
    "VersionInfo",
]
