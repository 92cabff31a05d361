"""Reads a table's column of stamps, a block at a time, or refuses to guess."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import chain
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntlstream.records import Flags, Ints
from ntlstream.sources.files import dates, zones
from ntlstream.sources.files.tables.cells import DATE
from ntlstream.sources.files.tables.table import Column, flags, quoted
from ntlstream.sources.stamps import LATEST, from_epoch
from ntlstream.times import DAY, HOUR, MILLISECOND, MINUTE, SECOND, from_datetime

SPREADSHEET = "spreadsheet"  # as files.time_format: days since 1900
SPREADSHEET_EPOCH = 25_569

# What the stamps say, and which of them have no offset and so are in local time.
Written = tuple[Ints, Flags]

_SPACE = "[ \u202f\u00a0]"
_STAMP = (
    rf"^(?P<date>{DATE})(?:(?:,?{_SPACE}+|[T_])(?P<hour>\d\d?)"
    r"(?:[:.](?P<minute>\d\d?)(?:[:.](?P<second>\d\d?)(?:[.,](?P<fraction>\d{1,9})\d*)?)?)?"
    rf"{_SPACE}*(?:(?P<half>[AaPp])\.?[Mm]\.?)?{_SPACE}*"
    r"(?P<zone>(?:Z|UTC|GMT)?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?)"
    r" ?[\[(]?(?P<name>[A-Z]{3,5}|[A-Z]\w+/[\w/+-]+)?[\])]?)?$"
)
_USUAL_FORMAT = re.compile(r"(.+?)([ T]%[HI](:%M(:%S(\.%f)?)?)?( ?%p)?( ?%[zZ]|Z)?)?")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?")
_RUN_TOGETHER = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d(\d\d){0,2}$"
_EARLIEST_EPOCH = 3_653 * DAY  # 1980; smaller numbers are more likely counts or spreadsheet days
_MEND = "Mend or remove the line, or check files.time_format."


class StampReader:
    """`columns` are the column's blocks. `hint` is a date spelling that is known from elsewhere.

    Stamps that end in `own_zone` count as local. `plant` settles what an abbreviation means.
    """

    def __init__(
        self,
        columns: Iterator[Column],
        setting: str | None,
        hint: str | None,
        plant: ZoneInfo,
        own_zone: str | None = None,
    ) -> None:
        self._plant, self._own_zone = plant, own_zone
        self.spelling: str | None = None  # of the dates, where it is certain
        self.time_format = setting  # a files.time_format that reads such a file
        first = _complete(next(columns))
        self._read: Callable[[Column], Written] = _typed
        if not pa.types.is_timestamp(first.cells.type) and not pa.types.is_date(first.cells.type):
            self._read = self._reader(first.as_text(), columns, setting, hint)

    def read(self, column: Column) -> Written:
        column = _complete(column)
        time, local = self._read(column if self._read is _typed else column.as_text())
        if (outside := (time < -DAY) | (time >= LATEST)).any():
            raise column.refuse(int(outside.argmax()), f"is not between 1970 and 2200. {_MEND}")
        return time, local

    def _reader(
        self, first: Column, rest: Iterator[Column], setting: str | None, hint: str | None
    ) -> Callable[[Column], Written]:
        stamp = first.cells[0].as_py()
        parts = pc.extract_regex(first.cells[:1], _STAMP)[0].as_py()
        usual = _USUAL_FORMAT.fullmatch(setting or "")
        if parts and usual and usual[1] in dates.SPELLINGS:
            if dates.day_number(parts["date"], usual[1]) is not None:
                return lambda column: self._by_parts(column, usual[1])
        elif setting and _moment(stamp, setting):
            return lambda column: self._by_format(column, setting)
        if _NUMBER.fullmatch(stamp):
            return _number_reader(first, setting)
        if parts and dates.day_number(parts["date"], dates.ISO) is not None:
            return lambda column: self._by_parts(column, dates.ISO)
        if not parts and _moment(stamp, None):
            return lambda column: self._by_format(column, None)
        if setting:
            raise first.refuse(
                0, f"does not match files.time_format {quoted(setting)}. Correct it."
            )
        if not parts:
            raise first.refuse(0, f"is not a date and time in a usual spelling. {dates.SET_FORMAT}")
        clock = _clock_format(parts)
        spelling, certain = dates.find_spelling(
            chain([first], map(Column.as_text, rest)), clock, hint
        )
        if certain:
            self.spelling, self.time_format = spelling, spelling + clock
        return lambda column: self._by_parts(column, spelling)

    def _by_parts(self, column: Column, spelling: str) -> Written:
        """Dates must keep their spelling. Times of day need not: spreadsheets drop what is zero."""
        for zone in ("UTC", None) if spelling == dates.ISO else ():
            with suppress(pa.ArrowInvalid):
                _microseconds(column.cells[:1], zone)  # failing on a whole block is slow
                return _microseconds(column.cells, zone)
        parts = pc.extract_regex(column.cells, _STAMP)
        text = {field.name: cells for field, cells in zip(parts.type, parts.flatten(), strict=True)}

        def number(name: str, digits: int = 0) -> Ints:
            padded = pc.utf8_rpad(text[name].fill_null(""), digits or 1, "0")
            return np.asarray(padded.cast(pa.int64()))

        written = text["date"].fill_null("").dictionary_encode()
        known = [dates.day_number(each, spelling) for each in written.dictionary.to_pylist()]
        day = np.array(known, np.float64)[np.asarray(written.indices)]
        hour, minute, second = number("hour"), number("minute"), number("second")
        twelve = flags(pc.not_equal(text["half"], ""))
        wrong = np.isnan(day) | (hour > np.where(twelve, 12, 24)) | (minute > 59) | (second > 60)
        if wrong.any():
            problem = f"is not a time with a date like {quoted(spelling)}, as others are. {_MEND}"
            raise column.refuse(int(wrong.argmax()), problem)
        hour = np.where(
            twelve, hour % 12 + 12 * flags(pc.equal(pc.utf8_lower(text["half"]), "p")), hour
        )
        offset = number("hours") * HOUR + number("minutes") * MINUTE
        time = day.astype(np.int64) * DAY + hour * HOUR + minute * MINUTE + second * SECOND
        time += number("fraction", 9) // 1000
        time -= np.where(flags(pc.equal(text["sign"], "-")), -offset, offset)
        local = flags(pc.equal(text["zone"], ""))
        for name in filter(None, pc.unique(text["name"]).to_pylist()):
            rows = local & flags(pc.equal(text["name"], name))
            if rows.any() and (shift := self._offset(name, column, int(rows.argmax()))) is not None:
                time, local = time - shift * rows, local & ~rows
        return time, local

    def _by_format(self, column: Column, spelling: str | None) -> Written:
        time, local = np.empty(len(column.cells), np.int64), np.empty(len(column.cells), bool)
        for index, stamp in enumerate(column.cells.to_pylist()):
            if not (moment := _moment(stamp, spelling)):
                form = quoted(spelling or "ISO 8601")
                raise column.refuse(index, f"is not a time of the form {form}. {_MEND}")
            name = "" if moment.tzinfo else _zone_in(stamp)
            shift = self._offset(name, column, index)
            local[index] = moment.tzinfo is None and shift is None
            time[index] = from_datetime(moment.replace(tzinfo=moment.tzinfo or UTC)) - (shift or 0)
        return time, local

    def _offset(self, name: str, column: Column, row: int) -> int | None:
        """Of a zone that a stamp names; None if the stamp is local."""
        if not name or name == self._own_zone:
            return None
        if (offset := zones.offset_of(name, self._plant)) is not None:
            return offset // timedelta(microseconds=1)
        if "/" in name:
            raise column.refuse(row, "is in another zone than the first row. Export them in UTC.")
        if not zones.may_be(name, self._plant):
            raise column.refuse(
                row,
                f"is in {name}, which could mean several zones. Set files.timezone to the one "
                "that is meant, such as America/Chicago, Asia/Kolkata or Etc/GMT+6.",
            )
        return None


def _complete(column: Column) -> Column:
    if column.cells.null_count:
        first = int(flags(column.cells.is_null()).argmax())
        raise column.refuse(first, "has no time. Fill it in or remove the line.")
    return column


def _clock_format(parts: dict[str, str]) -> str:
    codes = {"hour": " %I" if parts["half"] else " %H", "minute": ":%M", "second": ":%S"}
    codes |= {"fraction": ".%f", "half": " %p", "zone": "%z", "name": " %Z"}
    return "".join(code for name, code in codes.items() if parts[name]).replace("%z %Z", "%z")


def _microseconds(cells: pa.Array, zone: str | None) -> Written:
    stamps = cells.cast(pa.timestamp("us", zone), safe=False)
    return np.array(stamps.cast(pa.int64()), np.int64), np.full(len(cells), zone is None)


def _typed(column: Column) -> Written:
    return _microseconds(column.cells, getattr(column.cells.type, "tz", None))


def _zone_in(stamp: str) -> str:
    if stamp.endswith("Z") and stamp[-2:-1].isdigit():
        return "UTC"
    return (zones.stated_in(stamp) or "") if re.search(r"[A-Z]{3}|[a-z]/", stamp) else ""


def _moment(stamp: str, spelling: str | None) -> datetime | None:
    if spelling and "%Z" in spelling:  # strptime knows only UTC and this machine's zone
        spelling = spelling.replace("%Z", _zone_in(stamp))
    try:
        if spelling is None:
            return datetime.fromisoformat(stamp)
        return datetime.strptime(stamp, spelling)  # noqa: DTZ007 (files.timezone follows)
    except (ValueError, re.error):
        return None


def _number_reader(first: Column, setting: str | None) -> Callable[[Column], Written]:
    def instant(number: float) -> int:
        if setting == SPREADSHEET:
            return round((number - SPREADSHEET_EPOCH) * DAY / MILLISECOND) * MILLISECOND
        return round(number * SECOND) if setting == "%s" else from_epoch(number)

    def read(column: Column) -> Written:
        time = np.empty(len(column.cells), np.int64)
        for index, stamp in enumerate(column.cells.to_pylist()):
            try:
                time[index] = instant(
                    int(stamp) if stamp.isdigit() else float(stamp.replace(",", "."))
                )
            except (ValueError, OverflowError):
                raise column.refuse(index, f"is not a time. {_MEND}") from None
        return time, np.full(len(time), setting == SPREADSHEET)

    if setting not in ("%s", SPREADSHEET) and (
        np.median(read(first)[0]) < _EARLIEST_EPOCH
        or pc.all(pc.match_substring_regex(first.cells, _RUN_TOGETHER)).as_py()
    ):
        raise first.refuse(
            0,
            f'may not be a time since 1970. Set files.time_format to "{SPREADSHEET}" for days '
            'since 1900, "%s" for seconds, or such as "%Y%m%d%H%M" for digits run together. '
            'If it counts from a start, add a first line such as "Start: 2026-05-14 06:00".',
        )
    return read
