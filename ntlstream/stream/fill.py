"""Makes rows of the readings whose time has come, and holds each tag's value between them.

1. The row at tick t holds each tag's newest reading at or before t, within the tag's age limit.
   Of two readings with one tag and stamp, the later one counts. A value whose reading came before
   the row's period is marked as held.
2. A gap gives `GAP_ROWS` empty rows, then none until readings resume.
3. By exception, a value's age counts from the newest reading of any tag, unless the tag has an
   age limit of its own. An `ALIVE` mark counts as a reading for that. A `VOID` reading ends the
   value at once, and so does a silence of its sender that is too long (silence.py).
"""

from copy import copy, deepcopy
from typing import Self

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.records import Floats, Ints, Rows
from ntlstream.stream.cells import NEVER, Cells, rising, run_starts, tick_numbers
from ntlstream.stream.senders import Senders
from ntlstream.stream.silence import Habit, silences
from ntlstream.stream.words import VOID

GAP_ROWS = 10_000
MAX_HELD_ROWS = 100_000  # with no reading of any tag, whatever the age limits


class Filler:
    def __init__(self, config: Config, senders: Senders) -> None:
        self._config, self._period, self._senders = config, config.period, senders
        self.held = Cells.empty()  # each tag's newest reading in the rows so far, and newest mark
        self.habits: dict[str, Habit] = {}
        self.widen(())

    def widen(self, tags: tuple[str, ...]) -> None:
        self._tags = tags
        self.ages = np.array([self._config.age_limit(tag) for tag in tags], np.int64)
        self._columns = np.arange(len(tags))
        self._outlast_a_period = bool((self.ages >= self._period).all())
        self._timed = np.array([self._config.tag(tag).max_age is not None for tag in tags], bool)
        self.silent_for = np.zeros(len(tags), np.int64)  # at the newest row, if that is too long

    def copy(self) -> Self:
        """One that can fill rows without changing this."""
        other = copy(self)
        other.habits = deepcopy(self.habits)
        return other

    def untimed(self, columns: Ints) -> Ints:
        """Those without an age limit of their own."""
        return np.asarray(columns[~self._timed[columns]])

    def ticks(self, due: Cells, after: int, last: int, limit: int) -> Ints:
        """The ticks after the instant `after`, up to number `last`, that are not deep in a gap."""
        period = self._period
        if last - int(self.held.time.max(initial=NEVER)) // period <= min(GAP_ROWS, limit):
            return np.arange(after + period, last * period + 1, period)
        cells = Cells.concat([self.held, due])
        starts = run_starts(cells.time)
        shared = self._config.age_limit("") if self._config.by_exception else 0
        ages = np.minimum(np.maximum(self.ages, shared), MAX_HELD_ROWS * period)
        time = cells.time[starts]
        reach = time + np.maximum.reduceat(ages[cells.column], starts)
        order = np.argsort(time, kind="stable")
        stop = np.minimum(np.maximum.accumulate(reach[order]) // period + GAP_ROWS, last) + 1
        first = np.maximum(tick_numbers(time[order], period), after // period + 1)
        first[1:] = np.maximum(first[1:], stop[:-1])
        ends = np.minimum(np.cumsum(np.maximum(stop - first, 0)), limit)
        counts = np.diff(ends, prepend=0)
        numbers: Ints = np.repeat(first - (ends - counts), counts) + np.arange(ends[-1])
        return numbers * period

    def rows(self, ticks: Ints, cells: Cells) -> Rows:
        if self._config.by_exception:
            return self._rows_by_exception(ticks, cells)
        width = len(self._tags)
        times: Ints
        values: Floats
        if self._are_whole_rows(ticks, cells):
            times, values = cells.stamp.reshape(-1, width), cells.value.reshape(-1, width).copy()
            if self._outlast_a_period and values.min() > VOID:  # nothing is missing or held
                newest = times[-1].copy()
                self.held = Cells(newest, self._columns, values[-1].copy(), newest)
                return Rows(ticks, self._tags, values)
        else:
            times, values = self._newest(ticks, self.held, cells)
            times, values = times[1:], values[1:]
        self.held = _last_row(times, values)
        values[(times < ticks[:, None] - self.ages) | (values == VOID)] = np.nan
        held = (times <= ticks[:, None] - self._period) & ~np.isnan(values)
        return Rows(ticks, self._tags, values, held if held.any() else None)

    def _rows_by_exception(self, ticks: Ints, cells: Cells) -> Rows:
        """Nothing is marked as held: silence says that the value still stands."""
        (held, held_marks), (cells, marks) = _without_marks(self.held), _without_marks(cells)
        times, values = self._newest(ticks, held, cells)
        self.held, heard = _last_row(times, values), times
        if len(held_marks) or len(marks):
            marked = self._newest(ticks, held_marks, marks)
            self.held = Cells.concat([self.held, _last_row(*marked)])
            heard = np.maximum(times, marked[0])
        aged = np.where(self._timed, heard[1:], heard[1:].max(axis=1, keepdims=True))
        missing = (aged < ticks[:, None] - self.ages) | (values[1:] == VOID)
        if senders := {self._tags[each[0][0]]: each for each in self._senders.with_witnesses()}:
            resent = (times[1:] > times[:-1]) & (values[1:] == values[:-1])
            silent_for = silences(self.habits, senders, heard, resent, self._config.age_limit(""))
            silent_for[:, self._timed] = 0
            self.silent_for, missing = silent_for[-1].copy(), missing | (silent_for > 0)
        values = values[1:]
        values[missing] = np.nan
        return Rows(ticks, self._tags, values)

    def _are_whole_rows(self, ticks: Ints, cells: Cells) -> bool:
        """Whether each tick has one reading of each tag, in the order of the columns."""
        width = len(self._tags)
        if len(cells) != len(ticks) * width:
            return False
        if np.count_nonzero(cells.column.reshape(-1, width) != self._columns):
            return False
        # Unsigned, a stamp after its tick is as far out as one that is a period or more before it.
        ages = (ticks[:, None] - cells.stamp.reshape(-1, width)).view(np.uint64)
        return not np.count_nonzero(ages >= self._period)

    def _newest(self, ticks: Ints, held: Cells, cells: Cells) -> tuple[Ints, Floats]:
        """The stamp and value of each tag's newest reading: in `held`, and then at each tick."""
        width = len(self._tags)
        time = np.full((len(ticks) + 1) * width, NEVER)
        value = np.full(len(time), VOID)
        time[held.column], value[held.column] = held.stamp, held.value

        starts = run_starts(cells.time)
        rows = np.searchsorted(ticks, cells.time[starts]) + 1
        place = np.repeat(rows * width, np.diff(starts, append=len(cells))) + cells.column
        if rising(place):
            time[place], value[place] = cells.stamp, cells.value
        else:
            np.maximum.at(time, place, cells.stamp)
            newest = cells.stamp == time[place]
            value[place[newest]] = cells.value[newest]  # where a place repeats, the last stays

        own = time.reshape(-1, width)
        times = np.maximum.accumulate(own, axis=0)
        source = np.arange(len(time)).reshape(-1, width)
        source[1:] *= own[1:] == times[1:]
        np.maximum.accumulate(source, axis=0, out=source)
        return times, value[source]


def _last_row(times: Ints, values: Floats) -> Cells:
    newest = times[-1]
    return Cells(newest, np.arange(len(newest)), values[-1], newest)[newest > NEVER]


def _without_marks(cells: Cells) -> tuple[Cells, Cells]:
    """The readings, and the `ALIVE` marks."""
    marks = np.isnan(cells.value)
    return (cells[~marks], cells[marks]) if marks.any() else (cells, Cells.empty())
