"""Instants and durations are whole microseconds; instants count from the Unix epoch."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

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
_WORDS = {"week": WEEK, "day": DAY, "hour": HOUR, "hr": HOUR, "minute": MINUTE, "min": MINUTE}
_WORDS |= {"second": SECOND, "sec": SECOND}


def to_datetime(instant: int, zone: tzinfo = UTC) -> datetime:
    return (_EPOCH + timedelta(microseconds=int(instant))).astimezone(zone)


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def format_instant(instant: int, zone: tzinfo = UTC) -> str:
    """ISO 8601, such as `2026-03-02T06:00:00Z` or `2026-03-02T07:00:00+01:00`."""
    return to_datetime(instant, zone).isoformat().replace("+00:00", "Z")


def in_zone(stamp: str, zone: tzinfo) -> str:
    """What `format_instant` gave, as it would be in another zone."""
    return format_instant(from_datetime(datetime.fromisoformat(stamp)), zone)


def parse_instant(text: str, zone: tzinfo) -> int:
    """A time as a person types it. One with no offset is in `zone`, and must be there once."""
    try:
        parsed = datetime.fromisoformat(text.strip())
        either = [parsed.replace(tzinfo=parsed.tzinfo or zone, fold=fold) for fold in (0, 1)]
    except ValueError:
        raise ValueError(f'"{text}" is not a time. Write it as 2026-03-02T06:00') from None
    if not 1900 < parsed.year < 9999:
        raise ValueError(f'"{text}" is out of range. Check its year')
    first, second = map(from_datetime, either)
    if first != second:
        raise ValueError(
            f'"{text}" {"comes twice" if first < second else "is skipped"} in {zone}, as the '
            f"clocks change. Write {either[0].isoformat()} or {either[1].isoformat()}"
        )
    return first


def parse_past(text: str, zone: tzinfo, now: int) -> int:
    """A time, or a duration such as `8h` for that long before `now`."""
    try:
        return max(now - parse_duration(text), 0)
    except ValueError:
        return parse_instant(text, zone)


def parse_duration(text: str) -> int:
    """Read `500ms`, `30s`, `1.5h` or `7d`, and also `1 hour` or `2h 30min`."""
    part = r"(\d{1,9}(?:\.\d+)?) ?([a-zA-Z]+) ?"
    parts = re.findall(part, text) if re.fullmatch(f"(?:{part})+", text.strip()) else []
    # A capital M may mean months, so only whole words are taken in any case.
    sizes = [_UNITS.get(unit) or _WORDS.get(unit.lower().removesuffix("s"), 0) for _, unit in parts]
    if not sizes or not all(sizes) or sizes != sorted(set(sizes), reverse=True):
        raise ValueError("write a number and a unit, such as 500ms, 30s, 3m, 1h or 7d")
    return round(sum(float(count) * size for (count, _), size in zip(parts, sizes, strict=True)))


def format_duration(duration: float) -> str:
    """The two largest units, for people: `2d 3h`, `45s`."""
    parts: list[tuple[int, str]] = []
    rest = round(duration)
    for unit, size in _UNITS.items():
        if parts or rest >= size:
            count, rest = divmod(rest, size)
            parts.append((count, unit))
    return " ".join(f"{count}{unit}" for count, unit in parts[:2] if count) or "0s"
