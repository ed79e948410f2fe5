"""Rows and columns as they were read, from whatever source."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from svmcore.data.cells import Ints, folded, listed, shown, trim
from svmcore.data.column import BadRow, Column
from svmcore.dialect import DETECT, Dialect, ReadOptions
from svmcore.errors import InputError


class Positions(Sequence[str]):
    """The names of columns that have none: "0", "1", and so on."""

    def __init__(self, count: int) -> None:
        self._range = range(count)

    def __len__(self) -> int:
        return len(self._range)

    def __getitem__(self, index: Any) -> Any:
        return [str(i) for i in self._range[index]] if isinstance(index, slice) else str(self._range[index])


@dataclass
class Places:
    """The first few of `total` rows or lines."""

    word: str
    numbers: list[int]
    total: int

    def __str__(self) -> str:
        return f"{self.word}{'s' if self.total > 1 else ''} {listed([str(n) for n in self.numbers], self.total)}"


class Table:
    """Columns of cells, or one numeric matrix (dense or CSR), and a choice of their rows.

    A matrix stays whole because it may have millions of columns; `column` gives any one of them as a Column.
    The columns and `matrix` always hold every row that was read, and `pick` applies the choice.
    """

    def __init__(
        self,
        columns: Sequence[Column] = (),
        names: Sequence[str] | None = None,
        *,
        matrix: Any = None,
        dialect: Dialect = DETECT,
        notes: Sequence[str] = (),
        lines: Sequence[int] | Ints | None = None,
    ) -> None:
        self.matrix, self.dialect, self.notes = matrix, dialect, tuple(notes)
        self.sparse = matrix is not None and not isinstance(matrix, np.ndarray)
        self.width: int = len(columns) if matrix is None else matrix.shape[1]
        self.named = names is not None
        self.names: Sequence[str] = Positions(self.width) if names is None else _distinct_names(names)
        self.total: int = len(columns[0]) if matrix is None else matrix.shape[0]
        self.subset: Ints | None = None
        self.start = 0  # the rows of the file that came before this batch
        self.options: ReadOptions = DETECT  # what the caller stated, where `dialect` also has what was found
        self.settled: dict[int, str] = {}  # the date order of each column, as the batches so far have shown it
        self.taken: tuple[int, ...] = ()  # where the target and the weights stood
        self.ordered = True  # whether the order of the columns was chosen, as that of JSON keys is not
        self.labels: Column | None = None  # those of a LIBSVM file
        self.rejected: dict[int, str] | None = None  # where bad rows are set aside: the reason, by row that was read
        self.unread: dict[int, str] = {}  # the text of those that could not be read as rows, and so are blank here
        self._columns = dict(enumerate(columns))
        self.numbered_by = "row" if lines is None else "line"
        self._lines = lines

    @cached_property
    def numbers(self) -> Ints:
        """What messages call each row that was read: its line in a text file, else its 0-based index in the data."""
        if self._lines is None:
            return np.arange(self.start, self.start + self.total)
        return (
            np.arange(self._lines.start, self._lines.stop) if isinstance(self._lines, range) else np.array(self._lines)
        )

    @property
    def is_text(self) -> bool:
        """Whether its cells came as a person wrote them, so that their types are not to be trusted."""
        return self.dialect.format in ("csv", "excel", "arff", "libsvm")

    def __len__(self) -> int:
        return self.total if self.subset is None else len(self.subset)

    @property
    def rows(self) -> Ints:
        """The 0-based rows of the user's data that this table holds."""
        return np.arange(self.total) if self.subset is None else self.subset

    def take(self, rows: Any) -> "Table":
        """A view of some rows, given as indices, a mask or a slice."""
        view = copy.copy(self)
        view.subset = self.rows[rows]
        return view

    def without(self, positions: Sequence[int]) -> "Table":
        """A view without these columns. The others keep their names."""
        if not positions:
            return self
        kept = [j for j in range(self.width) if j not in positions]
        view = copy.copy(self)
        view.__dict__.pop("_lookup", None)
        view.width, view.names, view.taken = len(kept), tuple(self.names[j] for j in kept), tuple(sorted(positions))
        if self.matrix is None:
            view._columns = {new: self._columns[old] for new, old in enumerate(kept)}
        else:
            view._columns, view.matrix = {}, self.matrix[:, kept]
        return view

    def pick(self, values: Any) -> Any:
        """This table's rows of something that has an entry for every row read."""
        return values if self.subset is None else values[self.subset]

    def column(self, position: int) -> Column:
        if position not in self._columns:
            cells = self.matrix[:, [position]].toarray()[:, 0] if self.sparse else self.matrix[:, position]
            self._columns[position] = Column.of_numbers(cells)
        return self._columns[position]

    def cells(self, name: str | int) -> list[Any]:
        """A column's cells as they were given, apart from a text file's padding."""
        values, codes = self.column(self.find(name)).distinct
        if self.is_text:
            values = [trim(value) if isinstance(value, str) else value for value in values]
        return [values[code] for code in self.pick(codes).tolist()]

    def position(self, name: str) -> int | None:
        """Where the column of this name is; failing an exact match, the only one that differs in case or padding."""
        if isinstance(self.names, Positions):
            return (
                int(name) if name.isascii() and name.isdigit() and len(name) < 12 and int(name) < self.width else None
            )
        return self._lookup.get(name, self._lookup.get(folded(name)))

    def find(self, name: str | int) -> int:
        """The position of a column given by name, or by 0-based position (-1 is the last)."""
        position = self.position(str(name))
        number = str(name).removeprefix("-")
        if position is None and not self.taken and number.isascii() and number.isdigit() and len(number) < 12:
            position = int(name) % self.width if -self.width <= int(name) < self.width else None
        if position is not None:
            return position
        if self.named:
            raise InputError(f"there is no column {shown(name)}: the columns are {self.listed_names()}")
        raise InputError(
            f"there is no column {shown(name)}: the data has no header, so give a position from 0 to "
            f"{self.width + len(self.taken) - 1}, or set header=true if its first row holds names"
        )

    def listed_names(self) -> str:
        return listed([shown(name) for name in self.names[:30]], self.width, most=30)

    def places(self, rows: Sequence[int] | Ints) -> Places:
        return Places(self.numbered_by, self.numbers[np.asarray(rows[:10], np.intp)].tolist(), len(rows))

    def place(self, row: int) -> str:
        return str(self.places([row]))

    def reject(self, row: int, reason: str) -> None:
        """Refuse the table because of this row that was read, or set the row aside if that was asked for."""
        if self.rejected is None:
            raise InputError(reason)
        self.rejected.setdefault(row, reason)

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """Report a bad cell found inside as one of this column."""
        try:
            yield
        except BadRow as fault:
            raise InputError(f"{self.place(fault.row)}, column {shown(name)}: {fault}") from None

    @cached_property
    def _lookup(self) -> dict[str, int | None]:
        loose: dict[str, int | None] = {}
        for position, name in enumerate(map(folded, self.names)):
            loose[name] = None if name in loose else position
        return loose | {name: position for position, name in enumerate(self.names)}


def _distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise InputError(f"two columns are named {shown(name)}: rename one of them")
        seen.add(name)
    return tuple(names)
