"""Turns a table's local times into instants. The hour that repeats is resolved by row order."""

from zoneinfo import ZoneInfo

import numpy as np
import structlog

from ntlstream.errors import UserError
from ntlstream.records import Flags, Ints
from ntlstream.sources.files.spool import Lines
from ntlstream.sources.files.tables.table import Column
from ntlstream.sources.stamps import from_local
from ntlstream.times import DAY, MINUTE, to_datetime

log = structlog.get_logger()

_QUARTER = 15 * MINUTE  # clocks change on a quarter of an hour


class LocalTime:
    """Give `place` every block in order; the rows of repeated hours come from `finish`."""

    def __init__(self, zone: ZoneInfo) -> None:
        self._zone = zone
        self._rows = 0
        self._rises = self._falls = 0
        self._last = np.empty(0, np.int64)
        self._held: list[tuple[Lines, Ints, Ints]] = []  # with each row's number and shift
        self._where = ""

    def place(self, lines: Lines, local: Flags, column: Column) -> Lines:
        wall = lines.time
        if self._zone.key == "UTC" or not local.any():
            return lines
        steps = np.diff(np.concatenate([self._last, wall]))
        self._rises += int((steps > 0).sum())
        self._falls += int((steps < 0).sum())
        quarters, which = np.unique(wall // _QUARTER * _QUARTER, return_inverse=True)
        instants = np.array([from_local(to_datetime(at), self._zone) for at in quarters])
        time, later = (wall[:, None] + (instants - quarters[:, None])[which] * local[:, None]).T
        if (skipped := later < time).any():
            raise column.refuse(
                int(skipped.argmax()),
                f"is in the hour that clocks skip in {self._zone.key}. If the logger ignores "
                "summer time, set files.timezone to a fixed zone, such as UTC or Etc/GMT-1.",
            )
        lines, repeats = lines._replace(time=time), later > time
        if repeats.any():
            numbers = self._rows + np.flatnonzero(repeats)
            self._held.append((lines.take(repeats), numbers, (later - time)[repeats]))
            line = column.lines[repeats][0]
            self._where = self._where or f"{column.place}, {column.unit} {line}"
        self._rows, self._last = self._rows + len(wall), wall[-1:]
        return lines.take(~repeats)

    def finish(self) -> Lines | None:
        if not self._held:
            return None
        parts, numbers, shifts = zip(*self._held, strict=True)
        lines = Lines(*map(np.concatenate, zip(*parts, strict=True)))
        number, shift = np.concatenate(numbers), np.concatenate(shifts)
        if min(self._rises, self._falls) > 2 + (self._rises + self._falls) / 4:
            raise self._unordered()
        # Each run of neighbouring rows covers one clock change, for all tags or for one.
        cuts = (np.diff(number) > 1) | (abs(np.diff(lines.time)) > DAY)
        runs = np.split(np.arange(len(number)), np.flatnonzero(cuts) + 1)
        newest_first, lone = self._falls > self._rises, 0
        for run in (run[::-1] if newest_first else run for run in runs):
            second = self._second_pass(lines.time[run], lines.tag[run])
            if second is None:
                # Only a file that begins in the hour and leaves it can begin in the second pass.
                edge = self._rows - 1 if newest_first else 0
                second = 0 if number[run[0]] == edge and len(run) < self._rows else len(run)
                lone += 1
            lines.time[run[second:]] += shift[run[second:]]
        if lone:
            log.warning(
                "the hour that repeats when clocks go back is there only once; "
                "it is taken as the first, unless the file begins in it",
                place=self._where,
            )
        return lines

    def _second_pass(self, time: Ints, tag: Ints) -> int | None:
        """The index in one run of rows at which the clock was put back, if it shows."""
        steps = np.diff(time)
        if steps.any():
            back = np.flatnonzero(steps < 0) + 1
            if len(back) > 1:
                raise self._unordered()
        else:  # hourly rows
            back = np.setdiff1d(np.arange(len(tag)), np.unique(tag, return_index=True)[1])
        return int(back[0]) if len(back) else None

    def _unordered(self) -> UserError:
        return UserError(
            f"{self._where}: is in the hour that repeats when clocks go back, and the rows are "
            "not in order of time. Export them in order, or in UTC."
        )
