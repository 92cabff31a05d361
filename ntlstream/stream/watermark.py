"""One partition's clock: which readings are on time, and how far its time has surely come.

The verdicts depend only on the order of the partition's own stamps:

1. A stamp more than `lateness` behind the newest believed one is late.
2. A stamp more than `leap` ahead of it is a doubt, and waits. It is believed once three different
   stamps are waiting (a real gap), and rejected as soon as one arrives that it would make late.
3. The first stamps wait likewise, until there are three. The clock starts at the earliest of
   them, unless that is over a year before the middle one (a device that boots in 1970).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ntlstream.records import Flags, Floats, Ints, Rejection
from ntlstream.times import DAY, format_duration, format_instant

NEVER = -(2**62)
WITNESSES = 3
STRAY = 365 * DAY
MAX_DOUBTS = 100_000  # readings; only a clock that is stuck on one stamp gets near it

_ON_TIME, _LATE, _FUTURE, _DOUBT = range(4)


@dataclass(frozen=True)
class Cells:
    """Readings whose tags are columns of the grid."""

    time: Ints
    column: Ints
    value: Floats

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, which: slice | Flags | Ints) -> "Cells":
        return Cells(self.time[which], self.column[which], self.value[which])

    @classmethod
    def empty(cls) -> Self:
        return cls(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        parts = [part for part in parts if len(part)]
        if len(parts) < 2:
            return parts[0] if parts else cls.empty()
        return cls(
            np.concatenate([part.time for part in parts]),
            np.concatenate([part.column for part in parts]),
            np.concatenate([part.value for part in parts]),
        )


class Clock:
    def __init__(self, partition: str, lateness: int, leap: int) -> None:
        self.partition = partition
        self.newest = NEVER
        self.idle = False
        self.doubts = Cells.empty()
        self._lateness = lateness
        self._leap = leap

    @property
    def watermark(self) -> int:
        """No reading before this instant is admitted any more."""
        return self.newest - self._lateness

    def admit(self, cells: Cells, rejections: list[Rejection]) -> Cells:
        """The readings that are on time, with earlier doubts that these confirm."""
        cells = Cells.concat([self.doubts, cells])
        if not len(cells):
            return cells
        starts = run_starts(cells.time)
        stamps = cells.time[starts]
        if self.newest == NEVER:
            self._start(stamps)
        verdicts = self._judge(stamps)
        self.doubts = Cells.empty()
        if not verdicts.any():
            return cells
        verdicts = np.repeat(verdicts, np.diff(starts, append=len(cells)))
        verdicts[np.flatnonzero(verdicts == _DOUBT)[MAX_DOUBTS:]] = _FUTURE
        self.doubts = cells[verdicts == _DOUBT]
        self._reject_late(cells.time[verdicts == _LATE], self.newest, rejections)
        if len(future := cells.time[verdicts == _FUTURE]):
            detail = (
                f"stamped {format_instant(future[0])}, far ahead of the messages around it. "
                "Check the sender's clock"
            )
            rejections.append(Rejection(self.partition, "future", detail, len(future)))
        return cells[verdicts == _ON_TIME]

    def believe(self, until: int, plant_time: int, rejections: list[Rejection]) -> Cells:
        """Settle the doubts up to an instant, on evidence from outside the partition."""
        settled = self.doubts.time <= until
        cells, self.doubts = self.doubts[settled], self.doubts[~settled]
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
            if len(first) == WITNESSES:
                middle = sorted(first)[WITNESSES // 2]
                self.newest = min(at for at in first if at >= middle - STRAY - self._leap)
                return

    def _judge(self, stamps: Ints) -> Ints:
        if self.newest == NEVER:
            return np.full(len(stamps), _DOUBT)
        newest = np.maximum.accumulate(np.concatenate([[self.newest], stamps]))
        if (stamps - newest[:-1]).max() > self._leap:
            return self._judge_one_by_one(stamps.tolist())
        self.newest = int(newest[-1])
        return np.where(stamps < newest[:-1] - self._lateness, _LATE, _ON_TIME)

    def _judge_one_by_one(self, stamps: list[int]) -> Ints:
        verdicts = np.full(len(stamps), _ON_TIME)
        waiting: dict[int, list[int]] = {}  # each doubted stamp's places, in order of arrival
        for place, stamp in enumerate(stamps):
            if stamp <= self.newest:
                if stamp < self.watermark:
                    verdicts[place] = _LATE
                continue
            for refuted in [at for at in waiting if stamp < at - self._lateness]:
                verdicts[waiting.pop(refuted)] = _FUTURE
            waiting.setdefault(stamp, []).append(place)
            while waiting and (
                len(waiting) >= WITNESSES or min(waiting) <= self.newest + self._leap
            ):
                self.newest = min(waiting)
                del waiting[self.newest]
        for places in waiting.values():
            verdicts[places] = _DOUBT
        return verdicts

    def _reject_late(self, late: Ints, newest: int, rejections: list[Rejection]) -> None:
        if len(late):
            detail = (
                f"stamped {format_instant(late[0])}, when the data had come to "
                f"{format_instant(newest)}; source.lateness is {format_duration(self._lateness)}"
            )
            rejections.append(Rejection(self.partition, "late", detail, len(late)))


def run_starts(values: Ints) -> Ints:
    """Where each run of equal values begins."""
    begins = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=begins[1:])
    return np.flatnonzero(begins)
