"""Instants and durations are whole microseconds; instants count from the Unix epoch."""

import re
from datetime import UTC, datetime, timedelta

MILLISECOND = 1_000
SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
MONTH = 30 * DAY

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": MILLISECOND}


def to_datetime(instant: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(instant))


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def format_instant(instant: int) -> str:
    """ISO 8601 in UTC, such as `2026-03-02T06:00:00Z`."""
    return to_datetime(instant).isoformat().replace("+00:00", "Z")


def parse_duration(text: str) -> int:
    """Read `500ms`, `30s`, `3m`, `1.5h` or `7d`."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d)", text.strip())
    if not match:
        raise ValueError("write a number and a unit, such as 500ms, 30s, 3m, 1h or 7d")
    return round(float(match[1]) * _UNITS[match[2]])


def format_duration(duration: float) -> str:
    """The two largest units, for people: `2d 3h`, `45s`."""
    parts: list[tuple[int, str]] = []
    rest = round(duration)
    for unit, size in _UNITS.items():
        if parts or rest >= size:
            count, rest = divmod(rest, size)
            parts.append((count, unit))
    return " ".join(f"{count}{unit}" for count, unit in parts[:2] if count) or "0s"
