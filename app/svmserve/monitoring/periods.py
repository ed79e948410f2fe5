"""The period that a caller asks about."""

import re
from datetime import UTC, datetime

from svmserve.errors import Invalid

MINUTE, HOUR, DAY = 60, 3600, 86_400
FORMS = "an ISO time such as 2030-01-31T09:00Z (UTC unless it says), or an age such as 30m, 24h or 7d"

_UNITS = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY}
_LATEST = datetime(9000, 1, 1, tzinfo=UTC).timestamp()

Moment = str | datetime | None


def period(since: Moment, until: Moment, now: float, length: float) -> tuple[float, float]:
    """Both ends in seconds. By default it ends `now`, and is `length` long."""
    end = now if until is None else _seconds("until", until, now)
    start = max(0.0, end - length) if since is None else _seconds("since", since, now)
    if start >= end:
        raise Invalid(f"the period from {as_time(start)} to {as_time(end)} is empty: give a since that is before until")
    return start, end


def sweep_seconds(days: float) -> float:
    """How often to look for what is past a retention of so many days."""
    return min(10 * MINUTE, max(1.0, days * DAY / 10))


def as_time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _seconds(name: str, moment: str | datetime, now: float) -> float:
    if isinstance(moment, str):
        if age := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)([smhd])", moment):
            return max(0.0, now - float(age[1]) * _UNITS[age[2]])
        try:
            # In a typed URL, the plus of an offset stands for a space.
            moment = datetime.fromisoformat(re.sub(r"(:[0-9.]+) ([0-9]{2}:?[0-9]{2})$", r"\1+\2", moment))
        except ValueError:
            raise Invalid(f"{name}={moment!r:.80} is no time: give {FORMS}") from None
    return min(max(0.0, (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()), _LATEST)
