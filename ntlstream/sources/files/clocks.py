"""Which columns of a table tell the time, and which of its other columns each of them is for."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.sources.files import vocabulary as words
from ntlstream.sources.files.tables.cells import DATE, NUMBER, TIME_OF_DAY
from ntlstream.sources.files.tables.header import TIME_NAME
from ntlstream.sources.files.tables.table import Column, listed, quoted
from ntlstream.sources.files.zones import stated_in
from ntlstream.sources.names import folded

Columns = dict[int, Column]

_CALENDAR = ("year|jahr", "month|monat", "day|tag", "hour|stunde", "minute|min", "second|sekunde")
_UNIVERSAL = words.Words("utc gmt")
_SPAN_END = (
    rf"(:\d\d(?: ?[AP]M)?) ?[-\x{{2013}}] ?(?:(?:{DATE}) )?\d\d?:\d\d(?::\d\d)?(?: ?[AP]M)?$"
)


class NoTimeError(UserError):
    """Nothing in a table tells the time."""


@dataclass(frozen=True)
class Clock:
    """The columns that together make one stamp."""

    parts: tuple[int, ...]  # a stamp; a date and a time of day; or a year, month, day and so on
    zone: int | None = None
    milliseconds: int | None = None
    spans: bool = False  # cells such as "06:00 - 06:15", of which the start counts

    @property
    def columns(self) -> list[int]:
        return [at for at in (*self.parts, self.zone, self.milliseconds) if at is not None]

    def stamps(self, block: list[Column]) -> Column:
        first = block[self.parts[0]]
        if len(self.parts) == 1 and self.zone is None and not self.spans:
            return first
        parts = [block[at].as_text().cells for at in self.parts]
        if len(parts) > 2:
            clock = [*parts[3:], "0", "0", "0"][:3]
            parts = [_join(parts[:3], "-"), _join(clock, ":")]
        cells = _join(parts, " ")
        if self.spans:
            cells = pc.replace_substring_regex(cells, _SPAN_END, r"\1")
        if self.zone is not None:
            zones = pc.replace_substring_regex(block[self.zone].as_text().cells, r"^(\d)", r"+\1")
            cells = _join([cells, zones], " ")
        return replace(first, cells=cells)


def _join(parts: list[pa.Array | str], between: str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, between)


def named(columns: Columns, name: str | None) -> list[int]:
    return [index for index, column in columns.items() if name and column.name == name] or [
        index for index, c in columns.items() if name and folded(c.name) == folded(name)
    ]


def clocks_in(columns: Columns) -> list[Clock]:
    """Every column of dates, each with the time of day that belongs to it."""
    texts = {at: c.first for at, c in columns.items() if c.is_text or _is_temporal(c)}
    dated = [at for at, first in texts.items() if re.match(DATE, first)]
    days = [at for at in dated if re.fullmatch(DATE, texts[at])]
    times = [at for at, first in texts.items() if TIME_OF_DAY.match(first)]
    if len(days) == len(times):
        pairs = dict(zip(days, times, strict=True))
    else:
        pairs = {at: at + 1 for at in days if at + 1 in times}
    return [completed((at, pairs[at]) if at in pairs else (at,), columns) for at in dated]


def _is_temporal(column: Column) -> bool:
    return bool(pa.types.is_temporal(column.cells.type))


def completed(parts: tuple[int, ...], columns: Columns) -> Clock:
    """The clock with any columns of zones and milliseconds."""
    clock, last = Clock(parts), columns[parts[-1]]
    for at, column in columns.items():
        beside = 0 < at - max(parts) <= 1 + len(clock.columns) - len(parts)
        if at in parts:
            continue
        if clock.zone is None and _holds_zones(column, beside) and not _has_zone(last):
            clock = replace(clock, zone=at)
        elif beside and words.MILLISECONDS.are(column.name) and _is_number(column):
            whole = re.search(r":\d\d:\d\d( [AP]M)?$", last.first)
            small = all(re.fullmatch(r"\d{1,3}(\.0+)?", cell) for cell in column.distinct()[0])
            clock = replace(clock, milliseconds=at) if whole and small else clock
    if last.is_text and pc.match_substring_regex(pa.scalar(last.first), _SPAN_END).as_py():
        # 06:00-06:15 could end in an offset, but a file has at most two of those.
        ends = {cell[-5:] for cell in last.distinct()[0]}
        spaced = re.search(r" [-\u2013] |\u2013", last.first)
        clock = replace(clock, spans=len(ends) > 2 or bool(spaced))
    return clock


def _holds_zones(column: Column, beside: bool) -> bool:
    if not beside and not words.ZONE.in_(column.name):
        return False
    name, first = column.name, column.first
    certain = words.ZONE.in_(name) and bool(re.search("(?i)utc|gmt|time|zeit|tz", name))
    if certain and _is_number(column) and words.ZONE.are(name, words.TIME, _UNIVERSAL):
        if not re.fullmatch(r"[-+]?(0?\d|1[0-4])|[-+][01]\d[0-5]\d", first):
            problem = "is no offset in hours. Set files.timezone, and add the column to "
            raise column.refuse(0, f"{problem}files.ignore_columns.")
        return True
    a_place = first in ("WEST", "WET") or words.OWNER.in_(name)
    return bool(first) and stated_in(first) == first and (certain or not a_place)


def _is_number(column: Column) -> bool:
    return bool(NUMBER.fullmatch(column.first))


def _has_zone(column: Column) -> bool:
    return bool(re.search(r":\d\d[\d.]* ?(Z|[-+]\d[\d:]+|[A-Z]{3,5})$", column.first))


def find_clocks(columns: Columns, config: Config) -> dict[Clock, list[int]]:
    """One clock for the table, or one for each of its parts, with the columns that it is for."""
    wanted, ignored = config.files.time_column, {*config.files.ignore_columns, *config.named_tags}
    free = {at: c for at, c in columns.items() if c.name not in ignored or c.name == wanted}
    clocks = clocks_in(free)
    telling = {at for clock in clocks for at in clock.columns}
    if own := _own_clocks(clocks, columns, telling):
        return own
    if wanted is not None:
        found = named(columns, wanted)
    else:
        found = [at for at, column in free.items() if TIME_NAME.fullmatch(column.name)]
        found = [at for at in found if at in telling] or found
    choices = list(
        dict.fromkeys(
            next((each for each in clocks if at in each.parts), None)
            or completed((at,), free | {at: columns[at]})
            for at in found
        )
    )
    calendar = _calendar(columns)
    if calendar and not clocks and set(found) <= set(calendar.parts):
        choices = [calendar]
    elif not choices and wanted is None:
        choices = clocks or _counted(free)
    for is_best in (words.START.in_, stated_in):  # of a span, its start; of two clocks, UTC
        best = [clock for clock in choices if is_best(columns[clock.parts[0]].name)]
        choices = best if len(best) == 1 else choices
    if len(choices) == 1:
        return {choices[0]: [at for at in columns if at not in {*telling, *choices[0].columns}]}
    problem = f"has no column {quoted(wanted)}" if wanted else "its time column is not plain to see"
    likely = [clock.parts[0] for clock in choices or clocks] or list(columns)
    raise (UserError if clocks or choices else NoTimeError)(
        f"{next(iter(columns.values())).place}: {problem}. Set files.time_column to a name in its "
        f"header, such as {listed(columns[at].name for at in likely)}."
    )


def _calendar(columns: Columns) -> Clock | None:
    parts = []
    for pattern in _CALENDAR:
        found = [at for at, c in columns.items() if re.fullmatch(pattern, c.name.casefold())]
        if not found:
            break
        parts.append(found[0])
    return completed(tuple(parts), columns) if len(parts) > 2 else None


def _counted(columns: Columns) -> list[Clock]:
    """A leading column that is named like time, and holds no dates."""
    return [
        Clock((at,))
        for at, column in list(columns.items())[:2]
        if words.TIME.are(column.name, words.ELAPSED)
        or (not at and words.ELAPSED.are(column.name, words.VALUE, words.TIME))
        or (not at and words.TIME.in_(column.name))
    ][:1]


def _own_clocks(clocks: list[Clock], columns: Columns, telling: set[int]) -> dict[Clock, list[int]]:
    """Where tables stand side by side, each with its stamps before (or each after) its values."""
    if len(clocks) < 2:
        return {}
    names = [columns[clock.parts[0]].name for clock in clocks]
    if any(map(words.START.in_, names)) and any(map(words.END.in_, names)):
        return {}
    rest = [at for at, c in columns.items() if at not in telling and (c.name or c.first)]
    edges = [clock.parts[0] for clock in clocks]
    for bounds in ([*edges, max(columns) + 1], [-1, *edges]):
        groups = [[at for at in rest if low < at < high] for low, high in pairwise(bounds)]
        if not all(groups):
            continue
        alike = len({tuple(words.words_of(name)) for name in names}) == 1
        paired = [
            _shares_a_word(name, [columns[at].name for at in group])
            for name, group in zip(names, groups, strict=True)
        ]
        outside = [at for at in rest if not bounds[0] < at < bounds[-1]]
        even = len(set(map(len, groups))) == 1 and not any(map(TIME_NAME.fullmatch, names))
        if alike or all(paired[1:]) or (even and not outside):
            groups[0] += outside
            return dict(zip(clocks, groups, strict=True))
    return {}


def _shares_a_word(name: str, others: list[str]) -> bool:
    own = {word for word in words.words_of(name) if not words.TIME.in_(word)}
    return any(own.intersection(words.words_of(other)) for other in others)
