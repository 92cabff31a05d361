"""What files and messages have in common in writing an instant."""

from datetime import datetime
from zoneinfo import ZoneInfo

from ntlstream.times import DAY, MILLISECOND, SECOND, from_datetime

LATEST = 84_006 * DAY  # the year 2200


def from_epoch(number: float) -> int:
    """Seconds, milli-, micro- or nanoseconds: from 1973 on, the size tells which."""
    if number < 10**11:
        return round(number * SECOND)
    if number < 10**14:
        return round(number * MILLISECOND)
    return round(number if number < 10**17 else number // 1000)


def from_local(moment: datetime, zone: ZoneInfo) -> tuple[int, int]:
    """The instant by the offsets before and after a clock change; the two differ only in one.

    The first is the earlier in the hour that repeats, and the later in the hour that is skipped.
    """
    return (
        from_datetime(moment.replace(tzinfo=zone, fold=0)),
        from_datetime(moment.replace(tzinfo=zone, fold=1)),
    )
