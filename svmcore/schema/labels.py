"""Taking the target and the weights out of a table. Labels keep their value and their type."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmcore.arrays import Floats
from svmcore.data import Column, Table
from svmcore.data.cells import BadCell, Bools, Ints, level_text, listed, loosely, missing_among, shown, storable, trim
from svmcore.data.column import BadRow
from svmcore.errors import InputError
from svmcore.readers.objects import column_of
from svmcore.schema.field import Field
from svmcore.schema.inference import file_decimal
from svmcore.schema.notation import numeric_field
from svmcore.schema.outliers import find_outliers, only_blanks

_WHOLE = re.compile(r"[-+]?(?:0|[1-9]\d*)", re.ASCII)
_PADDED = re.compile(r"0\d+")
_MOST_CODES = 20
_WILD_TARGET = 100  # ranges of the other values; a heavy tail, as of insurance claims, stays well within that
_SLIP = 10  # a spelling this many times rarer than another is taken for a mistake


class NothingToLearn(InputError):
    """No row has both a target and a weight. In one batch of a larger file, that is no fault."""

    def __init__(self, message: str, unlabelled: int = 0) -> None:
        super().__init__(message)
        self.unlabelled = unlabelled


@dataclass(frozen=True)
class Labelled:
    """The rows that have a target, without the target and weight columns."""

    table: Table
    y: NDArray[Any] | None
    weight: Floats | None
    unlabelled: int
    notes: tuple[str, ...]


def check_columns(
    table: Table,
    target: str | int | None = None,
    weight: str | int | None = None,
    needs_target: bool = True,
    **lists: Iterable[str | int],
) -> None:
    """Refuse options that name no column of the table, and a table with no target. `lists` are such as `ignore`."""
    if target is None and needs_target and table.labels is None:
        columns = f"one of {table.listed_names()}" if table.named else f"a position from 0 to {table.width - 1}"
        raise InputError(f"there is no target: set `target` to the column to learn, {columns}")
    if target is not None and table.labels is not None:
        raise InputError(f"a LIBSVM file starts each line with its label: leave out target={shown(target)}")
    roles: dict[int, str] = {}
    options: dict[str, Iterable[Any]] = {"target": [target], "weight": [weight], "ignore": ()} | lists
    for option, names in options.items():
        for name in names:
            if name is not None and (role := roles.setdefault(table.find(name), option)) not in (option, "ignore"):
                raise InputError(f"column {shown(name)} is both `{role}` and `{option}`: take it out of one")


def labelled(
    table: Table,
    target: str | int | None = None,
    y: Any = None,
    weight: Any = None,
    *,
    needs_target: bool = True,
    classes: Iterable[Any] | None = None,
    numeric: bool = False,
    categorical: bool = False,
) -> Labelled:
    """Split off the target (a column, `y`, or a LIBSVM file's labels) and the weights (a column or an array).

    With `classes`, the labels are read as those of a model; with `numeric`, as floats; with `categorical`, as
    classes, so that the codes 1.1 and 1.10 stay two.
    """
    weight_name = weight if isinstance(weight, (str, int)) else None
    if target is not None and y is not None:
        raise InputError(f"both target={shown(target)} and a list of targets were given: keep one")
    check_columns(table, target, weight_name, needs_target=needs_target and y is None)
    taken = [table.find(name) for name in (target, weight_name) if name is not None]
    if len(taken) == table.width:
        raise InputError("there is no column to learn from besides the target: check the file's separator and header")
    weights = None
    if weight is not None:
        column = _given(weight, table, "weights") if weight_name is None else table.column(taken[-1])
        with table.blaming("weight" if weight_name is None else table.names[taken[-1]]):
            weights = _weights(column, table)
    rest = table.without(taken)
    if not needs_target:
        return _result(rest, None, weights, ())
    column = _given(y, table, "targets") if y is not None else table.labels or table.column(taken[0])
    with table.blaming("target" if target is None else table.names[taken[0]]):
        if numeric:
            values = _amounts(column, table)
            known = ~np.isnan(values)
        else:
            values, known = _labels(column, table, y is None and table.is_text, classes, categorical)
    if not table.pick(known).any():
        raise NothingToLearn("no row has a target: fill in the target column, or name another", len(table))
    lacking = table.rows[~table.pick(known)]
    if not len(lacking):
        return _result(rest, values, weights, ())
    note = f"{len(lacking):,} row(s) with no target were left out: {table.places(lacking)}"
    if not numeric and table.dialect.missing is None and values.dtype == object:
        cells, codes = column.distinct
        if words := [shown(text) for code in np.unique(codes[lacking]) if (text := level_text(cells[code]))]:
            note += f'; if {listed(words)} is a label, set missing=[""]'
    return _result(rest.take(table.pick(known)), values, weights, (note,), len(lacking))


def refuse_sentinels(found: Labelled) -> None:
    """A mark for no value among a target's amounts would be learnt, and measured, as if it were one."""
    if found.y is None or found.y.dtype.kind not in "iuf" or only_blanks(found.table.dialect.missing):
        return
    if not (far := find_outliers(found.y.astype(np.float64))):
        return
    reach = _WILD_TARGET * (far.high - far.low)
    for value in [*far.sentinels, *(wild for wild in far.wild if not far.low - reach < wild < far.high + reach)][:1]:
        places, text = found.table.places(found.table.rows[found.y == value]), level_text(value)
        raise InputError(
            f"{places}: the target is {text}, elsewhere {far.low:g} to {far.high:g}: if that means no value, "
            f'set missing={text}; if it is real, set missing=[""]'
        )


def _result(table: Table, y: Any, weight: Floats | None, notes: tuple[str, ...], unlabelled: int = 0) -> Labelled:
    weight = None if weight is None else table.pick(weight)
    if weight is not None and not weight.any():
        raise NothingToLearn("every weight is zero: give some rows a positive weight", unlabelled)
    return Labelled(table, None if y is None else table.pick(y), weight, unlabelled, notes)


def _given(values: Any, table: Table, what: str) -> Column:
    column = column_of(values)
    if len(column) != table.total:
        raise InputError(f"there are {table.total:,} rows but {len(column):,} {what}: give one for each row")
    return column


def _numeric(column: Column, table: Table, insist: bool) -> Field | None:
    return numeric_field(column, Field(missing=table.dialect.missing), file_decimal(table), insist)


def _amounts(column: Column, table: Table) -> Floats:
    field = _numeric(column, table, insist=True)
    assert field is not None
    return field.numbers(column)


def _weights(column: Column, table: Table) -> Floats:
    values = _amounts(column, table)
    bad = np.flatnonzero(~(values >= 0))
    if len(bad):
        cells, codes = column.distinct
        raise BadRow(int(bad[0]), BadCell("a weight of 0 or more", cells[codes[bad[0]]], "weights count rows"))
    return values


def _labels(
    column: Column, table: Table, text: bool, classes: Iterable[Any] | None, categorical: bool
) -> tuple[NDArray[Any], Bools]:
    """Each row's label, and whether it has one."""
    kind, field = str(column.cells.type), Field(missing=table.dialect.missing)
    if classes is None and not text and kind == "double":
        values = field.numbers(column)
        return values, values == values
    cells, codes = column.distinct
    if text:
        labels = _from_text(column, table, classes is None, categorical)
    else:
        stated = field.no_level if field.missing else ()
        labels = column.each(lambda cell: None if level_text(cell) in stated else _exact(cell))
    labels = _without_slips(labels, codes) if classes is None else _as_classes(cells, labels, classes)
    present = [label for label in labels if label is not None]
    types = set(map(type, present))
    if len(types) > 1 and types != {int, float} and classes is None:
        other = next(label for label in present if {type(label), type(present[0])} not in ({int, float}, {type(label)}))
        code = next(i for i, label in enumerate(labels) if label is other)
        cause = BadCell(f"a label of the same type as {shown(present[0])}", other, "give all as text or all as numbers")
        raise BadRow(int(np.argmax(codes == code)), cause)
    if int in types and any(type(label) is int and not -(2**63) <= label < 2**63 for label in present):
        raise InputError("a label is a whole number beyond 64 bits: give the labels as text")
    dtype = (
        np.int64 if types == {int} else np.bool_ if types == {bool} else np.float64 if types <= {int, float} else object
    )
    filler = present[0] if present else 0
    values = np.array([filler if label is None else label for label in labels], dtype)
    return values[codes], np.array([label is not None for label in labels])[codes]


def _without_slips(labels: list[Any], codes: Ints) -> list[Any]:
    """Refuse a rare label that misspells a common one. One that only stores its accents otherwise is that label."""
    counts: Counter[str] = Counter()
    for label, count in zip(labels, np.bincount(codes).tolist(), strict=True):
        if isinstance(label, str):
            counts[label] += count
    usual: dict[str, str] = {}
    same = {}
    for label, count in counts.most_common():
        other = usual.setdefault(loosely(label), label)
        if unicodedata.normalize("NFC", label) == unicodedata.normalize("NFC", other):
            same[label] = other
        elif len(label) > 1 and _SLIP * count <= counts[other]:
            cause = BadCell(f"the label {shown(other)}", label, "spell it one way, or give it a name of its own")
            raise BadRow(int(np.argmax(codes == labels.index(label))), cause)
    return [same.get(label, label) for label in labels]


def _exact(cell: object) -> object:
    """A label that came with its type."""
    if isinstance(cell, str):
        return storable(cell) if trim(cell) else None
    if isinstance(cell, (float, Decimal)):
        return None if math.isnan(value := Field().number(cell)) else value
    return cell if isinstance(cell, int) else level_text(cell) or None


def _from_text(column: Column, table: Table, strict: bool, categorical: bool) -> list[Any]:
    """The labels of a text file: whole numbers, numbers, or true and false if all are written so, and else text."""
    texts = column.each(lambda cell: trim(cell) if isinstance(cell, str) else level_text(cell))
    field = Field(missing=table.dialect.missing)
    blank = {text for text in texts if text in field.no_number or level_text(text) in field.no_level}
    present = [text for text in texts if text not in blank]
    if present and all(map(_WHOLE.fullmatch, present)) and max(map(len, present)) < 19:
        return [None if text in blank else int(text) for text in texts]
    if present and all(text.lower() in ("true", "false") for text in present):
        return [None if text in blank else text.lower() == "true" for text in texts]
    codes = any(map(_PADDED.fullmatch, present)) or all(map(_WHOLE.fullmatch, present))
    try:
        notation = None if codes else _numeric(column, table, insist=False)
    except BadRow:
        if strict and len(present) > _MOST_CODES:
            raise
        notation = None
    if notation is not None and (not notation.unit or len(present) > _MOST_CODES):
        numbers = [None if math.isnan(value) else value for value in column.each(notation.number)]
        whole = table.labels is not None and all(v is None or (v.is_integer() and abs(v) < 2**53) for v in numbers)
        fractions = {(text, value) for text, value in zip(texts, numbers, strict=True) if value and value % 1}
        if not categorical or len(fractions) == len({value for _, value in fractions}):
            return [value if value is None or not whole else int(value) for value in numbers]
    nothing = missing_among(texts) if field.missing is None else field.no_level
    return [None if text in nothing else text if text.isascii() else level_text(text) for text in texts]


def _as_classes(cells: Sequence[Any], labels: Sequence[Any], classes: Iterable[Any]) -> list[Any]:
    """The class that each cell spells, or else its own label.

    Failing an exact match, case and a closing full stop do not count, if that leaves one class.
    """
    known = [label.item() if isinstance(label, np.generic) else label for label in classes]
    loose: dict[str, Any] = {}
    for label in known:
        key = loosely(level_text(label))
        loose[key] = None if key in loose else label
    exact = {level_text(label): label for label in known} | {label: label for label in known if isinstance(label, str)}

    def match(cell: Any, label: Any) -> Any:
        for spelling in (cell if isinstance(cell, str) else None, level_text(cell), level_text(label)):
            if spelling in exact:
                return exact[spelling]
        near = None if label is None else loose.get(loosely(level_text(label)))
        return label if near is None else near

    return list(map(match, cells, labels))
