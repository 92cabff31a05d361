"""Judges one partition's stamps, and keeps its watermark: the time before which it is complete.

The outcome depends only on the order of the partition's own stamps:

1. A stamp more than `lateness` behind the newest accepted one is late, and is rejected. If tags
   are reported by exception, that change may never be sent again, so it is kept instead, and
   counts from the watermark on.
2. A stamp more than `leap` ahead is held as unconfirmed, since it may be a real gap or a wrong
   clock. It is accepted once three different stamps are held, and rejected as soon as a stamp
   arrives that it would make late.
3. A partition's first stamps are held likewise, until there are three. Its time starts at the
   earliest, unless that is over a year before the middle one (a device that boots in 1970).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ntlstream.records import Flags, Floats, Ints, Rejection
from ntlstream.times import DAY, format_duration, format_instant

NEVER = -(2**62)
CONFIRMING_STAMPS = 3
STRAY = 365 * DAY  # a first stamp this long before the others is from a clock that was never set
MAX_UNCONFIRMED = 100_000  # readings; only a clock that is stuck on one stamp gets near it

_ON_TIME, _LATE, _FUTURE, _UNCONFIRMED = range(4)


@dataclass(frozen=True)
class Cells:
    """Readings whose tags are columns of the grid."""

    time: Ints  # when it takes effect: its stamp, or the watermark if it came late
    column: Ints
    value: Floats
    stamp: Ints

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, which: slice | Flags | Ints) -> "Cells":
        time = self.time[which]
        stamp = time if self.stamp is self.time else self.stamp[which]
        return Cells(time, self.column[which], self.value[which], stamp)

    def split(self, until: int) -> tuple["Cells", "Cells"]:
        """The readings that are in effect by `until`, and the later ones."""
        due = self.time <= until
        count = np.count_nonzero(due)
        if np.count_nonzero(due[:count]) < count:
            return self[due], self[~due]
        # They are in order. The rest is copied, as a view would keep the whole batch in memory.
        return self[:count], self[np.arange(count, len(due))]

    @staticmethod
    def empty() -> "Cells":
        return _NO_CELLS

    @staticmethod
    def concat(parts: Sequence["Cells"]) -> "Cells":
        parts = [part for part in parts if len(part.time)]
        if len(parts) < 2:
            return parts[0] if parts else _NO_CELLS
        time = np.concatenate([part.time for part in parts])
        on_time = all(part.stamp is part.time for part in parts)
        return Cells(
            time,
            np.concatenate([part.column for part in parts]),
            np.concatenate([part.value for part in parts]),
            time if on_time else np.concatenate([part.stamp for part in parts]),
        )


_NO_CELLS = Cells(_NONE := np.empty(0, np.int64), _NONE, np.empty(0), _NONE)


class PartitionClock:
    def __init__(self, partition: str, lateness: int, leap: int, keeps_late: bool) -> None:
        self.partition = partition
        self.newest = NEVER
        self.idle = False
        self.unconfirmed = Cells.empty()
        self._lateness = lateness
        self._leap = leap
        self._keeps_late = keeps_late

    @property
    def watermark(self) -> int:
        """No reading before this instant is admitted any more."""
        return self.newest - self._lateness

    def admit(self, cells: Cells, rejections: list[Rejection]) -> Cells:
        """The accepted readings, including any held ones that these confirm."""
        cells = Cells.concat([self.unconfirmed, cells])
        if not len(cells):
            return cells
        starts = run_starts(cells.time)
        stamps = cells.time[starts]
        if self.newest == NEVER:
            self._start(stamps)
        self.unconfirmed = Cells.empty()
        if (
            len(stamps) == 1
            and self.watermark <= (stamp := int(stamps[0])) <= self.newest + self._leap
        ):
            self.newest = max(self.newest, stamp)  # the usual case when live: one stamp, on time
            return cells
        verdicts, marks = self._judge(stamps)
        if not verdicts.any():
            return cells
        verdicts, marks = np.repeat([verdicts, marks], np.diff(starts, append=len(cells)), axis=1)
        verdicts[np.flatnonzero(verdicts == _UNCONFIRMED)[MAX_UNCONFIRMED:]] = _FUTURE
        self.unconfirmed = cells[verdicts == _UNCONFIRMED]
        self._reject_late(cells.time[verdicts == _LATE], self.newest, rejections)
        if len(future := cells.time[verdicts == _FUTURE]):
            detail = (
                f"stamped {format_instant(future[0])}, far ahead of the messages around it. "
                "Check the sender's clock"
            )
            rejections.append(Rejection(self.partition, "future", detail, len(future)))
        kept = (verdicts == _LATE) & self._keeps_late
        return replace(cells, time=np.where(kept, marks, cells.time))[kept | (verdicts == _ON_TIME)]

    def confirm(self, until: int, plant_time: int, rejections: list[Rejection]) -> Cells:
        """Accepts the unconfirmed readings up to `until`, when no more come to confirm them."""
        settled = self.unconfirmed.time <= until
        cells, self.unconfirmed = self.unconfirmed[settled], self.unconfirmed[~settled]
        if self.newest == NEVER:
            stray = cells.time < plant_time - STRAY - self._leap
            self._reject_late(cells.time[stray], plant_time, rejections)
            cells = cells[~stray]
        self.newest = int(cells.time.max(initial=self.newest))
        return cells

    def _start(self, stamps: Ints) -> None:
        first: set[int] = set()
        for stamp in stamps:
            first.add(int(stamp))
            if len(first) == CONFIRMING_STAMPS:
                middle = sorted(first)[CONFIRMING_STAMPS // 2]
                self.newest = min(at for at in first if at >= middle - STRAY - self._leap)
                return

    def _judge(self, stamps: Ints) -> tuple[Ints, Ints]:
        """Each stamp's verdict, and the watermark when it arrived."""
        if self.newest == NEVER:
            return np.full(len(stamps), _UNCONFIRMED), np.full(len(stamps), NEVER)
        newest = np.maximum.accumulate(np.concatenate([[self.newest], stamps]))
        if (stamps - newest[:-1]).max() > self._leap:
            return self._judge_one_by_one(stamps.tolist())
        self.newest = int(newest[-1])
        marks = newest[:-1] - self._lateness
        return np.where(stamps < marks, _LATE, _ON_TIME), marks

    def _judge_one_by_one(self, stamps: list[int]) -> tuple[Ints, Ints]:
        verdicts, marks = np.full(len(stamps), _ON_TIME), np.full(len(stamps), NEVER)
        waiting: dict[int, list[int]] = {}  # each unconfirmed stamp's places, in order of arrival
        for place, stamp in enumerate(stamps):
            marks[place] = self.watermark
            if stamp <= self.newest:
                if stamp < self.watermark:
                    verdicts[place] = _LATE
                continue
            for refuted in [at for at in waiting if stamp < at - self._lateness]:
                verdicts[waiting.pop(refuted)] = _FUTURE
            waiting.setdefault(stamp, []).append(place)
            while waiting and (
                len(waiting) >= CONFIRMING_STAMPS or min(waiting) <= self.newest + self._leap
            ):
                self.newest = min(waiting)
                del waiting[self.newest]
        for places in waiting.values():
            verdicts[places] = _UNCONFIRMED
        return verdicts, marks

    def _reject_late(self, late: Ints, newest: int, rejections: list[Rejection]) -> None:
        if len(late):
            detail = (
                f"stamped {format_instant(late[0])}, when the data had come to "
                f"{format_instant(newest)}; source.lateness is {format_duration(self._lateness)}"
            )
            rejections.append(Rejection(self.partition, "late", detail, len(late)))


def run_starts(values: Ints) -> Ints:
    """Where each run of equal values begins."""
    begins = np.empty(len(values), bool)
    begins[:1] = True
    np.not_equal(values[1:], values[:-1], out=begins[1:])
    return begins.nonzero()[0]
