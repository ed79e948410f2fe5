"""A fitted SVM as plain arrays, and the answers it gives."""

from svmcore.prediction.expansion import Certificate
from svmcore.prediction.fitted import Machine

__all__ = ["Certificate", "Machine"]
