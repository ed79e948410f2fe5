"""Dates, times of day and durations, as people and programs write them. Each is read as a number of seconds."""

import re
from datetime import date, datetime, time, timedelta

from svmcore.data.cells import BadCell, level_text
from svmcore.data.numerals import ascii_digits, parse_number
from svmcore.dialect import DAY_FIRST, MONTH_FIRST, SERIAL, UNIX_UNITS

DAY = 86400.0
# How a duration of two parts, such as 59:30, is read. Where all were so, the unit is unknown, and no other form fits.
MINUTES_FIRST, TWO_PARTS = "minutes:seconds", "hours:minutes"
# The serial numbers of 1927 to 2099. Smaller numbers are more likely years or counts.
SERIALS = (10_000, 73_051)

_EPOCH = datetime(1970, 1, 1)
_EPOCH_SERIAL = 25_569
_MONTHS = {name: i for i, name in enumerate("jan feb mar apr may jun jul aug sep oct nov dec".split(), 1)}  # noqa: SIM905
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T ]\d\d)")
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = r"(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d(?:\.\d+)?))? ?(?P<half>[AP]M)?"
_ZONE = r" ?(?:UTC|Z|[A-Z]{2,3}T)?(?: ?(?P<zone>[-+]\d\d):?(?P<zone_minutes>\d\d))?"
_TIME = rf"(?:[T ,:]+{_CLOCK}{_ZONE})?"
_YEAR, _MONTH, _NAME = r"(?P<y>(?:19|20)\d\d)", r"(?P<m>0[1-9]|1[0-2])", r"(?P<name>[a-z]{3})[a-z]*\.?"
_FORMS = [
    re.compile(_WEEKDAY + form, re.IGNORECASE | re.ASCII)
    for form in (
        r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)" + _TIME,
        r"(?P<d>\d\d?)\.(?P<m>\d\d?)\.(?P<y>\d{4})" + _TIME,
        r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<y>\d\d)" + _TIME,
        r"(?P<a>\d\d?)[-/](?P<b>\d\d?)[-/](?P<y>\d{4}|\d\d)" + _TIME,
        rf"(?P<d>\d\d?)[ /-]?{_NAME}[ /-]?(?P<y>\d{{4}}|\d\d)" + _TIME,
        rf"{_NAME} (?P<d>\d\d?)(?:st|nd|rd|th)?,? (?P<y>\d{{4}})" + _TIME,
        rf"{_NAME} +(?P<d>\d\d?) {_CLOCK}{_ZONE} {_YEAR}",
        rf"{_YEAR}{_MONTH}(?P<d>0[1-9]|[12]\d|3[01])(?:T?(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d)Z?)?",
        rf"(?P<y>\d{{4}})-{_MONTH}",
        rf"{_MONTH}/{_YEAR}",
        rf"{_NAME}[ -]{_YEAR}",
        r"(?P<name>[a-z]{3})-(?P<y>\d\d)",
    )
]
_TIME_OF_DAY = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?([AP]M)?", re.IGNORECASE | re.ASCII)
_AMOUNT = r"(\d+(?:\.\d+)?)"
_SPAN_BY_CLOCK = re.compile(r"(-)?(?:(\d+) days?,? \+?)?(\d+):([0-5]\d(?:\.\d+)?)(?::([0-5]\d(?:\.\d+)?))?", re.ASCII)
_SPAN_IN_WORDS = re.compile(
    rf"(-)?(P)?(?:{_AMOUNT} ?d(?:ays?)?,? ?)?(?(2)T?)(?:{_AMOUNT} ?h(?:ours?|rs?)?,? ?)?"
    rf"(?:{_AMOUNT} ?m(?:in(?:ute)?s?)?,? ?)?(?:{_AMOUNT} ?s(?:ec(?:ond)?s?)?)?",
    re.IGNORECASE | re.ASCII,
)


def is_date(cell: object, form: str = "") -> bool:
    """Whether the cell is written like a date, be it a possible one or not."""
    if isinstance(cell, str):
        text = ascii_digits(level_text(cell))
        return _ISO.match(text) is not None or _fields(text) is not None or _by_pattern(text, form) is not None
    return isinstance(cell, date)


def order_shown(cell: object) -> str | None:
    """For a date like 31/01/2024, the order that it must be in, or "" if either will do. None for any other cell."""
    fields = _fields(ascii_digits(level_text(cell))) if isinstance(cell, str) and not _ISO.match(cell) else None
    if not fields or "a" not in fields:
        return None
    return DAY_FIRST if int(fields["a"]) > 12 else MONTH_FIRST if int(fields["b"]) > 12 else ""


