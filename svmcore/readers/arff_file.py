"""Weka's ARFF files, through liac-arff. A column has the kind that the file declares for it."""

import re
from collections.abc import Iterator
from itertools import islice

from svmcore.data import Column, Table
from svmcore.errors import InputError
from svmcore.readers.request import Request
from svmcore.readers.streams import TextStream

# The library has no date type. Read as text, such a column is then found to hold dates like any other.
_DATE_ATTRIBUTE = re.compile(r"""^(\s*@attribute\s+(?:"[^"]*"|'[^']*'|\S+)\s+)date\b.*""", re.IGNORECASE)


def read_arff(text: TextStream, request: Request) -> Iterator[Table]:
    import arff

    number = 0

    def lines() -> Iterator[str]:
        nonlocal number
        while block := text.take():
            for line in block[:-1].decode().split("\n"):
                number += 1
                yield _DATE_ATTRIBUTE.sub(r"\1string", " ".join(line.split(None, 2))) if "@" in line[:9] else line

    try:
        document = arff.load(lines(), return_type=arff.DENSE_GEN)
        names, kinds = zip(*document["attributes"], strict=True)
        request.limits.check_shape(0, len(names))
        rows, cells = ((row, number) for row in document["data"]), 0
        # A sparse line of a few bytes stands for a whole row of zeros, so cells are counted as they come.
        step, batch = 1 + (request.batch_bytes or 1 << 22) // (32 * len(names)), []
        while True:
            batch += (more := list(islice(rows, step)))
            request.limits.check_cells(cells := cells + len(more) * len(names))
            if batch and (request.batch_bytes or not more):
                values, numbers = zip(*batch, strict=True)
                columns, batch = [Column.of(own) for own in zip(*values, strict=True)], []
                for column, kind in zip(columns, kinds, strict=True):
                    column.declared = "category" if isinstance(kind, list) else None if kind == "STRING" else "numeric"
                yield Table(columns, names, dialect=request.dialect.found(format="arff"), lines=numbers)
            if not more:
                return
    except InputError:
        raise
    except (arff.ArffException, ValueError, OverflowError, LookupError) as error:
        cause = getattr(error, "message", str(error)).replace("%d", str(number))
        raise InputError(f"line {number} of the ARFF file cannot be read ({cause:.200}): correct it") from None
