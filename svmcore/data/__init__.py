"""From a user's file or rows to the vectors that a kernel sees: readers, column kinds, labels and the encoder."""

from svmcore.data.categories import Category
from svmcore.data.cells import level_text
from svmcore.data.dates import Date
from svmcore.data.encoded import Encoded
from svmcore.data.encoder import ColumnInfo, Encoder, LeftOut
from svmcore.data.labels import Labelled, check_columns, labelled
from svmcore.data.limits import DEFAULT_LIMITS, Limits
from svmcore.data.numeric import Numeric, Sparse
from svmcore.data.reading import read_table
from svmcore.data.table import Table
from svmcore.data.text import Text

__all__ = [
    "DEFAULT_LIMITS",
    "Category",
    "ColumnInfo",
    "Date",
    "Encoded",
    "Encoder",
    "Labelled",
    "LeftOut",
    "Limits",
    "Numeric",
    "Sparse",
    "Table",
    "Text",
    "check_columns",
    "labelled",
    "level_text",
    "read_table",
]