def date_seconds(cell: object, form: str) -> float:
    """Seconds since 1970. A time with no zone is taken as it stands."""
    if isinstance(cell, datetime):
        return cell.timestamp() if cell.tzinfo else (cell - _EPOCH).total_seconds()
    if isinstance(cell, date):
        return (cell - _EPOCH.date()).days * DAY
    text = ascii_digits(level_text(cell))
    try:
        if moment := _by_pattern(text, form):
            return date_seconds(moment, form)
        if fields := None if _ISO.match(text) and text[-1].isdigit() and " " not in text[11:] else _fields(text):
            return date_seconds(_assembled(fields, form, text), form)
        if _ISO.match(text):
            return date_seconds(datetime.fromisoformat(text), form)
    except (ValueError, OverflowError):
        pass
    number = parse_number(text, "," if form == SERIAL and "," in text else ".")
    if number is not None and abs(number) < 1e30:
        if form in UNIX_UNITS:
            return number / UNIX_UNITS[form]
        # A spreadsheet shows a date as its serial number once the cell loses its format.
        if SERIALS[0] <= number < SERIALS[1] or (form == SERIAL and 0 < number < 40 * SERIALS[1]):
            return round((number - _EPOCH_SERIAL) * DAY, 3)
    stated = f" ({form})" if form in (DAY_FIRST, MONTH_FIRST) or "%" in form else ""
    raise BadCell(f"a date{stated}", cell, "write it like 2024-01-31, set `date_format`, or leave it empty")


def time_of_day(cell: object) -> float | None:
    """Seconds since midnight, or None if the cell is no time of day."""
    if isinstance(cell, timedelta):
        return cell.total_seconds() if cell.days == 0 else None
    text = cell.replace(tzinfo=None).isoformat() if isinstance(cell, time) else ascii_digits(level_text(cell))
    if not (found := _TIME_OF_DAY.fullmatch(text)):
        return None
    hour = int(found[1])
    if found[4]:
        hour = hour % 12 + 12 * (found[4].upper() == "PM") if hour <= 12 else 99
    seconds = 3600 * hour + 60 * int(found[2]) + float((found[3] or "0").replace(",", "."))
    return seconds if seconds <= DAY else None


def duration(cell: object, form: str = "") -> float | None:
    """The seconds in 1:30:00, 2 days 03:00:00, 1h 30m or PT90M, or None if the cell is no duration."""
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    text = ascii_digits(level_text(cell))
    if found := _SPAN_BY_CLOCK.fullmatch(text):
        minus, days, *parts = found.groups()
        short = parts[2] is None and form == MINUTES_FIRST
        if not short and (parts[2] is None) != (form == TWO_PARTS):
            return None
        clock = sum(
            float(part or 0) * unit for part, unit in zip(parts, (60, 1, 0) if short else (3600, 60, 1), strict=True)
        )
        # In "-1 days +23:00:00", as Python and pandas write it, the sign belongs to the days alone.
        return (-1 if minus else 1) * (float(days) * DAY if days else clock) + (clock if days else 0)
    if (found := _SPAN_IN_WORDS.fullmatch(text)) and any(found.groups()[2:]):
        total = sum(float(part or 0) * unit for part, unit in zip(found.groups()[2:], (DAY, 3600, 60, 1), strict=True))
        return -total if found[1] else total
    return None


def _by_pattern(text: str, form: str) -> datetime | None:
    try:
        return datetime.strptime(text, form) if "%" in form else None
    except ValueError:
        return None


def _fields(text: str) -> dict[str, str] | None:
    for form in _FORMS:
        if (match := form.fullmatch(text)) and match.groupdict().get("name", "jan").lower() in _MONTHS:
            return match.groupdict()
    return None


def _assembled(fields: dict[str, str], form: str, text: str) -> datetime:
    if "a" in fields:
        order = form if form in (DAY_FIRST, MONTH_FIRST) else order_shown(text)
        if not order and int(fields["a"]) != int(fields["b"]):
            raise BadCell(
                "a date whose day and month can be told apart",
                text,
                'write it like 2024-01-31, or set `date_format` to "day first" or "month first"',
            )
        fields["d"], fields["m"] = (fields["a"], fields["b"]) if order == DAY_FIRST else (fields["b"], fields["a"])
    year = int(fields["y"])
    if len(fields["y"]) == 2:
        year += 2000 if year < 69 else 1900
    month = _MONTHS[fields["name"].lower()] if "name" in fields else int(fields["m"])
    hour = int(fields.get("H") or 0)
    if half := fields.get("half"):
        hour = hour % 12 + 12 * (half.upper() == "PM")
    start = datetime(year, month, int(fields.get("d", 1)), hour, int(fields.get("M") or 0))
    if zone := fields.get("zone"):
        start -= timedelta(hours=int(zone), minutes=int(zone[0] + fields["zone_minutes"]))
    return start + timedelta(seconds=float(fields.get("S") or 0))
