"""Turns readings into rows, by event time. It decides when a row closes, and fill.py fills it.

1. A row closes once the watermark of every partition that is not idle is past its tick, and it
   waits for no sender (senders.py). Live rows close only at the end of a poll.
2. When all are idle, the rows before the newest stamp close. So does the row at that stamp, if
   every tag has a reading of that very instant, and a row with a passed limit once it is due.
3. A live partition also counts as idle while it sends nothing but late or rejected readings.
4. A reading is late if its row has closed, or if it is behind its partition's watermark. If live,
   it must then be as far behind its own sender, since senders can share a partition.
5. A late reading is handed out as history. By exception it also holds in the rows still to come,
   unless the tag has a newer reading.
6. Of two readings with one tag and stamp, the later one counts. Partitions have no order among
   themselves, so they are taken in the order of their names.
7. A live reading from ahead of the wall clock closes no row past it. If it is a few minutes ahead,
   it is kept for its row. If more, it is rejected, but still checked against its limits.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.records import (
    Breaches,
    End,
    Expect,
    Idle,
    Input,
    Polled,
    Readings,
    Rejection,
    Rows,
    SenderTrouble,
)
from ntlstream.stream.breaches import Breached
from ntlstream.stream.cells import NEVER, Cells, tick_numbers
from ntlstream.stream.columns import Columns
from ntlstream.stream.fill import Filler
from ntlstream.stream.grid_state import GridState, Progress
from ntlstream.stream.senders import Senders
from ntlstream.stream.unscored import Unscored
from ntlstream.stream.watermark import STRAY, Margins, PartitionClock
from ntlstream.stream.words import ANY_TAG
from ntlstream.times import SECOND

MAX_OPEN_CELLS = 4_000_000
MAX_STEP_CELLS = 50_000_000  # closed rows beyond this come with the next step
STUCK_AFTER = 15 * SECOND  # or the lateness, if that is longer


@dataclass
class _Partition:
    clock: PartitionClock
    progress: Progress = field(default_factory=Progress)
    open: list[Cells] = field(default_factory=list)  # its readings for rows not yet handed out
    early: list[Cells] = field(default_factory=list)  # they join those at the end of the poll

    def joined(self) -> Cells:
        if len(self.open) != 1:
            self.open = [Cells.concat(self.open)]
        return self.open[0]


class Grid:
    def __init__(self, config: Config) -> None:
        self._config, self._period, self._margins = config, config.period, Margins.of(config)
        self._stuck_after = max(STUCK_AFTER, self._margins.lateness)
        self._start(GridState())

    def _start(self, state: GridState) -> None:
        self._state, self._columns = state, Columns(self._config)
        self._senders = Senders(self._config, self._margins)
        self._filler = Filler(self._config, self._senders)
        self._breached, self._due = Breached(self._config), Cells.empty()
        self._partitions: dict[str, _Partition] = {}
        self._unscored = Unscored(self._config, self._columns)
        self._compact_at = 0
        self._widen()

    def feed(self, inputs: Sequence[Input]) -> tuple[Rows, list[Rejection]]:
        """Take inputs in order; return the rows that they close and what was not put in a row."""
        parts, ended = [], False
        for item in inputs:
            match item:
                case Readings():
                    if item.received is not None and not self._state.polling:
                        if item is not inputs[0]:  # rows that have closed keep today's senders
                            parts.append(self._emit(False))
                        self._state.polling = True
                    self._admit(item)
                case Expect() | Idle():
                    self._partition(item.partition).clock.idle = isinstance(item, Idle)
                case Polled():
                    self._end_poll(item)
                case End():
                    self._end()
                    ended = True
                    continue
            if not self._state.polling:
                self._advance()
        self._bound_open_cells()
        rows, parts = self._emit(ended), [part for part in parts if len(part)]
        self._due = self._breached.take(self._state.emitted)
        return Rows.concat([*parts, rows]) if parts else rows, self._unscored.take()

    def waiting(self, most: int) -> Rows:
        """The next rows as they stand, up to where every partition has come. Nothing is changed."""
        period, emitted, partitions = self._period, self._state.emitted, self._partitions.values()
        reached = min((p.clock.newest for p in partitions if self._is_waited_for(p)), default=NEVER)
        if not len(self._filler.held) or reached <= emitted + period:
            return Rows.empty()
        ticks = np.arange(emitted + period, min(reached, emitted + most * period + 1), period)
        due = Cells.concat([each.joined().split(int(ticks[-1]))[0] for each in partitions])
        return self._filler.copy().rows(ticks, due)

    @property
    def breaches(self) -> Breaches:
        """Those that belong to the rows of the last `feed`."""
        due = self._due
        return Breaches(self._columns.tags, due.stamp, due.time, due.column, due.value)

    @property
    def troubles(self) -> tuple[SenderTrouble, ...]:
        return tuple(self._senders.troubles(self._columns.tags, self._filler.silent_for))

    def snapshot(self) -> bytes:
        state, partitions = self._state, self._partitions
        opened = {name: self._compacted(each.joined()) for name, each in partitions.items()}
        state.put_cells(self._filler.held, opened, self._breached.waiting)
        state.tags, state.senders = list(self._columns.tags), self._senders.snapshot()
        state.progress = {name: each.progress for name, each in partitions.items()}
        state.early = {
            name: Cells.concat(each.early).packed()
            for name, each in partitions.items()
            if each.early
        }
        state.habits, state.silent_for = self._filler.habits, self._filler.silent_for.tolist()
        state.clocks = {
            name: (each.clock.newest, each.clock.idle, each.clock.unconfirmed.packed())
            for name, each in partitions.items()
        }
        return state.encode()

    def restore(self, snapshot: bytes) -> None:
        """Carry on from a snapshot. The settings may have changed since: tags go by name."""
        self._start(state := GridState.decode(snapshot))
        columns = self._columns.of(tuple(state.tags))
        self._widen()

        def placed(cells: Cells) -> Cells:
            wanted = (columns[cells.column] >= 0) & (self._config.by_exception | cells.is_value)
            return replace(cells, column=columns[cells.column])[wanted]

        held, opened = state.take_cells()
        self._filler.held, self._filler.habits = placed(held), state.habits
        self._unscored.note(self._filler.held)
        self._breached.add(placed(Cells.unpacked(*state.breaches)))
        for name, (newest, idle, unconfirmed) in state.clocks.items():
            each = self._partition(name)
            each.clock.newest, each.clock.idle = newest, idle
            each.clock.unconfirmed = placed(Cells.unpacked(unconfirmed))
            each.progress = state.progress.get(name, each.progress)
            each.open = [placed(opened.get(name, Cells.empty()))]
            self._unscored.note(each.open[0])
        for name, early in state.early.items():
            self._partition(name).early = [placed(Cells.unpacked(early))]
        if state.senders:
            self._senders.restore(state.senders, columns)
            self._filler.silent_for[columns[columns >= 0]] = np.array(state.silent_for)[
                columns >= 0
            ]

    def _widen(self) -> None:
        if len(tags := self._columns.tags) > len(self._filler.ages):
            self._senders.widen(len(tags))
            self._filler.widen(tags)
            self._breached.widen(tags)
            self._unscored.widen(self._filler.ages)

    def _partition(self, name: str) -> _Partition:
        if name not in self._partitions:
            added = {name: _Partition(PartitionClock(name, self._margins))}
            self._partitions = dict(sorted((self._partitions | added).items()))
        return self._partitions[name]

    def _newest(self) -> int:
        return max((each.clock.newest for each in self._partitions.values()), default=NEVER)

    def _admit(self, readings: Readings) -> None:
        name, now = readings.partition, readings.received
        partition = self._partition(name)
        partition.clock.idle = False
        if ANY_TAG in readings.tags:
            readings = self._columns.spread(
                readings, self._filler.untimed(self._senders.carried_by(name))
            )
        cells = self._columns.cells(readings)
        self._widen()
        self._unscored.surplus(name, len(readings.time) - len(cells))
        if now is not None:
            partition.progress.spoke = True
            self._senders.place(name, self._columns.known(readings.tags))
            for tags in readings.together:
                self._senders.link(self._columns.known(tags))
            guard, vouched = self._state.guard, self._senders.any_punctual
            if (ahead := guard.ahead(cells.time, now, self._margins, vouched)) is not None:
                far = cells.time > now + self._margins.early
                self._reject(name, cells[ahead & far], now, "this machine's clock")
                if len(early := cells[ahead & ~far]):
                    partition.early.append(early)
                cells = cells[~ahead]
        self._judge(partition, cells, now)

    def _judge(
        self, partition: _Partition, cells: Cells, now: int | None = None, patient: bool = True
    ) -> None:
        accepted, future = partition.clock.admit(cells, now, patient)
        self._take(partition, accepted)
        if len(future):
            self._reject(partition.clock.partition, future, now, "the messages around it")

    def _reject(self, partition: str, cells: Cells, now: int | None, ahead_of: str) -> None:
        self._unscored.future(partition, cells, ahead_of)
        if self._senders.knows(partition):
            self._senders.hear(cells[cells.is_value], ahead=True)
        if now is not None:  # as of its arrival, by the plant's time
            at = np.full(len(cells), max(now + (self._state.lead or 0), self._last_tick() + 1))
            self._breached.add(replace(cells, time=at, stamp=at))

    def _last_tick(self) -> int:
        return max(self._state.closed // self._period * self._period, self._state.emitted)

    def _take(self, partition: _Partition, cells: Cells, early: bool = False) -> None:
        name, last_tick = partition.clock.partition, self._last_tick()
        live, late = self._senders.knows(name), cells.time <= last_tick
        if cells.time is not cells.stamp:
            late |= cells.time != cells.stamp
        news = cells
        if np.count_nonzero(late):
            reached = self._senders.newest_before(cells) if live else -NEVER
            if live:
                in_order = cells.stamp >= reached - self._margins.lateness
                late &= ~in_order | (cells.stamp <= max(last_tick, self._newest() - STRAY))
            time = np.where(late, np.maximum(cells.time, last_tick + 1), cells.stamp)
            current, cells = reached >= time, replace(cells, time=time)
            news = cells[self._unscored.late(name, cells, late, current, self._newest())]
            cells = cells if self._config.by_exception else cells[~late]
        if live:
            self._senders.hear(news, ahead=early)
        self._unscored.note(cells)
        self._breached.add(news)
        partition.open.append(cells)

    def _end_poll(self, poll: Polled) -> None:
        state = self._state
        for partition in self._partitions.values():
            self._end_poll_of(partition, poll)
        self._confirm_idle()  # before the senders are judged
        # A partition that is no longer read is idle, but never caught up.
        idle = [name for name, each in self._partitions.items() if each.clock.idle]
        for name, newest in self._senders.end_poll(poll, idle, state.closed).items():
            clock = self._partitions[name].clock
            clock.newest = max(clock.newest, newest)
        state.polling = False
        if (
            state.lead is not None
            and state.lead > self._margins.skew
            and self._senders.any_punctual
        ):
            state.lead = 0
        if state.lead is not None and not any(map(self._is_waited_for, self._partitions.values())):
            lateness = self._margins.lateness
            reached = max(self._newest() + lateness, poll.now + state.lead - lateness)
            ticks = tick_numbers(self._breached.waiting.time, self._period) * self._period
            due = ticks[ticks <= min(reached, self._senders.ceiling)]
            state.closed = int(due.max(initial=state.closed))

    def _end_poll_of(self, partition: _Partition, poll: Polled) -> None:
        state, leap = self._state, self._margins.leap
        clock, progress = partition.clock, partition.progress
        is_read = clock.partition in poll.caught_up
        if partition.early:
            self._take_early(partition, poll.now, is_read)
        if len(clock.unconfirmed) and is_read:
            # Its witnesses are the other partitions and, once it is idle, the time gone by.
            newest, earliest = self._newest(), int(clock.unconfirmed.time.min())
            expected = poll.now + state.lead if clock.idle and state.lead is not None else NEVER
            if (witness := max(newest, expected)) > clock.newest and earliest >= newest - leap:
                self._take(partition, clock.confirm(witness + leap, newest))
        if clock.newest > progress.newest:
            if clock.newest == self._newest():
                state.lead = clock.newest - poll.now
            progress.newest, progress.stuck = clock.newest, 0
        elif len(clock.unconfirmed) or not is_read:
            progress.stuck = 0
        elif progress.spoke or progress.stuck:
            progress.stuck = min(progress.stuck + poll.elapsed, self._stuck_after)
        progress.spoke = False

    def _take_early(self, partition: _Partition, now: int, is_read: bool) -> None:
        """They show that the partition has come as far as the wall clock, if the plant is live."""
        self._take(partition, Cells.concat(partition.early), early=True)
        clock, partition.early = partition.clock, []
        live = self._senders.any_punctual or self._newest() >= now - self._margins.lag
        if live and is_read and not len(clock.unconfirmed):
            clock.newest = max(clock.newest, now)

    def _is_waited_for(self, partition: _Partition) -> bool:
        return not partition.clock.idle and partition.progress.stuck < self._stuck_after

    def _confirm_idle(self) -> None:
        for partition in self._partitions.values():
            if (clock := partition.clock).idle and len(clock.unconfirmed):
                self._judge(partition, Cells.empty(), patient=False)
                # A quiet partition's lone reading has the other partitions as its witnesses.
                newest = self._newest()
                self._take(partition, clock.confirm(newest + self._margins.leap, newest))

    def _advance(self) -> None:
        self._confirm_idle()
        state, partitions = self._state, self._partitions.values()
        marks = [each.clock.watermark for each in partitions if self._is_waited_for(each)]
        if marks:
            complete = min(marks) - 1
        elif (complete := self._newest()) > state.closed:
            cells = Cells.concat([each.joined() for each in partitions])
            at_newest = cells.column[(cells.stamp == complete) & cells.is_value]
            complete -= len(np.unique(at_newest)) < len(self._columns.tags)
        if complete > state.closed:
            state.closed = max(state.closed, min(complete, self._senders.ceiling))

    def _end(self) -> None:
        for partition in self._partitions.values():
            self._judge(partition, Cells.empty(), patient=False)
        newest = self._newest()
        for partition in self._partitions.values():
            self._take(partition, partition.clock.confirm(-NEVER, newest))
        self._state.closed = max(self._state.closed, self._newest() + self._period - 1)

    def _compacted(self, cells: Cells) -> Cells:
        return cells.compacted(self._period, len(self._columns.tags))

    def _bound_open_cells(self) -> None:
        state, partitions = self._state, self._partitions.values()
        opened, most = [each.joined() for each in partitions], max(self._compact_at, 100_000)
        if (
            sum(map(len, opened)) <= most
            or sum(np.count_nonzero(cells.time > state.closed) for cells in opened) <= most
        ):
            return
        for each in partitions:
            each.open = [self._compacted(each.joined())]
        time = np.concatenate([each.joined().time for each in partitions])
        self._compact_at = min(2 * len(time), 2 * MAX_OPEN_CELLS)
        if len(time) > MAX_OPEN_CELLS:  # stop waiting for whatever lags
            state.closed = max(state.closed, int(np.sort(time)[-MAX_OPEN_CELLS // 2]))
            self._senders.give_up()

    def _emit(self, everything: bool) -> Rows:
        state, tags, partitions = self._state, self._columns.tags, self._partitions.values()
        last, ticks = state.closed // self._period, np.empty(0, np.int64)
        if last * self._period > state.emitted:
            parts = [each.joined().split(last * self._period) for each in partitions]
            due = Cells.concat([due for due, _ in parts])
            if len(self._filler.held) or len(due):
                limit = -NEVER if everything else MAX_STEP_CELLS // len(tags)
                ticks = self._filler.ticks(due, state.emitted, last, limit)
        if not len(ticks):
            return Rows(ticks, tags, np.empty((0, len(tags))))
        state.emitted = int(ticks[-1])
        if state.emitted < last * self._period:
            parts = [each.joined().split(state.emitted) for each in partitions]
            due = Cells.concat([due for due, _ in parts])
        for each, (_, later) in zip(partitions, parts, strict=True):
            each.open = [later]
        return self._filler.rows(ticks, due)
