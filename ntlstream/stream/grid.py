"""Turns readings into rows, by event time.

1. The row at tick t holds each tag's newest reading at or before t, within the tag's age limit.
   Of two readings with one tag and stamp the larger counts, so that their order never matters.
   A value whose reading came before the row's period is marked as held.
2. A row closes once the watermark of every partition that is not idle is past its tick.
3. When all are idle, the rows before the newest stamp close. So does the row at that stamp, if
   every tag has a reading of that very instant. A reading for a closed row is late.
4. A gap gives `GAP_ROWS` empty rows, then none until readings resume.
5. By exception, a value's age counts from the newest reading of any tag, unless the tag has an
   age limit of its own. A `VOID` reading ends the value at once. A late reading misses the rows
   that had closed, and holds in later ones unless the tag has a newer reading.
"""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from ntlstream.config.schema import Config
from ntlstream.errors import UserError
from ntlstream.records import End, Floats, Idle, Input, Ints, Readings, Rejection, Rows
from ntlstream.stream.watermark import NEVER, Cells, PartitionClock, run_starts
from ntlstream.stream.words import VOID
from ntlstream.times import format_instant

GAP_ROWS = 10_000
MAX_HELD_ROWS = 100_000  # with no reading of any tag, whatever the age limits
MAX_TAGS = 5_000
MAX_OPEN_CELLS = 4_000_000
MAX_STEP_CELLS = 50_000_000  # closed rows beyond this come with the next step
SNAPSHOT_VERSION = 1

_Packed = tuple[bytes, bytes, bytes]


class _Snapshot(msgspec.Struct):
    tags: list[str]
    closed: int
    emitted: int
    cells: _Packed
    clocks: dict[str, tuple[int, bool, _Packed]]
    stamps: bytes = b""  # of the cells, if any came late


