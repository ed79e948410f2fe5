"""From a request's bytes to its answer, with no transport in it. Every way of serving calls `answer`."""

from svmserve.scoring.effort import Body, Effort
from svmserve.scoring.inference import InferRequest
from svmserve.scoring.request import Answer, ScoringLimits, ScoringRequest, answer, answer_to_file
from svmserve.scoring.rows import RowsRequest

__all__ = [
    "Answer",
    "Body",
    "Effort",
    "InferRequest",
    "RowsRequest",
    "ScoringLimits",
    "ScoringRequest",
    "answer",
    "answer_to_file",
]
