"""Turns a clock's columns into times, with all that the file says about them.

A zone may be stated in the cells, the header or the title, and in that order outranks
files.timezone. The order of day and month may be stated in the header, or shown by another column.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import tzinfo
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntlstream.config.inputs import FileSettings
from ntlstream.errors import UserError
from ntlstream.records import Floats, Ints
from ntlstream.sources.files import dates, title, zones
from ntlstream.sources.files import vocabulary as words
from ntlstream.sources.files.clocks import Clock
from ntlstream.sources.files.tables.cells import DATE, NUMBER, TIME_OF_DAY
from ntlstream.sources.files.tables.table import Column, Heading, flags, quoted
from ntlstream.sources.files.time_column import SPREADSHEET, SPREADSHEET_EPOCH, StampReader, Written
from ntlstream.sources.stamps import from_epoch, from_local
from ntlstream.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND, to_datetime

_UNITS = {
    words.Words("ms msec millis milliseconds?"): MILLISECOND,
    words.Words("s secs? seconds? sek sekunden secondes segundos", "秒"): SECOND,
    words.Words("mins? minutes? minuten minutos"): MINUTE,
    words.Words("h hrs? hours? std stunden heures horas"): HOUR,
}
_LABVIEW_TIME = "X_Value"  # always in seconds
_SMALLEST_EPOCH = 3e8  # 1979, in seconds


class Timing:
    """`ahead` gives the table's stamps from its top, and is called only if dates are ambiguous."""

    def __init__(
        self,
        clock: Clock,
        heading: Heading,
        sample: list[Column],
        ahead: Callable[[], Iterator[Column]],
        settings: FileSettings,
        hint: str | None,
    ) -> None:
        self._clock, self._settings = clock, settings
        first = clock.stamps(sample)
        self._said = _said_of(clock, heading)
        named = zones.stated_in(first.first) or ""
        own = named if "/" in named else None  # other zones in cells are read row by row
        self.stated = own or zones.stated_in(self._said) or title.zone(heading)
        self.zone: tzinfo = settings.timezone
        self._unknown_zone = False
        if self.stated:
            found = zones.zone_of(self.stated, settings.timezone)
            self._unknown_zone = found is None and not zones.may_be(self.stated, settings.timezone)
            self.zone = found or settings.timezone

        self._last = self._days = 0  # of times of day that have no date
        self._from_start: Callable[[Column], Written] | None = None
        self.start = title.start(heading) if _needs_a_start(first, settings) else None
        if self.start:
            line, day, time = self.start
            cell = replace(first, cells=pa.array([f"{day} {time}".strip()]), lines=np.array([line]))
            spelled = None if settings.time_format == "%s" else settings.time_format
            self.stamps = StampReader(iter([cell]), spelled, hint, settings.timezone, own)
            self._from_start = self._counter(first, self._checked(self.stamps.read(cell), cell))
            return

        def blocks() -> Iterator[Column]:
            yield first
            yield from ahead()

        hint = _shown_spelling(first, self._said, sample) or hint
        self.stamps = StampReader(blocks(), settings.time_format, hint, settings.timezone, own)

    def read(self, block: list[Column]) -> tuple[Written, Column]:
        column = self._clock.stamps(block)
        time, local = (self._from_start or self.stamps.read)(column)
        if self._clock.milliseconds is not None:
            time = time + _numbers(block[self._clock.milliseconds]).astype(np.int64) * MILLISECOND
        return self._checked((time, local), column), column

    def sample_times(self, sample: list[Column]) -> Ints:
        """As `read`, but the same rows may still be read afterwards."""
        time = self.read(sample)[0][0]
        self._last, self._days = 0, 0
        return time

    def _checked(self, written: Written, column: Column) -> Written:
        if self._unknown_zone and written[1].any():
            raise UserError(
                f"{column.place}: gives its time zone as {quoted(self.stated)}, which could mean "
                "several. Set files.timezone to the plant's own, named as Region/City. A clock "
                "that stays N hours behind UTC all year is Etc/GMT+N."
            )
        return written

    def _counter(self, first: Column, start: Written) -> Callable[[Column], Written]:
        """Reads times that count from the title's start, or are times of day from its date on."""
        assert self.start
        wall, local = int(start[0][0]), bool(start[1][0])
        instant = from_local(to_datetime(wall), self.zone)[0] if local else wall
        clocked = not NUMBER.fullmatch(first.first)
        if clocked and not (words.ELAPSED.in_(first.name) or not _seconds(first)[0]):
            return partial(self._times_of_day, wall // DAY * DAY)
        if not self.start[2]:
            if clocked:
                return partial(self._times_of_day, wall)
            raise first.refuse(0, "counts from a date with no time of day. Add one to the title.")
        unit = next((size for said, size in _UNITS.items() if said.in_(self._said)), None)
        if clocked or first.name == _LABVIEW_TIME or self._settings.time_format == "%s":
            unit = SECOND
        if unit is None:
            raise first.refuse(
                0,
                'counts from the start in no stated unit. Set files.time_format to "%s" for '
                'seconds, or end the name of the column with "(ms)", "(min)" or "(h)".',
            )

        def read(column: Column) -> Written:
            counted = _seconds(column) if clocked else _numbers(column)
            return instant + np.round(counted * unit).astype(np.int64), np.zeros(len(counted), bool)

        return read

    def _times_of_day(self, midnight: int, column: Column) -> Written:
        time = np.round(_seconds(column) * SECOND).astype(np.int64)
        steps = np.diff(time, prepend=self._last)
        days = self._days + np.cumsum(steps < -2 * HOUR)  # less is a clock that was put back
        self._last, self._days = int(time[-1]), int(days[-1])
        return midnight + days * DAY + time, np.ones(len(time), bool)


def _said_of(clock: Clock, heading: Heading) -> str:
    """The header's cells for the clock. Rows above the names may be a title."""

    def cells(rows: list[list[str]]) -> list[str]:
        return [row[at] for row in rows for at in clock.parts if at < len(row)]

    above = filter(words.TIME.are, cells(heading.above))
    return " ".join([*cells([heading.names, *heading.below]), *above])


def _needs_a_start(first: Column, settings: FileSettings) -> bool:
    if NUMBER.fullmatch(first.first) and settings.time_format != SPREADSHEET:
        lead = first.first.replace(",", ".")
        return bool(re.fullmatch(r"[-+]?\d*\.?\d+([eE].*)?", lead)) and (
            abs(float(lead)) < SPREADSHEET_EPOCH
            or (settings.time_format == "%s" and float(lead) < _SMALLEST_EPOCH)
        )
    return bool(TIME_OF_DAY.fullmatch(first.first))


def _numbers(column: Column) -> Floats:
    text = pc.replace_substring(column.as_text().cells, ",", ".")
    plain = flags(pc.match_substring_regex(text, r"^[-+]?\d{0,9}\.?\d+([eE](-\d+|\+?0*\d))?$"))
    numbers = np.asarray(pc.if_else(plain, text, None).cast(pa.float64()))
    if not (fine := np.abs(numbers) < 1e9).all():
        raise column.refuse(int(fine.argmin()), "is not a time. Mend or remove the line.")
    return numbers


def _seconds(column: Column) -> Floats:
    pattern = r"^(?P<h>\d{1,5}):(?P<m>\d\d):?(?P<s>\d\d(?:[.,]\d+)?)? ?(?P<half>[AaPp][Mm])?$"
    parts = pc.extract_regex(column.as_text().cells, pattern)
    if parts.null_count:
        first = int(flags(parts.is_null()).argmax())
        raise column.refuse(first, "is not a time. Mend or remove the line.")
    hour, minute, second = (
        _numbers(replace(column, cells=pc.utf8_lpad(parts.field(name), 1, "0"))) for name in "hms"
    )
    half = np.asarray(pc.utf8_lower(parts.field("half")))
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "pm"))
    return np.asarray(hour * 3600 + minute * 60 + second)


