"""From a request's bytes to its answer, with no transport in it. Every way of serving calls `ScoringRequest.answer`."""

from svmserve.scoring.inference import InferRequest
from svmserve.scoring.request import Answer, Effort, ScoringLimits, ScoringRequest
from svmserve.scoring.rows import RowsRequest

__all__ = ["Answer", "Effort", "InferRequest", "RowsRequest", "ScoringLimits", "ScoringRequest"]
