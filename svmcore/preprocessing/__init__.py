"""The fitted encoder: the only step between a user's rows and the vectors that a kernel sees."""

from svmcore.preprocessing.categories import Category
from svmcore.preprocessing.dates import Date, TimeOfDay
from svmcore.preprocessing.encoder import ColumnInfo, Encoder, LeftOut
from svmcore.preprocessing.feature import Feature
from svmcore.preprocessing.findings import Encoded, Findings
from svmcore.preprocessing.geometry import Geometry
from svmcore.preprocessing.numeric import Empty, Numeric, Vector
from svmcore.preprocessing.sparse import Sparse
from svmcore.preprocessing.text import Text

__all__ = [
    "Category",
    "ColumnInfo",
    "Date",
    "Empty",
    "Encoded",
    "Encoder",
    "Feature",
    "Findings",
    "Geometry",
    "LeftOut",
    "Numeric",
    "Sparse",
    "Text",
    "TimeOfDay",
    "Vector",
]