def _shown_spelling(stamps: Column, header: str, sample: list[Column]) -> str | None:
    """The dates' spelling, if the header spells it out or a column of numbers repeats them."""
    days = [re.match(DATE, each.first) for each in (stamps, _last(stamps))]
    written = [day[0] for day in days if day]
    fitting = [s for s in dates.SPELLINGS if all(dates.day_number(d, s) for d in written)]
    if len(written) < 2 or len(fitting) < 2:
        return None
    if said := re.search(r"(?i)(?<![a-z])([dtmyja])\1*[-/.]([dtmj])\2*[-/.]([dtyja])\3*", header):
        first, _, third = (letter.lower() for letter in said.groups())
        order = "mdy" if first == "m" else "ymd" if third in "dt" or first in "ya" else "dmy"
        return next((s for s in fitting if re.sub(r"\W", "", s.lower()) == order), None)
    for column in (each for each in sample if re.match(r"\d{5}", each.first)):
        ends = [re.match(r"\d{5,19}", each.first) for each in (column, _last(column))]
        meant = [_days_meant(int(end[0])) for end in ends if end]
        agreeing = [
            spelling
            for spelling in fitting
            if len(meant) == 2
            and (column.first != _last(column).first or stamps.first == _last(stamps).first)
            and all(
                any(abs((dates.day_number(day, spelling) or 0) - each) <= 1 for each in own)
                for day, own in zip(written, meant, strict=True)
            )
        ]
        if len(agreeing) == 1:
            return agreeing[0]
    return None


def _last(column: Column) -> Column:
    return replace(column, cells=column.cells[-1:], lines=column.lines[-1:])


def _days_meant(number: int) -> tuple[int, int]:
    """As a time since 1970, and as a spreadsheet's days, of which WinCC writes millionths."""
    return from_epoch(number) // DAY, int(str(number)[:5]) - SPREADSHEET_EPOCH
