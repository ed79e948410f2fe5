"""What readers, the schema and the encoder pass between them: tables of columns, their dialect, and the limits."""

from svmcore.data.column import Column
from svmcore.data.limits import DEFAULT_LIMITS, Limits
from svmcore.data.table import Table
from svmcore.dialect import Dialect, ReadOptions

__all__ = ["DEFAULT_LIMITS", "Column", "Dialect", "Limits", "ReadOptions", "Table"]