class Grid:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._period = config.period
        self._lateness = config.source.lateness if config.source else 0
        # A false leap no longer than the age limit leaves no tag without a value.
        age = min(config.age_limit(tag) for tag in config.chosen_tags or ["", *config.named_tags])
        self._leap = self._lateness + min(max(age, 5 * self._period), 100 * self._period)
        self._clear()

    def _clear(self) -> None:
        self._columns = {tag: column for column, tag in enumerate(self._config.chosen_tags)}
        self._tags = tuple(self._columns)
        self._ages = np.array([self._config.age_limit(tag) for tag in self._columns], np.int64)
        self._clocks: dict[str, PartitionClock] = {}
        self._closed = NEVER  # rows up to this instant take no more readings
        self._emitted = NEVER  # rows up to this instant have been handed out
        self._held = Cells.empty()  # each tag's newest reading in those rows
        self._open: list[Cells] = []
        self._compact_at = 0

    def feed(self, inputs: Sequence[Input]) -> tuple[Rows, list[Rejection]]:
        """Take inputs in order; return the rows that they close and what was skipped."""
        rejections: list[Rejection] = []
        ended = False
        for item in inputs:
            if isinstance(item, End):
                self._end(rejections)
                ended = True
                continue
            clock = self._clock(item.partition)
            clock.idle = isinstance(item, Idle)
            if isinstance(item, Readings):
                cells = clock.admit(self._cells(item, rejections), rejections)
                self._take(clock, cells, rejections)
            self._advance(rejections)
        self._bound_open_cells()
        return self._emit(ended), rejections

    def snapshot(self) -> bytes:
        cells = Cells.concat([self._held, self._compacted()])
        clocks = {
            name: (clock.newest, clock.idle, _pack(clock.unconfirmed))
            for name, clock in self._clocks.items()
        }
        state = _Snapshot(list(self._columns), self._closed, self._emitted, _pack(cells), clocks)
        if (cells.stamp != cells.time).any():
            state.stamps = cells.stamp.astype("<i8").tobytes()
        return bytes([SNAPSHOT_VERSION]) + zlib.compress(msgspec.msgpack.encode(state), 1)

    def restore(self, snapshot: bytes) -> None:
        """Carry on from a snapshot. The settings may have changed since: tags go by name."""
        if snapshot[:1] != bytes([SNAPSHOT_VERSION]):
            raise UserError("The stored state is from another release of ntlstream. Upgrade.")
        state = msgspec.msgpack.decode(zlib.decompress(snapshot[1:]), type=_Snapshot)
        self._clear()
        self._closed, self._emitted = state.closed, state.emitted
        readings = _unpack(state.cells, state.tags)
        cells = self._cells(readings, [], np.frombuffer(state.stamps or state.cells[0], "<i8"))
        self._held = cells[cells.time <= self._emitted]
        self._open = [cells[cells.time > self._emitted]]
        for name, (newest, idle, unconfirmed) in state.clocks.items():
            clock = self._clock(name)
            clock.newest, clock.idle = newest, idle
            clock.unconfirmed = self._cells(_unpack(unconfirmed, state.tags), [])

    def _clock(self, partition: str) -> PartitionClock:
        if partition not in self._clocks:
            keeps_late = self._config.by_exception
            self._clocks[partition] = PartitionClock(
                partition, self._lateness, self._leap, keeps_late
            )
        return self._clocks[partition]

    def _newest(self) -> int:
        return max((clock.newest for clock in self._clocks.values()), default=NEVER)

    def _cells(
        self, readings: Readings, rejections: list[Rejection], stamps: Ints | None = None
    ) -> Cells:
        stamps = readings.time if stamps is None else stamps
        if readings.tags == self._tags:
            return Cells(readings.time, readings.tag, readings.value, stamps)
        unknown = [tag for tag in readings.tags if tag not in self._columns]
        if unknown and not self._config.chosen_tags:
            for tag in unknown[: MAX_TAGS - len(self._columns)]:
                self._columns.setdefault(tag, len(self._columns))
            self._tags = tuple(self._columns)
            self._ages = np.array([self._config.age_limit(tag) for tag in self._tags], np.int64)
        columns = np.array([self._columns.get(tag, -1) for tag in readings.tags], np.int64)
        cells = Cells(readings.time, columns[readings.tag], readings.value, stamps)
        if not unknown or (known := cells.column >= 0).all():
            return cells
        if not self._config.chosen_tags:
            detail = f"more than {MAX_TAGS:,} tags. List those to watch, as in tags: [A, B]"
            rejections.append(
                Rejection(readings.partition, "unreadable", detail, int((~known).sum()))
            )
        return cells[known]

    def _take(self, clock: PartitionClock, cells: Cells, rejections: list[Rejection]) -> None:
        last_tick = max(self._closed // self._period * self._period, self._emitted)
        late = cells.time <= last_tick
        if late.any():
            detail = (
                f"stamped {format_instant(cells.stamp[late][0])}, but its row had closed while the "
                "partition was silent. Raise source.lateness"
            )
            rejections.append(Rejection(clock.partition, "late", detail, int(late.sum())))
            if self._config.by_exception:
                cells = replace(cells, time=np.maximum(cells.time, last_tick + 1))
            else:
                cells = cells[~late]
        self._open.append(cells)

    def _advance(self, rejections: list[Rejection]) -> None:
        for clock in self._clocks.values():
            if clock.idle and len(clock.unconfirmed):
                # A quiet partition's lone reading has the other partitions as its witnesses.
                newest = self._newest()
                cells = clock.confirm(newest + self._leap, newest, rejections)
                self._take(clock, cells, rejections)
        marks = [clock.watermark for clock in self._clocks.values() if not clock.idle]
        if marks:
            self._closed = max(self._closed, min(marks) - 1)
        elif (newest := self._newest()) > self._closed:
            cells = Cells.concat(self._open)
            whole = len(np.unique(cells.column[cells.stamp == newest])) == len(self._columns)
            self._closed = newest if whole else newest - 1

    def _end(self, rejections: list[Rejection]) -> None:
        newest = self._newest()
        for clock in self._clocks.values():
            self._take(clock, clock.confirm(-NEVER, newest, rejections), rejections)
        self._closed = max(self._closed, self._newest() + self._period - 1)

    def _tick_numbers(self, time: Ints) -> Ints:
        """The first tick at or after each instant, counted in periods."""
        return (time + (self._period - 1)) // self._period

    def _compacted(self) -> Cells:
        """The open readings, less those that another one in the same cell outranks."""
        cells = Cells.concat(self._open)
        numbers = self._tick_numbers(cells.time)
        if _rising(numbers * len(self._tags) + cells.column):
            return cells
        order = np.lexsort((cells.value, cells.stamp, cells.column, numbers))
        last = np.ones(len(cells), bool)
        last[:-1] = (np.diff(numbers[order]) != 0) | (np.diff(cells.column[order]) != 0)
        return cells[order[last]]

    def _bound_open_cells(self) -> None:
        cells = Cells.concat(self._open)
        self._open = [cells]
        most = max(self._compact_at, 100_000)
        if len(cells) <= most or np.count_nonzero(cells.time > self._closed) <= most:
            return
        cells = self._compacted()
        self._open = [cells]
        self._compact_at = min(2 * len(cells), 2 * MAX_OPEN_CELLS)
        if len(cells) > MAX_OPEN_CELLS:  # stop waiting for the partition that lags
            self._closed = max(self._closed, int(cells.time[-MAX_OPEN_CELLS // 2]))

    def _emit(self, everything: bool) -> Rows:
        last, ticks = self._closed // self._period, np.empty(0, np.int64)
        if last * self._period > self._emitted:
            cells = Cells.concat(self._open)
            due, later = cells.split(last * self._period)
            if len(self._held) or len(due):
                limit = -NEVER if everything else MAX_STEP_CELLS // len(self._tags)
                ticks = self._ticks(due, last, limit)
        if not len(ticks):
            return Rows(ticks, self._tags, np.empty((0, len(self._tags))))
        self._emitted = int(ticks[-1])
        if self._emitted < last * self._period:
            due, later = cells.split(self._emitted)
        self._open = [later]
        return self._fill(ticks, due)

    def _ticks(self, due: Cells, last: int, limit: int) -> Ints:
        """The ticks not yet handed out, up to number `last`, that are not deep inside a gap."""
        if last - int(self._held.time.max(initial=NEVER)) // self._period <= min(GAP_ROWS, limit):
            return np.arange(self._emitted + self._period, last * self._period + 1, self._period)
        cells = Cells.concat([self._held, due])
        starts = run_starts(cells.time)
        shared = self._config.age_limit("") if self._config.by_exception else 0
        ages = np.minimum(np.maximum(self._ages, shared), MAX_HELD_ROWS * self._period)
        time = cells.time[starts]
        reach = time + np.maximum.reduceat(ages[cells.column], starts)
        order = np.argsort(time, kind="stable")
        stop = np.minimum(np.maximum.accumulate(reach[order]) // self._period + GAP_ROWS, last) + 1
        first = np.maximum(self._tick_numbers(time[order]), self._emitted // self._period + 1)
        first[1:] = np.maximum(first[1:], stop[:-1])
        ends = np.minimum(np.cumsum(np.maximum(stop - first, 0)), limit)
        counts = np.diff(ends, prepend=0)
        numbers: Ints = np.repeat(first - (ends - counts), counts) + np.arange(ends[-1])
        return numbers * self._period

    def _fill(self, ticks: Ints, cells: Cells) -> Rows:
        width = len(self._tags)
        if self._are_whole_rows(ticks, cells):
            times, values = cells.stamp.reshape(-1, width), cells.value.reshape(-1, width).copy()
        else:
            times, values = self._newest_readings(ticks, cells)
        newest = times[-1]
        self._held = Cells(newest, np.arange(width), values[-1], newest)[newest > NEVER]
        if self._config.by_exception:
            timed = [self._config.tag(tag).max_age is not None for tag in self._tags]
            times = np.where(timed, times, times.max(axis=1, keepdims=True))
        values[(times < ticks[:, None] - self._ages) | (values == VOID)] = np.nan
        if self._config.by_exception:  # silence says that the value still stands
            return Rows(ticks, self._tags, values)
        held = (times <= ticks[:, None] - self._period) & ~np.isnan(values)
        return Rows(ticks, self._tags, values, held if held.any() else None)

    def _are_whole_rows(self, ticks: Ints, cells: Cells) -> bool:
        """Whether each tick has one reading of each tag, in the order of the columns."""
        width = len(self._tags)
        if len(cells) != len(ticks) * width:
            return False
        stamps, ticks = cells.stamp.reshape(-1, width), ticks[:, None]
        whole = cells.column.reshape(-1, width) == np.arange(width)
        whole &= stamps <= ticks
        if cells.stamp is not cells.time:
            whole &= stamps == cells.time.reshape(-1, width)
        whole &= stamps > ticks - self._period
        return bool(whole.all())

    def _newest_readings(self, ticks: Ints, cells: Cells) -> tuple[Ints, Floats]:
        """The stamp and value of each tag's, at each tick."""
        width = len(self._tags)
        time = np.full((len(ticks) + 1) * width, NEVER)  # row 0 is what was held before
        value = np.full(len(time), -np.inf)
        time[self._held.column], value[self._held.column] = self._held.stamp, self._held.value

        starts = run_starts(cells.time)
        rows = np.searchsorted(ticks, cells.time[starts]) + 1
        place = np.repeat(rows * width, np.diff(starts, append=len(cells))) + cells.column
        if _rising(place):
            time[place], value[place] = cells.stamp, cells.value
        else:
            np.maximum.at(time, place, cells.stamp)
            np.maximum.at(value, place, np.where(cells.stamp == time[place], cells.value, -np.inf))

        times = np.maximum.accumulate(time.reshape(-1, width), axis=0)
        source = np.arange(len(time)).reshape(-1, width)
        source[1:] *= times[1:] > times[:-1]
        np.maximum.accumulate(source, axis=0, out=source)
        return times[1:], value[source[1:]]


def _rising(numbers: Ints) -> bool:
    return bool((numbers[1:] > numbers[:-1]).all())


def _pack(cells: Cells) -> _Packed:
    return (
        cells.time.astype("<i8").tobytes(),
        cells.column.astype("<i4").tobytes(),
        cells.value.astype("<f8").tobytes(),
    )


def _unpack(packed: _Packed, tags: list[str]) -> Readings:
    return Readings(
        "",
        tuple(tags),
        np.frombuffer(packed[0], "<i8").astype(np.int64),
        np.frombuffer(packed[1], "<i4").astype(np.int64),
        np.frombuffer(packed[2], "<f8").astype(np.float64),
    )
