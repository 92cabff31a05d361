"""Reads a file's column of stamps as instants, or refuses to guess."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import structlog

from ntlstream.config.inputs import Files
from ntlstream.errors import UserError
from ntlstream.records import Ints
from ntlstream.sources.tables import Column, flags, quoted
from ntlstream.stream.stamps import LATEST, from_epoch, from_local
from ntlstream.times import DAY, MINUTE, SECOND, from_datetime, to_datetime

log = structlog.get_logger()

_DATES = (
    *("%Y/%m/%d", "%Y-%m-%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y"),
    *("%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%d %b %Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y"),
)
_TIMES = (" %H:%M:%S", " %H:%M:%S.%f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", "")
_SET_FORMAT = 'Set files.time_format, such as "%d/%m/%y %H:%M:%S".'
_ISO_FORMAT = re.compile(r"%Y-%m-%d[ T]%H:%M:%S(\.%f)?(%z)?")
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?")
_RUN_TOGETHER = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d(\d\d){0,2}$"
_EARLIEST_EPOCH = 3_653 * DAY  # 1980; smaller numbers are more likely counts or spreadsheet days


def read_times(column: Column, settings: Files) -> Ints:
    if not len(column.cells):
        return np.empty(0, np.int64)
    if column.cells.null_count:
        first = int(flags(column.cells.is_null()).argmax())
        raise column.refuse(first, "has no time. Fill it in or remove the line.")
    kind = column.cells.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        zone = getattr(kind, "tz", None)
        time = _in_range(column, _microseconds(column.cells, zone))
        return time if zone else _from_local(column, time, settings.timezone)
    if pa.types.is_nested(kind):
        raise column.refuse(0, "is not a time. Set files.time_column.")
    return _in_range(column, _from_text(column, column.cells.cast(pa.string()), settings))


def _microseconds(cells: pa.ChunkedArray, zone: str | None) -> Ints:
    stamps = cells.cast(pa.timestamp("us", zone), safe=False)
    return np.array(stamps.cast(pa.int64()), dtype=np.int64)


def _in_range(column: Column, time: Ints) -> Ints:
    if (outside := (time < -DAY) | (time >= LATEST)).any():
        raise column.refuse(
            int(outside.argmax()),
            "is not a date between 1970 and 2200. Mend the line, or check files.time_format.",
        )
    return time


def _from_text(column: Column, text: pa.ChunkedArray, settings: Files) -> Ints:
    first, spelling = text[0].as_py(), settings.time_format
    if spelling and not _ISO_FORMAT.fullmatch(spelling) and _fits(first, spelling):
        return _from_moments(column, _parse(column, text, spelling), settings.timezone)
    if _NUMBER.fullmatch(first):
        return _from_numbers(column, text, seconds=spelling == "%s")
    with suppress(pa.ArrowInvalid):
        return _microseconds(text, "UTC")
    with suppress(pa.ArrowInvalid):
        return _from_local(column, _in_range(column, _microseconds(text, None)), settings.timezone)
    if _fits(first, None):
        return _from_moments(column, _parse(column, text, None), settings.timezone)
    if spelling:
        raise column.refuse(0, f"does not match files.time_format {quoted(spelling)}. Correct it.")
    return _from_moments(column, _parse_unambiguous(column, text), settings.timezone)


def _moment(stamp: str, spelling: str | None) -> datetime:
    if spelling is None:
        return datetime.fromisoformat(re.sub(r" ?(UTC|GMT)$", "Z", stamp))
    return datetime.strptime(stamp, spelling)  # noqa: DTZ007 (files.timezone follows)


def _fits(stamp: str, spelling: str | None) -> bool:
    try:
        _moment(stamp, spelling)
    except (ValueError, re.error):
        return False
    return True


def _parse(column: Column, text: pa.ChunkedArray, spelling: str | None) -> list[datetime]:
    moments: list[datetime] = []
    try:
        for stamp in text.to_pylist():
            moments.append(_moment(stamp, spelling))
    except ValueError:
        raise column.refuse(
            len(moments),
            f"is not a time of the form {quoted(spelling or 'ISO 8601')}, as those above it are. "
            "Mend or remove the line, or check files.time_format.",
        ) from None
    return moments


def _parse_unambiguous(column: Column, text: pa.ChunkedArray) -> list[datetime]:
    """Stamps with a four-digit year, if they all can be read in only one way."""
    first = text[0].as_py()
    readings: dict[str, list[datetime]] = {}
    failure = column.refuse(0, f"is not a date and time that reads in only one way. {_SET_FORMAT}")
    for spelling in (date + time for date, time in product(_DATES, _TIMES)):
        if _fits(first, spelling):
            try:
                readings[spelling] = _parse(column, text, spelling)
            except UserError as error:
                failure = error
    if not readings:
        raise failure
    moments, *others = readings.values()
    if any(other != moments for other in others):
        choices = " or ".join(quoted(spelling) for spelling in readings)
        raise column.refuse(
            0, f"is ambiguous: day or month could be first. Set files.time_format to {choices}."
        )
    return moments


def _from_numbers(column: Column, text: pa.ChunkedArray, seconds: bool) -> Ints:
    time = np.empty(len(text), np.int64)
    for index, stamp in enumerate(text.to_pylist()):
        try:
            number = int(stamp) if stamp.isdigit() else float(stamp)
            time[index] = round(number * SECOND) if seconds else from_epoch(number)
        except (ValueError, OverflowError):
            raise column.refuse(index, "is not a time. Mend or remove the line.") from None
    if not seconds and (
        np.median(time) < _EARLIEST_EPOCH
        or pc.all(pc.match_substring_regex(text, _RUN_TOGETHER)).as_py()
    ):
        raise column.refuse(
            0,
            'may not be a time since 1970. Set files.time_format, to "%s" for seconds or such as '
            '"%Y%m%d%H%M" for digits run together. In a spreadsheet, format the column as dates.',
        )
    return time


def _from_moments(column: Column, moments: list[datetime], zone: ZoneInfo) -> Ints:
    local = np.array([moment.tzinfo is None for moment in moments])
    time = np.array([from_datetime(m if m.tzinfo else m.replace(tzinfo=UTC)) for m in moments])
    _in_range(column, time)
    time[local] = _from_local(column.where(local), time[local], zone)
    return time


def _from_local(column: Column, wall: Ints, zone: ZoneInfo) -> Ints:
    if zone.key == "UTC" or not len(wall):
        return wall
    step = 15 * MINUTE  # clocks change on a quarter of an hour
    quarters, which = np.unique(wall // step * step, return_inverse=True)
    shifts = np.array([from_local(to_datetime(at), zone) for at in quarters]) - quarters[:, None]
    time, later = (wall[:, None] + shifts[which]).T.copy()
    if (skipped := later < time).any():
        raise column.refuse(
            int(skipped.argmax()),
            f"is in the hour that clocks skip in {zone.key}. If the logger ignores summer time, "
            "set files.timezone to a fixed zone, such as UTC or Etc/GMT-1.",
        )
    repeats = np.flatnonzero(later > time)
    if np.median(np.diff(wall, prepend=wall[0])) < 0:  # the newest row is first
        repeats = repeats[::-1]
    months = wall[repeats].astype("datetime64[us]").astype("datetime64[M]")
    for month in np.unique(months):
        hour = repeats[months == month]
        second = hour[_second_pass(column, wall, hour) :]
        time[second] = later[second]
    return np.asarray(time, np.int64)


def _second_pass(column: Column, wall: Ints, hour: Ints) -> int:
    """Where, among the rows of an hour that repeats, the clock was put back."""
    steps = np.diff(wall[hour])
    back = np.flatnonzero(steps < 0 if steps.any() else steps == 0)
    if len(back) > 1:
        raise column.refuse(
            int(hour[0]),
            "is in the hour that repeats when clocks go back, and the rows are not in order of "
            "time. Export them in order, or in UTC.",
        )
    if len(back):
        return int(back[0]) + 1
    starts_here = wall.min() == wall[hour].min() and wall.max() > wall[hour].max()
    log.warning(
        "the hour that repeats when clocks go back is there only once",
        file=str(column.path),
        line=int(column.lines[hour[0]]),
        taken_as="the second" if starts_here else "the first",
    )
    return 0 if starts_here else len(hour)
