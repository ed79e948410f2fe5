"""The ids by which callers name their rows. Each is text, so 7, 7.0 and "7" are one id, and "007" is another."""

from typing import Any

from svmcore.data.cells import is_null, level_text
from svmcore.data.column import is_nested
from svmserve.errors import Invalid

LONGEST = 256
# Past this a float has lost digits, so different ids could have become the same.
_EXACT = 2**53

Ids = list[str | None]
"""None stands for a row that has no id."""


def as_ids(given: Any, rows: int, first: int = 0) -> Ids:
    """One for each of `rows` rows, which messages number from `first`."""
    if not isinstance(given, list):
        raise Invalid(f"ids is {given!r:.80}: send a list with an id for each row")
    if len(given) != rows:
        raise Invalid(f"there are {rows:,} rows but {len(given):,} ids: give one for each row, or null")
    return [
        str(one) if type(one) is int and abs(one) < _EXACT else _as_id(one, at) for at, one in enumerate(given, first)
    ]


def _as_id(given: Any, at: int) -> str | None:
    if isinstance(given, float) and abs(given) > _EXACT:
        raise Invalid(f"id {at} is {given!r}, a number too large to be exact: send it as text")
    if (
        is_nested(given)
        or isinstance(given, bool)
        or len(text := "" if is_null(given) else level_text(given)) > LONGEST
    ):
        raise Invalid(f"id {at} is {given!r:.80}: send a number, or text of up to {LONGEST} characters")
    return text or None
