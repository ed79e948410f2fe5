"""From a file or an object in memory to tables of Arrow columns. A file's format is told by its content."""

from svmcore.readers.request import Expected
from svmcore.readers.sources import read_batches, read_head, read_table

__all__ = ["Expected", "read_batches", "read_head", "read_table"]
