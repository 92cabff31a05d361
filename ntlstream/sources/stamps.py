"""Converts epoch numbers and local times to instants, for both files and messages."""

from datetime import datetime, tzinfo

from ntlstream.times import DAY, MILLISECOND, SECOND, from_datetime

LATEST = 84_006 * DAY  # the year 2200


def from_epoch(number: float) -> int:
    """Takes seconds, milli-, micro- or nanoseconds. From 1973 on, the magnitude tells which."""
    if number < 10**11:
        return round(number * SECOND)
    if number < 10**14:
        return round(number * MILLISECOND)
    return round(number if number < 10**17 else number // 1000)


def from_local(moment: datetime, zone: tzinfo) -> tuple[int, int]:
    """The instants by the UTC offsets before and after a clock change. Mostly they are equal.

    In the hour that repeats the first is the earlier; in the hour that is skipped, the later.
    """
    return (
        from_datetime(moment.replace(tzinfo=zone, fold=0)),
        from_datetime(moment.replace(tzinfo=zone, fold=1)),
    )
