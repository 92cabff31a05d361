"""The time zones that files state: offsets, names such as Europe/Berlin, and abbreviations."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

# Hours east of UTC. Those that several regions use (CST, IST, AST) need files.timezone.
_HOURS = {
    **{"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2},
    **{"EET": 2, "EEST": 3, "MSK": 3, "SAST": 2, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9},
    **{"AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
    **{"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "ADT": -3},
    **{"AKST": -9, "AKDT": -8, "HST": -10, "BRT": -3},
}
_SHARED = ("CST", "IST", "AST")
_BOTH_SEASONS = {"CET/CEST": "Europe/Berlin", "MEZ/MESZ": "Europe/Berlin"}
_GERMAN = {"MEZ": "CET", "MESZ": "CEST"}
_SHORT = "|".join([*_HOURS, *_SHARED])
_OFFSET = r"(?i:UTC|GMT)? ?([-+\u2212]) ?(\d\d?)(?::?(\d\d)|([.,]\d\d?))?"
_STATED = re.compile(
    r"(?:Africa|America|Asia|Atlantic|Australia|Canada|Europe|Indian|Pacific|US|Etc)/[\w/+-]+"
    r"|\((?:UTC|GMT)[-+\d:]*\) [A-Z].*"  # as Windows lists zones, with the offset of winter
    r"|(?i:UTC|GMT) ?(?:[-+\u2212] ?\d[\d:.]*|\d\d:\d\d)|(?<![\d:])[-+]\d\d:\d\d"
    rf"|(?<![A-Z])(?:{_SHORT})(?:/(?:{_SHORT}))?(?![A-Z]{{2}}|[a-z])"
    r"|(?<![A-Za-z])(?i:utc|gmt|ces?t|[ecmp][sd]t|jst)(?![a-z])"
    r"|(?i:(?:\w\. )?[\w.]+ (?:standard|daylight|summer) time"
    r"|(?:eastern|central|mountain|pacific) time)"
)


def stated_in(text: str) -> str | None:
    """The part of a text that names a zone."""
    found = _STATED.search(text[:500])
    return found[0] if found else None


def offset_of(name: str, plant: ZoneInfo) -> timedelta | None:
    """What an offset or an abbreviation stands for. The plant's own use of one comes first."""
    if found := re.fullmatch(_OFFSET, name):
        hours = int(found[2]) + int(found[3] or 0) / 60 + float((found[4] or "0").replace(",", "."))
        return timedelta(hours=hours if found[1] == "+" else -hours) if hours <= 14 else None
    known = _HOURS.get(name.upper())
    return _abbreviations(plant).get(
        name.upper(), None if known is None else timedelta(hours=known)
    )


def zone_of(name: str, plant: ZoneInfo) -> tzinfo | None:
    """The zone that a header means, or None if that is not certain."""
    short = name.upper().split("/")[0]
    if short not in ("UTC", "GMT") and _GERMAN.get(short, short) in _abbreviations(plant):
        return plant  # people write CET all year
    if (offset := offset_of(name, plant)) is not None:
        return timezone(offset)
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(_BOTH_SEASONS.get(name, name)) if "/" in name else None
    return None


def may_be(name: str, plant: ZoneInfo) -> bool:
    """Whether files.timezone can be taken as the answer to what an uncertain name means."""
    lettered = any(str(each).isalpha() for each in _abbreviations(plant))
    return plant.key != "UTC" and not (lettered and re.fullmatch("[A-Z]{3,5}", name))


def _abbreviations(zone: ZoneInfo) -> dict[str | None, timedelta | None]:
    seasons = (datetime(2025, month, 15, tzinfo=zone) for month in (1, 7))
    return {moment.tzname(): moment.utcoffset() for moment in seasons}
