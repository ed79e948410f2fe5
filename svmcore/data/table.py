"""Rows and columns as they were read, from whatever source."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from svmcore.data.cells import Ints, folded, listed, shown, trim
from svmcore.data.column import BadRow, Column
from svmcore.errors import InputError


class Positions(Sequence[str]):
    """The names of columns that have none: "0", "1", and so on."""

    def __init__(self, count: int) -> None:
        self._range = range(count)

    def __len__(self) -> int:
        return len(self._range)

    def __getitem__(self, index: Any) -> Any:
        return [str(i) for i in self._range[index]] if isinstance(index, slice) else str(self._range[index])


class Table:
    """Columns of cells, or one numeric matrix (dense or CSR), and a choice of their rows.

    `columns` and `matrix` always hold every row that was read; `pick` applies the choice.
    """

    def __init__(
        self,
        columns: Sequence[Column] = (),
        names: Sequence[str] | None = None,
        *,
        matrix: Any = None,
        notes: Sequence[str] = (),
        line_of: Callable[[int], int] | None = None,
    ) -> None:
        self.matrix = matrix
        self.sparse = matrix is not None and not isinstance(matrix, np.ndarray)
        self.width: int = len(columns) if matrix is None else matrix.shape[1]
        self.named = names is not None
        self.names: Sequence[str] = Positions(self.width) if names is None else _distinct_names(names)
        self.notes = tuple(notes)
        self.total: int = len(columns[0]) if matrix is None else matrix.shape[0]
        self.subset: Ints | None = None
        self.taken: tuple[int, ...] = ()  # where the target and the weights stood
        self.from_file = False
        self.ordered = True  # whether the order of the columns was chosen, as that of JSON keys is not
        self.is_text = False  # whether its cells came with no types
        self.titles = 0  # a text file's lines that were skipped above the table
        self.decimal: str | None = "."  # a text file's decimal mark; None if it does not show
        self.labels: Column | None = None  # those of a LIBSVM file
        self.index_base: int | None = None
        self._columns = dict(enumerate(columns))
        self._line_of = line_of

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
            self._columns[position] = Column(cells)
        return self._columns[position]

    def cells(self, name: str | int) -> list[Any]:
        """A column's cells as they were given, apart from a text file's padding."""
        values, codes = self.column(self.find(name)).distinct
        if self.is_text and not self.sparse:
            values = list(map(trim, values))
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

    def place(self, *rows: int, total: int | None = None) -> str:
        """Rows of the user's data as a message names them: by line in a text file, else by 0-based index."""
        numbers = [str(row if self._line_of is None else self._line_of(row)) for row in rows[:10]]
        word = ("row" if self._line_of is None else "line") + ("s" if len(rows) > 1 else "")
        return f"{word} {listed(numbers, total or len(rows))}"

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
