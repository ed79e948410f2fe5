"""A fitted SVM as plain arrays, and the answers it gives."""

from svmcore.prediction.fitted import Certificate, Machine

__all__ = ["Certificate", "Machine"]
