"""What each column holds. It is told once, from the training data, and from then on every cell is read by it."""

from svmcore.schema.columns import Schema
from svmcore.schema.field import Field
from svmcore.schema.inference import infer
from svmcore.schema.labels import Labelled, check_columns, labelled, refuse_sentinels

__all__ = ["Field", "Labelled", "Schema", "check_columns", "infer", "labelled", "refuse_sentinels"]
