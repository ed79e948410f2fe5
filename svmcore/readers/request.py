"""What a reader is asked for: the user's options, what the caller expects of the file, and how much to read at once."""

from collections.abc import Iterable
from dataclasses import dataclass

from svmcore.data import Dialect, Limits
from svmcore.data.cells import folded
from svmcore.data.numerals import is_number

NO_ROWS = "the data has no rows: send at least one"


@dataclass(frozen=True)
class Expected:
    """What the training options or a model say about a file. It settles what the file alone leaves open."""

    names: frozenset[str] = frozenset()  # folded; a row that holds one of them is the header
    needed: frozenset[str] = frozenset()  # those of `names` that must be there, if not all
    levels: frozenset[str] = frozenset()  # a row that holds one of them is no header
    header: bool = True  # settles a file whose first row looks like all the others
    width: int | None = None
    ambiguous_width: int | None = None  # that of a row with its target, where the target does not come last
    words: tuple[str, ...] = ()  # names, levels and units that are not ASCII
    index_base: int | None = None
    encoding: str | None = None


def known_names(names: Iterable[str | int | None]) -> frozenset[str]:
    return frozenset(folded(name) for name in names if isinstance(name, str) and name and not is_number(name))


@dataclass(frozen=True)
class Request:
    """`batch_bytes` is roughly how much of the file goes into one table; None asks for all of it in one.

    A `lenient` reader sets aside a row that it cannot read, rather than refuse the file.
    """

    dialect: Dialect
    expected: Expected
    limits: Limits
    batch_bytes: int | None = None
    lenient: bool = False
