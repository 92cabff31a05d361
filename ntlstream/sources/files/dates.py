"""Which way a file spells its dates. It is never guessed where day and month could be swapped."""

from collections.abc import Iterable
from datetime import date, datetime

import pyarrow.compute as pc

from ntlstream.errors import UserError
from ntlstream.sources.files.tables.cells import DATE
from ntlstream.sources.files.tables.table import Column, quoted

ISO = "%Y-%m-%d"
SPELLINGS = (
    *(ISO, "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d-%b-%Y", "%d/%b/%Y", "%d %b %Y", "%d %B %Y", "%Y-%b-%d"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
    *("%d.%m.%y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d"),
    *("%d-%b-%y", "%d/%b/%y", "%d %b %y"),
)
SET_FORMAT = 'Set files.time_format, such as "%d/%m/%y %H:%M:%S".'

_EPOCH = date(1970, 1, 1).toordinal()
_SCATTERED = 10  # a spelling that spreads the dates this many times wider than another is wrong


class AmbiguousError(UserError):
    """The dates fit several spellings. Another file with the same header may show which."""


def day_number(text: str, spelling: str) -> int | None:
    try:
        return datetime.strptime(text, spelling).toordinal() - _EPOCH  # noqa: DTZ007 (a date)
    except ValueError:
        return None


def find_spelling(columns: Iterable[Column], clock: str, hint: str | None) -> tuple[str, bool]:
    """The dates' spelling, and whether it is certain. It stops reading once only one fits."""
    days: dict[str, list[int]] = {spelling: [] for spelling in SPELLINGS}
    first = None
    for column in columns:
        first = first or column
        found = pc.extract_regex(column.cells, f"^(?P<date>{DATE})").drop_null()
        for text in pc.unique(found.field("date")).to_pylist():
            read = {spelling: day_number(text, spelling) for spelling in days}
            if fitting := {key: day for key, day in read.items() if day is not None}:
                days = {spelling: days[spelling] for spelling in fitting}
                for spelling, day in fitting.items():
                    days[spelling].append(day)
            if len(days) == 1:
                return next(iter(days)), True
    assert first
    if not any(days.values()):
        raise first.refuse(0, f"is not a date and time in a usual spelling. {SET_FORMAT}")
    days = _with_the_year_placed(days)
    if len(set(map(tuple, days.values()))) == 1:
        return next(iter(days)), len(days) == 1
    if hint in days:
        return hint, True
    choices = " or ".join(quoted(spelling + clock) for spelling in days)
    problem = f"is ambiguous: the dates read in several ways. Set files.time_format to {choices}."
    raise AmbiguousError(str(first.refuse(0, problem)))


def _with_the_year_placed(days: dict[str, list[int]]) -> dict[str, list[int]]:
    """Drops spellings that take the day for a two-digit year, and so spread days over years."""
    spans = {spelling: max(each) - min(each) for spelling, each in days.items()}
    first = [span for spelling, span in spans.items() if spelling.startswith("%y")]
    last = [span for spelling, span in spans.items() if spelling.endswith("%y")]
    if not first or not last or max(min(first), min(last)) <= _SCATTERED * min(*first, *last):
        return days
    year_first = min(first) < min(last)
    return {key: each for key, each in days.items() if key.startswith("%y") == year_first}
