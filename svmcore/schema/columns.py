"""The schema: a model's input columns, each with its name and its field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from svmcore.data.cells import listed, shown
from svmcore.data.table import Positions
from svmcore.schema.field import Field


@dataclass(frozen=True)
class Schema:
    """A column that `fields` does not list is `usual`, so that a matrix of a million columns stays cheap."""

    width: int
    header: tuple[str, ...] | None = None
    fields: Mapping[int, Field] = field(default_factory=dict)
    usual: Field = Field()  # noqa: RUF009 (it is frozen)
    taken: tuple[int, ...] = ()  # where the target and the weights stood in the training data
    index_base: int | None = None  # of a LIBSVM file

    __iter__ = None  # every position has a field, so a loop over them would never end

    def __getitem__(self, column: int) -> Field:
        return self.fields.get(column, self.usual)

    @property
    def named(self) -> bool:
        return self.header is not None

    @cached_property
    def names(self) -> Sequence[str]:
        """Columns with no names go by their positions in the training data."""
        if self.header is not None:
            return self.header
        if not self.taken:
            return Positions(self.width)
        return tuple(str(j) for j in range(self.width + len(self.taken)) if j not in self.taken)

    @cached_property
    def name_set(self) -> frozenset[str]:
        return frozenset(self.names)

    def without(self, reasons: Mapping[int, str]) -> "Schema":
        return replace(self, fields={**self.fields, **{j: Field("unused", note=why) for j, why in reasons.items()}})

    def describe(self) -> dict[str, dict[str, Any]]:
        columns = range(self.width) if self.width <= 1000 else sorted(self.fields)
        return {self.names[j]: self[j].describe() for j in columns}

    def notes(self) -> list[str]:
        """What the user should know about the columns that are used. Many with the same note share one line."""
        names: dict[str, list[str]] = {}
        for j, own in sorted(self.fields.items()):
            if own.note and own.kind != "unused":
                names.setdefault(own.note, []).append(shown(self.names[j]))
        notes = [f"column{'s' * (len(own) > 1)} {listed(own)}: {note}" for note, own in names.items()]
        return (
            notes if len(notes) <= 20 else [*notes[:19], f"{len(notes) - 19} more notes are in the report's `columns`"]
        )

    def takes(self) -> str:
        """The end of a message about rows of the wrong length."""
        names = f" ({listed([shown(name) for name in self.names], most=30)})" if self.named else ""
        return f"the model takes {self.width:,}{names}"
