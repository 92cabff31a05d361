"""Reads a log of incidents: a start and an end on each line, among any other columns."""

import re
from datetime import tzinfo
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntlstream.config.inputs import FileSettings
from ntlstream.errors import UserError
from ntlstream.records import Flags, Ints
from ntlstream.sources.files import vocabulary as words
from ntlstream.sources.files.clocks import Clock, Columns, clocks_in
from ntlstream.sources.files.local_time import LocalTime
from ntlstream.sources.files.spool import Lines
from ntlstream.sources.files.tables.cells import DATE, NUMBER, TIME_OF_DAY
from ntlstream.sources.files.tables.table import Column, Heading, flags, listed
from ntlstream.sources.files.timing import Timing
from ntlstream.times import DAY, MILLISECOND


def names_spans(names: list[str]) -> bool:
    return any(map(words.START.in_, names)) and any(map(words.END.in_, names))


def spans_in(
    heading: Heading, rows: list[Column], settings: FileSettings, notes: list[str]
) -> Ints:
    """The first and last instant of each row. Rows of dates alone last until the end of the day."""
    if heading.skipped_row:
        raise UserError(
            f"{rows[0].place}, {rows[0].unit} {heading.skipped_row}: has no start that is a time. "
            "Mend or remove it."
        )
    columns = dict(enumerate(rows))
    clocks = [_clock(columns, edge) for edge in (words.START, words.END)]
    start, end = (clock.stamps(rows) for clock in clocks)
    if end.cells.null_count:
        row = int(flags(end.cells.is_null()).argmax())
        raise end.refuse(row, "has no time. Give the incident an end, or remove the line.")
    # The dates of both settle together whether day or month comes first.
    both = partial(iter, [start, end])
    timings = [Timing(clock, heading, rows, both, settings, None) for clock in clocks]
    (first, first_local), (last, last_local) = (timing.read(rows)[0] for timing in timings)
    if clocks[0].parts[0] == clocks[1].parts[0]:  # one date for both, so it may end the day after
        last = np.where(last < first, last + DAY, last)
    if _are_dates(start) and _are_dates(end):
        last = last + DAY - MILLISECOND
    first = _instants(first, first_local, start, timings[0].zone, notes)
    last = _instants(last, last_local, end, timings[1].zone, notes)
    if (backwards := last < first).any():
        raise end.refuse(int(backwards.argmax()), "is before the start. Mend the line.")
    return np.column_stack([first, last])


def _instants(time: Ints, local: Flags, column: Column, zone: tzinfo, notes: list[str]) -> Ints:
    clock, rows = LocalTime(zone, notes), np.arange(len(time))
    lines = Lines(time, rows, np.empty((len(time), 0)), np.zeros(len(time), np.int8))
    for part in filter(None, (clock.place(lines, local, column), clock.finish())):
        time[part.tag] = part.time
    return time


def _are_dates(column: Column) -> bool:
    if not column.is_text:
        return bool(pa.types.is_date(column.cells.type))
    return bool(pc.all(pc.match_substring_regex(column.cells, f"^({DATE})$")).as_py())


def _clock(columns: Columns, edge: words.Words) -> Clock:
    own = {at: column for at, column in columns.items() if edge.in_(column.name)}
    clocks = [clock for clock in clocks_in(columns) if own.keys() & clock.parts]
    days = [at for at, column in columns.items() if re.fullmatch(DATE, column.first)]
    times = [at for at, column in own.items() if TIME_OF_DAY.fullmatch(column.first)]
    if not clocks and len(days) == len(times) == 1:
        clocks = [Clock((*days, *times))]
    plain = [at for at, column in own.items() if edge.are(column.name, words.TIME)]
    clocks = [clock for clock in clocks if set(plain) & set(clock.parts)] or clocks
    numbers = [at for at, column in own.items() if NUMBER.fullmatch(column.first)]
    clocks = clocks or [Clock((at,)) for at in plain or numbers]
    if len(clocks) != 1:
        raise UserError(
            f"{columns[0].place}: its start and end are not plain to see among "
            f'{listed(column.name for column in columns.values())}. Name them "start" and "end".'
        )
    return clocks[0]
