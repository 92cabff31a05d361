"""Turns a table's local times into instants. The hour that repeats is resolved by row order."""

from datetime import tzinfo

import numpy as np

from ntlstream.errors import UserError
from ntlstream.records import Flags, Ints
from ntlstream.sources.files.spool import Lines
from ntlstream.sources.files.tables.table import Column
from ntlstream.sources.stamps import from_local
from ntlstream.times import DAY, HOUR, MINUTE, to_datetime

_QUARTER = 15 * MINUTE  # clocks change on a quarter of an hour


class LocalTime:
    """Give `place` every block in order; the rows of repeated hours come from `finish`."""

    def __init__(self, zone: tzinfo, notes: list[str]) -> None:
        self._zone, self._notes = zone, notes
        self._rows = 0
        self._rises = self._falls = 0
        self._last = np.empty(0, np.int64)
        self._held: list[tuple[Lines, Ints, Ints]] = []  # with each row's number and shift
        self._where = ""

    def place(self, lines: Lines, local: Flags, column: Column) -> Lines:
        wall = lines.time
        if str(self._zone) == "UTC" or not local.any():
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
                f"is in the hour that clocks skip in {self._zone}. If the logger ignores "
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
        lines = Lines.joined(parts)
        number, shift = np.concatenate(numbers), np.concatenate(shifts)
        if min(self._rises, self._falls) > 2 + (self._rises + self._falls) / 4:
            raise self._unordered()
        # Each run of neighbouring rows covers one clock change, for all tags or for one.
        cuts = (np.diff(number) > 1) | (abs(np.diff(lines.time)) > DAY)
        runs = np.split(np.arange(len(number)), np.flatnonzero(cuts) + 1)
        newest_first, doubt = self._falls > self._rises, ""
        for run in (run[::-1] if newest_first else run for run in runs):
            time, tag = lines.time[run], lines.tag[run]
            back = np.flatnonzero(np.diff(time) < 0) + 1
            if len(back) > 1:
                raise self._unordered()
            firsts = np.unique(np.column_stack([time, tag]), axis=0, return_index=True)[1]
            if len(back):
                second = run[back[0] :]
            elif len(firsts) < len(run):  # hourly rows, or rows that were sorted by local time
                second = np.delete(run, firsts)
                if time[0] != time[-1]:
                    doubt = "is sorted; of two rows with one stamp, the order tells the earlier"
            else:
                # Only a file that begins in the hour and leaves it can begin in the second pass.
                edge = self._rows - 1 if newest_first else 0
                second = run if number[run[0]] == edge and len(run) < self._rows else run[:0]
                doubt = "is there only once; it is taken as the first, unless the file begins in it"
            lines.time[second] += shift[second]
        if doubt:
            self._notes.append(f"{self._where}: the hour that repeats when clocks go back {doubt}")
        return lines

    def _unordered(self) -> UserError:
        return UserError(
            f"{self._where}: is in the hour that repeats when clocks go back, and the rows are "
            "not in order of time. Export them in order, or in UTC."
        )


def check_for_a_repeated_hour(place: str, stamps: Ints, conflicts: Ints) -> None:
    """Refuses local stamps that were taken as UTC, if they show a night when clocks went back."""
    hours, counts = np.unique(conflicts // HOUR, return_counts=True)
    alone = np.diff(hours, prepend=-DAY) > 12
    alone &= np.diff(hours, append=DAY) > 12
    for hour, count in zip(hours[alone].tolist(), counts[alone].tolist(), strict=True):
        moment = to_datetime(hour * HOUR)
        night = moment.weekday() == 6 and moment.hour < 4 and moment.month in (3, 4, 9, 10, 11)
        if night and 2 * count > np.ptp(stamps.searchsorted([hour * HOUR, (hour + 1) * HOUR])):
            raise UserError(
                f"{place}: the hour from {moment:%Y-%m-%d %H:%M} is there twice, as when clocks go "
                "back. Set files.timezone, such as Europe/Berlin, or Etc/UTC if they never do."
            )
