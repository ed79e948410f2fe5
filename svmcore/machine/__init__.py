"""A fitted SVM as plain arrays, and the answers it gives."""

from svmcore.machine.fitted import Certificate, Machine

__all__ = ["Certificate", "Machine"]
